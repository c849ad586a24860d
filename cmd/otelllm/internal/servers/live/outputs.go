package live

import (
	"fmt"
	"net"

	"github.com/dustin/go-humanize"

	"github.com/otelllm/otelllm-go/internal/rotate"
)

func (c Config) tolerates(err error) bool {
	return err != nil && c.Tolerates != nil && c.Tolerates(err)
}

// listen takes the metrics address or, if that failure is tolerated, any port of this machine's own.
func (c Config) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", c.MetricsAddr)
	if c.tolerates(err) {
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

// OpenOutput opens the file that a flag names. That is nil if it names none, or after a
// failure that is tolerated.
func (c Config) OpenOutput(flag, path string, kind rotate.Kind) (file *rotate.File, err error) {
	if path == "" {
		return file, nil
	}
	c.Rotation.Kind = kind
	file, err = rotate.Open(path, c.Rotation)
	switch {
	case c.tolerates(err):
		c.Log.Warn("going on without "+flag, "error", err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	case file.IsRegular():
		c.Log.Info("writing "+flag, "file", path, "rotate_at", limit(c.Rotation.Size), "delete_oldest_past", limit(c.Rotation.Total))
	}
	return file, nil
}

func limit(bytes int64) string {
	if bytes == 0 {
		return "no limit"
	}
	return humanize.IBytes(uint64(bytes))
}
