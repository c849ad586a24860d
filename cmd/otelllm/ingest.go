package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/ingest"
)

func newIngestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ingest",
		Short: "Take events live from vLLM, or from any engine, on a Unix socket",
		Long: `Ingest takes the events of any number of engines on a Unix socket that only its
owner can write, and turns them into metrics and traces. The Python package sends
such events; docs/events.md has the format. For one server, otelllm run is simpler.

Spans go to OTEL_EXPORTER_OTLP_ENDPOINT, if it is set, and to --traces-out.`,
		Example: `  otelllm ingest --socket /run/otelllm/ingest.sock --traces-out traces.jsonl &
  OTELLLM_SOCKET=/run/otelllm/ingest.sock vllm serve MODEL`,
		Args: cobra.NoArgs,
	}
	var c ingest.Config
	finish := ingestFlags(cmd, &c, "$OTELLLM_SOCKET, or ~/.otelllm/ingest.sock", 5*time.Minute)
	cmd.Flag("drain-timeout").Usage += "; unless this is given, only while they have requests open"
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := finish(); err != nil {
			return err
		}
		c.DrainUntilIdle, c.Hurry = !cmd.Flags().Changed("drain-timeout"), secondSignal()
		return ingest.Run(cmd.Context(), c)
	}
	return cmd
}

// ingestFlags are those of every command that takes events.
func ingestFlags(cmd *cobra.Command, c *ingest.Config, defaultSocket string, defaultDrain time.Duration) func() error {
	finishLive := liveFlags(cmd, &c.Config)
	c.Drain = defaultDrain
	cmd.Flags().StringVar(&c.Socket, "socket", "", "`path` to listen at (default: "+defaultSocket+")")
	cmd.Flags().StringVar(&c.EventsOut, "events-out", "", "save the events in this `file`, for otelllm replay; an earlier one is renamed")
	cmd.Flags().Var((*duration)(&c.Drain), "drain-timeout", "how long to keep taking events from connected engines, once it is time to stop")
	return func() error {
		if c.EventsOut != "" && filepath.Clean(c.EventsOut) == filepath.Clean(c.TracesOut) {
			return fmt.Errorf("the events and the traces cannot both go to %s", c.EventsOut)
		}
		return finishLive()
	}
}
