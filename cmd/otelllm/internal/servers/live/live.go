// Package live runs a long-lived command beside its telemetry.
package live

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// flushTimeout is under the ten seconds that a container is given to stop.
const flushTimeout = 5 * time.Second

// Config is what the live commands have in common.
type Config struct {
	MetricsAddr string
	// TracesOut is appended to, so that a restart loses nothing.
	TracesOut string
	Options   []setup.Option
	Log       *slog.Logger
}

// Run serves /metrics and calls serve, which should return once ctx is done.
// Then it flushes the telemetry.
func Run(ctx context.Context, c Config, serve func(context.Context, *setup.Telemetry) error) error {
	// Losing the reader of an output or of the log must not end the serving.
	signal.Ignore(syscall.SIGPIPE)

	listener, err := net.Listen("tcp", c.MetricsAddr)
	if err != nil {
		return fmt.Errorf("--metrics-addr: %w", err)
	}
	defer listener.Close()

	if c.TracesOut != "" {
		out := os.Stdout
		if c.TracesOut != "-" {
			if out, err = os.OpenFile(c.TracesOut, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
				return fmt.Errorf("--traces-out: %w", err)
			}
			defer out.Close()
		}
		c.Options = append(c.Options, setup.WithSpanExporter(tracefile.NewExporter(out)))
	}
	tel, err := setup.New(ctx, c.Options...)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", tel.MetricsHandler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			c.Log.Error("metrics are no longer served", "error", err)
		}
	}()
	c.Log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")

	err = serve(ctx, tel)
	flush, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if flushErr := tel.Shutdown(flush); flushErr != nil {
		c.Log.Warn("some spans were not exported", "error", flushErr)
	}
	return err
}
