// Package proxy traces an unchanged LLM server: it is package llmhttp around a
// reverse proxy.
package proxy

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// Only headers have a deadline: a generation can rightly take an hour.
	headerTimeout = time.Minute
	// drainTime leaves time to flush within the 10 s that Docker allows a stop.
	drainTime = 3 * time.Second
)

// New returns a server that forwards to upstream and reports to tel.
func New(upstream *url.URL, tel *setup.Telemetry, errorLog *log.Logger) *http.Server {
	return &http.Server{
		Handler:           llmhttp.HandlerByModel(forward(upstream, errorLog), engines(tel)),
		ReadHeaderTimeout: headerTimeout,
		ErrorLog:          errorLog,
	}
}

func engines(tel *setup.Telemetry) func(model string) *otelllm.Engine {
	return func(model string) *otelllm.Engine { return tel.Engine(otelllm.EngineInfo{Model: model}) }
}

// Serve runs server until ctx is done, and then gives the requests in flight a
// short time to end. It leaves the rest open: to close them would count them as
// aborted by their clients, where the telemetry's shutdown has them abandoned.
func Serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	if err := server.Shutdown(drain); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	server.ErrorLog.Printf("cutting off the requests still open after %v", drainTime)
	return nil
}
