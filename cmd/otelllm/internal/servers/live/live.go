// Package live runs a long-lived command beside its telemetry.
package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// flushTimeout bounds the last flush, after the drain.
	flushTimeout = 5 * time.Second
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
	Options  []setup.Option
	Log      *slog.Logger
	// Stderr, if not nil, is where Log writes.
	Stderr *Stderr
	// Listening, if not nil, is told the metrics address before serve is called.
	Listening func(net.Addr)
}

// Run serves /metrics, /healthz and the recorder, and calls serve, which should drain
// and return once ctx is done. Then it flushes the telemetry.
func Run(ctx context.Context, c Config, serve func(context.Context, *setup.Telemetry) error) error {
	// Losing the reader of an output or of the log must not end the serving.
	signal.Ignore(syscall.SIGPIPE)
	if c.Stderr != nil {
		defer c.Stderr.takeOver()()
	}

	listener, err := net.Listen("tcp", c.MetricsAddr)
	if err != nil {
		return fmt.Errorf("--metrics-addr: %w", err)
	}
	defer listener.Close()
	if c.Listening != nil {
		c.Listening(listener.Addr())
	}

	// Flushes outlive ctx, since to cancel one is to lose its spans.
	flushing, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	traces := rotate.Stream(io.Discard)
	if c.TracesOut != "" {
		if traces, err = rotate.Open(c.TracesOut, c.Rotation); err != nil {
			return fmt.Errorf("--traces-out: %w", err)
		}
		// The SDK's queue stands before the file, and counts what it cannot write.
		c.Options = append(c.Options, setup.WithSpanExporter(tracefile.NewExporter(traces)))
	}
	defer traces.Close(flushing)
	var records http.Handler = http.HandlerFunc(recorderIsOff)
	if c.Recorder.Bytes > 0 {
		rec := recorder.New(c.Recorder)
		records, c.Options = rec, append(c.Options, setup.WithEngineOptions(rec.EngineOption()))
	}
	tel, err := setup.New(ctx, c.Options...)
	if err != nil {
		return err
	}
	if c.Stderr != nil {
		c.Stderr.tel.Store(tel)
	}
	complaints := rate.Sometimes{Interval: 10 * time.Second}
	flush := func() {
		if err := tel.Flush(flushing); err != nil {
			complaints.Do(func() { c.Log.Warn("a flush failed", "error", err) })
		}
	}
	defer OnHangup(func() {
		traces.Reopen()
		flush()
	})()

	server := &http.Server{Handler: routes(ctx, tel, records), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer server.Close()
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			c.Log.Error("metrics are no longer served", "error", err)
		}
	}()
	c.Log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")

	drained := make(chan struct{})
	defer context.AfterFunc(ctx, func() { flushUntil(drained, flush) })()
	err = serve(ctx, tel)
	close(drained)
	time.AfterFunc(flushTimeout, giveUp)
	if flushErr := tel.Shutdown(flushing); flushErr != nil {
		c.Log.Warn("some spans were not exported", "error", flushErr)
	}
	return err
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

// flushUntil flushes throughout a drain, since a container may be killed before its end.
func flushUntil(drained <-chan struct{}, flush func()) {
	for {
		flush()
		select {
		case <-drained:
			return
		case <-time.After(drainFlushInterval):
		}
	}
}
