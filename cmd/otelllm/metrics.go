package main

import (
	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/progress"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/tracemetrics"
)

func newMetricsCommand() *cobra.Command {
	var flags metricFlags
	var input sourceFlags
	cmd := &cobra.Command{
		Use:   "metrics [TRACES...]",
		Short: "Print the metrics that follow from a trace file",
		Long: `Metrics prints Prometheus text derived from spans alone. Sampled spans are scaled
by their weights. Gauges that need the open requests are left out.

` + aboutTraces,
		Example: "  otelllm metrics traces.jsonl",
		RunE: func(cmd *cobra.Command, paths []string) error {
			source, err := input.open(paths)
			if err != nil {
				return err
			}
			if input.filter.Tenant != "" {
				cmd.PrintErrln("warning: steps serve every tenant, so the series of steps, tokens and gaps are not narrowed by --tenant")
			}
			observer, done := progress.Observe(cmd.ErrOrStderr())
			metrics, err := tracemetrics.Load(cmd.Context(), source, input.filter, observer, flags.bridgeOptions()...)
			done()
			if err != nil {
				return err
			}
			return tracemetrics.Print(cmd.OutOrStdout(), metrics)
		},
	}
	flags.register(cmd)
	input.register(cmd)
	return cmd
}
