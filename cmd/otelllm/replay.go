package main

import (
	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/playback"
)

func newReplayCommand() *cobra.Command {
	var flags telemetryFlags
	var metricsOut string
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
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.setupOptions(cmd)
			if err != nil {
				return err
			}
			c := playback.Command{
				Events: args[0], MetricsOut: metricsOut, TracesOut: flags.tracesOut, Options: options,
				Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(),
			}
			if flags.history != "" {
				c.History = flags.historyOptions(cmd)
			}
			return c.Run(cmd.Context())
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&metricsOut, "metrics-out", "", "write the metrics as of the last event to this `file`, as Prometheus text")
	return cmd
}
