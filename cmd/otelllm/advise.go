package main

import (
	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/progress"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/tuning"
	"github.com/otelllm/otelllm-go/otelllm"
)

func newAdviseCommand() *cobra.Command {
	var flags predictorFlags
	var slo otelllm.SLO
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "advise [TRACES...]",
		Short: "Say which settings to change, and what load they would carry",
		Long: `Advise searches the settings that whatif knows for those with which 99% of a
run's requests would meet every --slo limit, and says how many replicas that
takes. Without a limit, it seeks lower latencies all round. It advises
no change that lies within the noise.

` + aboutTraces,
		Example: "  otelllm advise traces.jsonl --slo-ttft 1s --slo-itl 50ms",
		RunE: func(cmd *cobra.Command, args []string) error {
			count, done := progress.Count(cmd.ErrOrStderr(), "Replayed the traffic", "time")
			defer done()
			predictor, err := flags.load(cmd, args, whatif.Options{SLO: slo, Progress: count})
			if err != nil {
				return err
			}
			var found *advice.Advice
			if predictor.Declined == "" {
				found, err = advice.Seek(cmd.Context(), predictor)
				if err != nil {
					return err
				}
			}
			done()
			if asJSON {
				return tuning.WriteAdviceJSON(cmd.OutOrStdout(), predictor, found, flags.ranks)
			}
			return tuning.WriteAdvice(cmd.OutOrStdout(), predictor, found, flags.ranks)
		},
	}
	flags.register(cmd)
	sloFlags(cmd, &slo)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}
