package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/ingest"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func newIngestCommand() *cobra.Command {
	var flags liveFlags
	var c ingest.Config
	cmd := &cobra.Command{
		Use:   "ingest",
		Short: "Take events live from vLLM, or from any engine, on a Unix socket",
		Long: `Ingest takes the events of any number of engines on a Unix socket that only its
owner can write, and turns them into metrics and traces. The vLLM plugin sends
such events; docs/events.md has the format.

Spans go to OTEL_EXPORTER_OTLP_ENDPOINT, if it is set, and to --traces-out.`,
		Example: `  otelllm ingest --traces-out traces.jsonl &
  vllm serve MODEL --scheduler-cls otelllm_vllm.Scheduler`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.config(cmd)
			if err != nil {
				return err
			}
			if c.EventsOut != "" && filepath.Clean(c.EventsOut) == filepath.Clean(config.TracesOut) {
				return fmt.Errorf("the events and the traces cannot both go to %s", c.EventsOut)
			}
			c.Log = config.Log
			return live.Run(cmd.Context(), config, func(ctx context.Context, tel *setup.Telemetry) error {
				return ingest.Run(ctx, tel, c)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&c.Socket, "socket", "", "`path` to listen at (default: $OTELLLM_SOCKET, or ~/.otelllm/ingest.sock)")
	cmd.Flags().StringVar(&c.EventsOut, "events-out", "", "save the events in this `file`, for otelllm replay; an earlier one is renamed")
	return cmd
}
