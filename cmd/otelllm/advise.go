package main

import (
	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/tuning"
	"github.com/otelllm/otelllm-go/otelllm"
)

func newAdviseCommand() *cobra.Command {
	var flags tuningFlags
	var slo otelllm.SLO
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
			return flags.answer(cmd, args, slo, func(a *tuning.Answer) error {
				a.Advice = advice.Seek(cmd.Context(), a.Predictor)
				a.Prediction = a.Advice.After.Prediction
				return nil
			})
		},
	}
	flags.register(cmd)
	sloFlags(cmd, &slo)
	return cmd
}
