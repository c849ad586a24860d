package live

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// listen takes the metrics address or, failing that, any port of this machine's own.
func (c Config) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", c.MetricsAddr)
	if err != nil {
		c.Log.Warn("metrics go to another port; for one that can be scraped, give a free --metrics-addr", "error", err)
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	return listener, nil
}

// localURL returns the address at which this machine reaches a listener.
func localURL(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		addr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}
	}
	return "http://" + addr.String()
}

// OpenOutput opens the file that a flag names. That is nil if it names none, or
// cannot be written.
func (c Config) OpenOutput(flag, path string, kind rotate.Kind) (file *rotate.File, err error) {
	if path == "" {
		return file, nil
	}
	c.Rotation.Kind = kind
	file, err = rotate.Open(path, c.Rotation)
	switch {
	case errors.Is(err, rotate.ErrNotOurs) && !c.Optional: // a mistake in the command, and no passing trouble
		return nil, fmt.Errorf("%s: %w", flag, err)
	case err != nil:
		c.Log.Warn("going on without "+flag, "error", err)
	case file.IsRegular():
		c.Log.Info("writing "+flag, "file", path, "rotate_at", limit(c.Rotation.Size), "delete_oldest_past", limit(c.Rotation.Total))
	}
	return file, nil
}

// openHistory adds the history to the options, and returns the command that explains this process's requests.
func (c *Config) openHistory(url string) (explain string, done func()) {
	if c.History == nil {
		if c.Recorder.Bytes > 0 {
			explain = "otelllm explain " + url
		}
		return explain, func() {}
	}
	opts := *c.History
	var warned atomic.Bool
	opts.Warn = func(err error) {
		warned.Store(true)
		c.Log.Warn(err.Error())
	}
	defaultDir, _ := history.DefaultDir() // Open tells if there is none.
	if dir := cmp.Or(opts.Dir, defaultDir); dir != "" {
		c.Log.Info("keeping a history of requests and steps, without their text", "folder", dir, "up_to", limit(opts.Bytes), "to_turn_off", "--history off")
	}
	past := history.Open(opts)
	c.Options = append(c.Options, setup.WithEngineOptions(past.EngineOption()), setup.WithLossHandler(past.AddLoss))
	return strings.TrimSpace("otelllm explain " + opts.Dir), func() {
		closed := make(chan error, 1)
		go func() { closed <- past.Close() }()
		select {
		case err := <-closed:
			if err != nil && !warned.Load() {
				c.Log.Warn("the history lacks its last records", "error", err)
			}
		case <-time.After(historyTimeout):
			c.Log.Warn("the history lacks its last records, since its disk does not answer")
		}
	}
}

// historyTimeout is how long a stop waits for the history's last files.
const historyTimeout = 8 * time.Second

func limit(bytes int64) string {
	if bytes == 0 {
		return "no limit"
	}
	return humanize.IBytes(uint64(bytes))
}
