package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/proxy"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func newProxyCommand() *cobra.Command {
	var (
		flags           liveFlags
		address, listen string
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
				errorLog := slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn)
				return proxy.Serve(ctx, proxy.New(upstream, tel, errorLog), listener)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&address, "upstream", "", "the server's base `URL`, without /v1")
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8400", "`address` at which to take requests")
	_ = cmd.Flags().MarkHidden("sample-steps") // a proxy sees no steps
	return cmd
}
