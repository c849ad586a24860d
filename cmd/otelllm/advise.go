package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/tuning"
	"github.com/otelllm/otelllm-go/otelllm"
)

func newAdviseCommand() *cobra.Command {
	var flags predictorFlags
	var slo otelllm.SLO
	cmd := &cobra.Command{
		Use:   "advise SOURCE...",
		Short: "Say which settings to change, and what load they would carry",
		Long: `Advise searches the settings that whatif knows for those with which 99% of a
run's requests would meet every --slo limit. Without a limit, it seeks lower
latencies all round. It advises no change that lies within the noise.

` + aboutTraces,
		Example: "  otelllm advise traces.jsonl --slo-ttft 1s --slo-itl 50ms",
		Args:    needTraces,
		RunE: func(cmd *cobra.Command, args []string) error {
			if min(slo.TTFT, slo.WorstGap, slo.TimePerToken, slo.EndToEnd) < 0 {
				return errors.New("an --slo limit cannot be negative")
			}
			progress, done := tuning.Progress(cmd.ErrOrStderr())
			defer done()
			predictor, err := flags.load(cmd, args, whatif.Options{SLO: slo, Progress: progress})
			if err != nil {
				return err
			}
			var found *advice.Advice
			if predictor.Declined == "" {
				if found, err = advice.Seek(cmd.Context(), predictor); err != nil {
					return err
				}
			}
			done()
			return tuning.WriteAdvice(cmd.OutOrStdout(), predictor, found)
		},
	}
	flags.register(cmd)
	cmd.Flags().DurationVar(&slo.TTFT, "slo-ttft", 0, "limit on the time to the first token")
	cmd.Flags().DurationVar(&slo.WorstGap, "slo-itl", 0, "limit on the longest time between two outputs of a request")
	cmd.Flags().DurationVar(&slo.TimePerToken, "slo-tpot", 0, "limit on the mean time for each token after the first")
	cmd.Flags().DurationVar(&slo.EndToEnd, "slo-e2e", 0, "limit on the time from arrival to the finish")
	return cmd
}
