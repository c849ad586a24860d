package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/ingest"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func newIngestCommand() *cobra.Command {
	var flags ingestFlags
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, c, err := flags.configs(cmd)
			if err != nil {
				return err
			}
			c.DrainUntilIdle, c.Hurry = !cmd.Flags().Changed("drain-timeout"), secondSignal()
			c.OpenOutput = config.OpenOutput
			return live.Run(cmd.Context(), config, func(ctx context.Context, tel *setup.Telemetry) error {
				return ingest.Run(ctx, tel, c)
			})
		},
	}
	flags.register(cmd, "$OTELLLM_SOCKET, or ~/.otelllm/ingest.sock", 5*time.Minute)
	cmd.Flag("drain-timeout").Usage += "; unless this is given, only while they have requests open"
	return cmd
}

// ingestFlags are those of every command that takes events.
type ingestFlags struct {
	liveFlags
	ingest ingest.Config
}

func (f *ingestFlags) register(cmd *cobra.Command, defaultSocket string, defaultDrain time.Duration) {
	f.liveFlags.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.ingest.Socket, "socket", "", "`path` to listen at (default: "+defaultSocket+")")
	flags.StringVar(&f.ingest.EventsOut, "events-out", "", "save the events in this `file`, for otelllm replay; an earlier one is renamed")
	flags.DurationVar(&f.ingest.Drain, "drain-timeout", defaultDrain, "how long to keep taking events from connected engines, once it is time to stop")
}

func (f *ingestFlags) configs(cmd *cobra.Command) (live.Config, ingest.Config, error) {
	config, err := f.config(cmd)
	c := f.ingest
	c.Log = config.Log
	switch {
	case c.EventsOut != "" && filepath.Clean(c.EventsOut) == filepath.Clean(config.TracesOut):
		err = fmt.Errorf("the events and the traces cannot both go to %s", c.EventsOut)
	case c.Drain < 0:
		err = errors.New("--drain-timeout cannot be negative")
	}
	return config, c, err
}
