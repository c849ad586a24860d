package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/proxy"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func newProxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy --upstream URL",
		Short: "Trace an unchanged server, such as Ollama, llama.cpp or vLLM",
		Long: `Proxy forwards every request to the upstream server, and gives traces and
metrics for those that ask for inference. Point your clients at --listen.

Spans go to --traces-out, and by OTLP if OTEL_EXPORTER_OTLP_ENDPOINT is set.`,
		Example: "  otelllm proxy --upstream http://127.0.0.1:11434 --traces-out traces.jsonl",
		Args:    cobra.NoArgs,
	}
	var config live.Config
	settings := proxy.Config{DrainTimeout: 5 * time.Minute}
	flags, finish := cmd.Flags(), liveFlags(cmd, &config)
	address := flags.String("upstream", "", "the server's base `URL`, without /v1")
	listen := flags.String("listen", "127.0.0.1:8400", "`address` at which to take requests")
	flags.StringVar(&settings.TenantHeader, "tenant-header", "", "`name` of the header that gives a request's tenant; a credential is recorded as its hash")
	flags.StringVar(&settings.SessionHeader, "session-header", "X-Session-ID", "`name` of the header that gives a request's session")
	flags.StringSliceVar(&settings.AllowedHosts, "allow-host", nil, "host `name` to serve on loopback besides the local ones, as behind nginx; * is any")
	flags.BoolVar(&settings.ServeMetrics, "metrics-at-listen", false, "serve /metrics at --listen too, in place of the upstream's")
	flags.Var((*duration)(&settings.DrainTimeout), "drain-timeout", "how long open requests may take to end, after SIGINT or SIGTERM")
	flags.IntVar(&settings.MaxRequests, "max-requests", 2048, "`number` of requests in flight, past which the answer is 503")
	flags.Lookup("sample-steps").Hidden = true // A proxy sees no steps.
	cmd.RunE = func(*cobra.Command, []string) error {
		upstream, err := proxy.ParseUpstream(*address)
		if err != nil {
			return fmt.Errorf("--upstream: %w", err)
		}
		if settings.MaxRequests < 1 || settings.MaxRequests > 1_000_000 {
			return errors.New("--max-requests must be from 1 to 1000000")
		}
		if err := cmp.Or(checkHeaderName(cmd, "tenant-header", "X-Tenant"), checkHeaderName(cmd, "session-header", "X-Session-ID"), finish()); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", *listen)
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
	}
	return cmd
}
