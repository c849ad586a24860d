package main

import (
	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/tracemetrics"
)

func newMetricsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metrics [TRACES...]",
		Short: "Print the metrics that follow from a trace file",
		Long: `Metrics prints Prometheus text derived from spans alone. Sampled spans are scaled
by their weights. Gauges that need the open requests are left out.

` + aboutTraces,
		Example: "  otelllm metrics traces.jsonl",
	}
	var source sourceFlags
	source.register(cmd)
	options := metricFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if source.filter.Tenant != "" {
			cmd.PrintErrln("warning: steps serve every tenant, so the series of steps, tokens and gaps are not narrowed by --tenant")
		}
		metrics, err := tracemetrics.Load(source.records(cmd, args), options()...)
		if err != nil {
			return err
		}
		return tracemetrics.Print(cmd.OutOrStdout(), metrics)
	}
	return cmd
}
