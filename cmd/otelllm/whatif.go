package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/tuning"
	"github.com/otelllm/otelllm-go/spans"
)

func newWhatifCommand() *cobra.Command {
	var flags tuningFlags
	var set []string
	cmd := &cobra.Command{
		Use:   "whatif [TRACES...]",
		Short: "Predict how the same traffic would go under other settings",
		Long: `Whatif learns the engine's step times from a run, and replays the run's own
requests under other settings: max_num_batched_tokens, max_num_seqs, num_blocks,
load, a factor on the arrival rate, and replicas, which get the requests in turn.
It declines a figure that the run cannot support. The run needs every request and
every step. Engines of one model and the same limits that ran at the same time are
replayed as one fleet.

` + aboutTraces,
		Example: "  otelllm whatif traces.jsonl --set max_num_seqs=128\n  otelllm whatif traces.jsonl --set load=1.5 --set num_blocks=8192",
		RunE: func(cmd *cobra.Command, args []string) error {
			changes, err := whatif.ParseChanges(set)
			if err != nil {
				return fmt.Errorf("--set: %w", err)
			}
			return flags.answer(cmd, args, spans.SLO{}, func(a *tuning.Answer) (err error) {
				a.Prediction, err = a.Predict(cmd.Context(), changes.Apply(a.Recorded))
				return err
			})
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
			if setting, ok := whatif.Named(unknown.GetSpecifiedName()); ok {
				return fmt.Errorf("%w; write it as --set %s=VALUE", err, setting)
			}
		}
		return cmd.Root().FlagErrorFunc()(cmd, err)
	})
	flags.register(cmd)
	cmd.Flags().StringArrayVar(&set, "set", nil, "change a setting, as `NAME=VALUE`; may be repeated")
	return cmd
}

// tuningFlags are those of the commands that replay one run.
type tuningFlags struct {
	source sourceFlags
	run    string
	asJSON bool
}

func (f *tuningFlags) register(cmd *cobra.Command) {
	f.source.register(cmd)
	cmd.Flag("tenant").Hidden = true
	cmd.Flags().StringVar(&f.run, "run", "", "of several engines' runs, take those whose label has this `text`")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print one JSON object, with null for a figure that is declined")
}

// answer studies the run, has ask fill in the prediction, and prints the answer.
func (f *tuningFlags) answer(cmd *cobra.Command, args []string, slo spans.SLO, ask func(*tuning.Answer) error) error {
	if cmd.Flags().Changed("tenant") {
		return errors.New("--tenant does not apply here: a replay needs all the requests that shared the engine")
	}
	runs, err := f.source.load(cmd, args)
	if err != nil {
		return err
	}
	picked, err := pickRuns(runs, f.run)
	if err != nil {
		return err
	}
	var a tuning.Answer
	for _, fleet := range analysis.Fleets(runs) {
		if slices.Contains(fleet.Runs, picked[0]) {
			a.Ranks = len(fleet.Runs)
		}
	}
	count, done := human.Progress(cmd.ErrOrStderr(), "Replayed the traffic", "time")
	defer done()
	a.Predictor, err = whatif.New(cmd.Context(), picked, whatif.Options{SLO: slo, Progress: count})
	if err != nil {
		return err
	}
	if err := ask(&a); err != nil {
		return err
	}
	a.Sizes = a.CacheSizes(cmd.Context(), a.Prediction.Settings)
	if err := context.Cause(cmd.Context()); err != nil {
		return err
	}
	done()
	if !f.asJSON {
		_, err = cmd.OutOrStdout().Write(a.Text())
		return err
	}
	for _, sentence := range a.Declines() {
		cmd.PrintErrln(sentence)
	}
	return a.JSON().WriteLine(cmd.OutOrStdout())
}

func pickRuns(runs []*analysis.Run, text string) ([]*analysis.Run, error) {
	if len(runs) == 0 {
		return nil, errors.New("the input has no request or step to replay")
	}
	var labels []string
	var picked []*analysis.Run
	for _, run := range runs {
		if run.Label == text {
			return []*analysis.Run{run}, nil
		}
		if strings.Contains(run.Label, text) {
			picked = append(picked, run)
		}
		labels = append(labels, run.Label)
	}
	if picked == nil || !whatif.Alike(picked) {
		return nil, fmt.Errorf("a replay is of one engine's run, or of a fleet with the same limits; pick one of these with --run:\n  %s", strings.Join(labels, "\n  "))
	}
	return picked, nil
}
