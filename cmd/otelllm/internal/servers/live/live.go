// Package live runs a long-lived command beside its telemetry.
package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/text/asynclog"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// flushTimeout bounds the last flush, which goes on only while an output takes spans.
	// Kubernetes allows 30 s.
	flushTimeout = 20 * time.Second
	// drainFlushInterval is the most that a kill in the middle of a drain loses.
	drainFlushInterval = 250 * time.Millisecond
)

// Config is what the live commands have in common.
type Config struct {
	MetricsAddr string
	// TracesOut is appended to, so that a restart loses nothing.
	TracesOut string
	Rotation  rotate.Config
	// Recorder is served at the metrics address, unless its size is 0.
	Recorder recorder.Options
	// History is nil if there is none.
	History *history.Options
	Options []setup.Option
	// Log is from [NewLog].
	Log *slog.Logger
	// Optional makes a file that is not ours cost only a warning, as one that cannot be written does.
	Optional bool
	// Listening, if not nil, is told the metrics address's URL before serve is called.
	Listening func(url string)
}

// NewLog returns a log on w that never makes its writers wait.
func NewLog(w io.Writer) *slog.Logger {
	const maxWaiting = 1024
	return slog.New(asynclog.New(slog.NewTextHandler(w, nil), maxWaiting))
}

// Run serves /metrics, /healthz and the recorder, and calls serve, which should drain
// and return once ctx is done. Then it flushes the telemetry.
func Run(ctx context.Context, c Config, serve func(context.Context, *setup.Telemetry) error) error {
	// Losing the reader of an output or of the log must not end the serving.
	signal.Ignore(syscall.SIGPIPE)
	// OpenTelemetry and net/http report their errors to the standard logger.
	lines := c.Log.Handler().(*asynclog.Handler)
	defer log.SetOutput(log.Writer())
	log.SetOutput(slog.NewLogLogger(lines, slog.LevelWarn).Writer())
	log.SetFlags(0)
	defer func() { _ = flushWithin(time.Second, lines.Flush) }() // there is nowhere left to say what was lost

	listener, err := c.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	url := localURL(listener.Addr())
	if c.Listening != nil {
		c.Listening(url)
	}

	traces, err := c.OpenOutput("--traces-out", c.TracesOut, rotate.Traces)
	if err != nil {
		return err
	}
	c.Options = append(c.Options, setup.WithBackpressure())
	if traces != nil {
		c.Options = append(c.Options, setup.WithSpanWriter(traces))
		defer OnHangup(traces.Reopen)()
	}
	var records http.Handler = http.HandlerFunc(recorderIsOff)
	if c.Recorder.Bytes > 0 {
		rec := recorder.New(c.Recorder)
		records, c.Options = rec, append(c.Options, setup.WithEngineOptions(rec.EngineOption()), setup.WithLossHandler(rec.AddLoss))
	}
	explain, closeHistory := c.openHistory(url)
	defer closeHistory()
	tel, err := setup.New(ctx, c.Options...)
	if err != nil {
		return err
	}
	lines.OnDrop(func() { tel.Dropped("log_line", 1) })
	if tel.Disabled() {
		c.Log.Warn("OTEL_SDK_DISABLED is true, so there will be no metrics and no spans")
	}
	// A receiver that is away must not hold up the next flush of the file.
	flush := func() { _ = flushWithin(drainFlushInterval, tel.Flush) } // a queue logs its own failures
	defer OnHangup(flush)()

	server := &http.Server{Handler: routes(ctx, tel, records), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer server.Close()
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			c.Log.Error("metrics are no longer served", "error", err)
		}
	}()
	c.Log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	if c.Recorder.Bytes > 0 {
		c.Log.Info("to watch requests as they run", "type", "otelllm top "+url)
	}
	if explain != "" {
		c.Log.Info("to find out why some were slow", "type", explain)
	}

	// Spans are flushed throughout a drain, since a container may be killed before its end.
	serving, served := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, func() {
		for ; serving.Err() == nil; time.Sleep(drainFlushInterval) {
			flush()
		}
	})()
	err = serve(ctx, tel)
	served()
	if err := flushWithin(flushTimeout, tel.Shutdown); err != nil {
		c.Log.Warn("some spans were not exported", "error", err)
	}
	return err
}

func flushWithin(timeout time.Duration, flush func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return flush(ctx)
}

// routes are those of the metrics address. The drain begins when ctx is done.
func routes(ctx context.Context, tel *setup.Telemetry, records http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", tel.MetricsHandler())
	mux.Handle(recorder.Path, records)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func recorderIsOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set(recorderwire.ReplyHeader, "1")
	http.Error(w, "the recorder is turned off, by --recorder-size 0", http.StatusNotFound)
}

// OnHangup calls reopen at each SIGHUP, until stop is called.
func OnHangup(reopen func()) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			reopen()
		}
	}()
	return func() {
		signal.Stop(hangups)
		close(hangups)
	}
}
