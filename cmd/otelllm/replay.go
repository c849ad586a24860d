package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/playback"
)

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay EVENTS",
		Short: "Play a recording of engine events through the SDK",
		Long: `Replay plays a recording at full speed, and writes the metrics and spans that it
gives. With no output named, the metrics go to standard output. EVENTS may
be gzipped, or - for standard input. Files that were rotated from it come first.

If OTEL_EXPORTER_OTLP_ENDPOINT is set, the spans also go there, moved in time so
that the recording ends now.`,
		Example: "  otelllm replay run.events.jsonl --traces-out traces.jsonl --metrics-out metrics.txt",
		Args:    cobra.ExactArgs(1),
	}
	var config live.Config
	finish := telemetryFlags(cmd, &config)
	metricsOut := cmd.Flags().String("metrics-out", "", "write the metrics as of the last event to this `file`, as Prometheus text")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		config.History.Dir = cmp.Or(config.History.Dir, "off")
		if err := finish(); err != nil {
			return err
		}
		return playback.Command{
			Events: args[0], MetricsOut: *metricsOut, TracesOut: config.TracesOut, History: config.History, Options: config.Options,
			Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(),
		}.Run(cmd.Context())
	}
	return cmd
}
