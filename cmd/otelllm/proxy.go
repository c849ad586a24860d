package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/proxy"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func newProxyCommand() *cobra.Command {
	var (
		flags           liveFlags
		address, listen string
		settings        proxy.Config
	)
	cmd := &cobra.Command{
		Use:   "proxy --upstream URL",
		Short: "Trace an unchanged server, such as Ollama, llama.cpp or vLLM",
		Long: `Proxy forwards every request to the upstream server, and gives traces and
metrics for those that ask for inference. Point your clients at --listen.

Spans go to --traces-out, and by OTLP if OTEL_EXPORTER_OTLP_ENDPOINT is set.`,
		Example: "  otelllm proxy --upstream http://127.0.0.1:11434 --traces-out traces.jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			upstream, err := proxy.ParseUpstream(address)
			if err != nil {
				return fmt.Errorf("--upstream: %w", err)
			}
			if err := checkProxyFlags(settings); err != nil {
				return err
			}
			config, err := flags.config(cmd)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			defer listener.Close()
			if proxy.Loops(upstream, listener.Addr()) {
				return fmt.Errorf("--upstream and --listen are both %s, so the proxy would call itself", upstream.Host)
			}
			return live.Run(cmd.Context(), config, func(ctx context.Context, tel *setup.Telemetry) error {
				config.Log.Info("forwarding", "from", "http://"+listener.Addr().String(), "to", upstream)
				settings.Upstream, settings.ErrorLog = upstream, slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn)
				if os.Getenv("GOMEMLIMIT") == "" {
					debug.SetMemoryLimit(settings.MemoryLimit() + int64(config.Recorder.Bytes))
				}
				return proxy.New(settings, tel).Serve(ctx, listener)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&address, "upstream", "", "the server's base `URL`, without /v1")
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8400", "`address` at which to take requests")
	cmd.Flags().StringVar(&settings.TenantHeader, "tenant-header", "", "`name` of the header that gives a request's tenant; a credential is recorded as its hash")
	cmd.Flags().StringVar(&settings.SessionHeader, "session-header", "X-Session-ID", "`name` of the header that gives a request's session")
	cmd.Flags().StringSliceVar(&settings.AllowedHosts, "allow-host", nil, "host `name` to serve on loopback besides the local ones, as behind nginx; * is any")
	cmd.Flags().BoolVar(&settings.ServeMetrics, "metrics-at-listen", false, "serve /metrics at --listen too, in place of the upstream's")
	cmd.Flags().DurationVar(&settings.DrainTimeout, "drain-timeout", 5*time.Minute, "how long open requests may take to end, after SIGINT or SIGTERM")
	cmd.Flags().IntVar(&settings.MaxRequests, "max-requests", 2048, "`number` of requests in flight, past which the answer is 503")
	_ = cmd.Flags().MarkHidden("sample-steps") // a proxy sees no steps
	return cmd
}

func checkProxyFlags(c proxy.Config) error {
	switch {
	case c.TenantHeader != "" && !httpguts.ValidHeaderFieldName(c.TenantHeader):
		// The value is not echoed, since it may be a whole header with a key.
		return errors.New("--tenant-header takes only a header's name, such as X-Tenant")
	case !httpguts.ValidHeaderFieldName(c.SessionHeader):
		return errors.New("--session-header takes only a header's name, such as X-Session-ID")
	case c.DrainTimeout < 0:
		return errors.New("--drain-timeout cannot be negative")
	case c.MaxRequests < 1 || c.MaxRequests > 1_000_000:
		return errors.New("--max-requests must be from 1 to 1000000")
	}
	return nil
}
