package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/compare"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/comparison"
)

// regressionStatus lets a script tell a regression from a comparison that could not be made.
const regressionStatus = 3

func newCompareCommand() *cobra.Command {
	source := sourceFlags{maySample: true}
	var asJSON bool
	var at time.Time
	over, matters := math.Inf(1), compare.Matters
	cmd := &cobra.Command{
		Use:   "compare BEFORE AFTER | compare [TRACES...] --at TIME",
		Short: "Say what changed between two runs, and whether it is more than noise",
		Long: `Compare marks each latency, the throughput, the goodput and each cause as better,
worse or within noise, or says that it cannot tell, and warns if the traffic
differs. BEFORE and AFTER are each TRACES, and two runs even if one process
wrote both. With --at, they are what one source has on either side of a moment.

` + aboutTraces,
		Example: "  otelllm compare before.jsonl after.jsonl --fail-over 10%\n  otelllm compare --at 14:05",
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := loadComparison(cmd, &source, args, at, matters)
			if err != nil {
				return err
			}
			if none := slices.Index(c.Requests[:], 0); none >= 0 {
				return fmt.Errorf("the run %s has no request to compare", []string{"before", "after"}[none])
			}
			if asJSON {
				err = comparison.WriteJSON(cmd.OutOrStdout(), c, over)
			} else {
				err = comparison.Write(cmd.OutOrStdout(), c)
			}
			return cmp.Or(err, cmd.Context().Err(), gate(c, over))
		},
	}
	cmd.Flags().Func("fail-over", "exit with 3 if a figure is worse by more than this `percentage`, such as 10%, and by more than its noise",
		func(text string) (err error) {
			over, err = parsePercentage(text)
			matters = over
			return err
		})
	cmd.Flags().Func("at", "compare one source's before and after this `time`, such as 14:05", setTime(&at))
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	source.register(cmd)
	return cmd
}

func loadComparison(cmd *cobra.Command, source *sourceFlags, args []string, at time.Time, matters float64) (*compare.Comparison, error) {
	if !at.IsZero() {
		runs, err := source.load(cmd, args)
		if err != nil {
			return nil, err
		}
		return compare.At(runs, at, matters), nil
	}
	if len(args) != 2 {
		return nil, fmt.Errorf("name two sources, the run before and the run after, or give --at; see %s --help", cmd.CommandPath())
	}
	before, err := source.load(cmd, args[:1])
	if err != nil {
		return nil, err
	}
	after, err := source.load(cmd, args[1:])
	if err != nil {
		return nil, err
	}
	return compare.Runs(before, after, matters), nil
}

// gate does not let a run pass for being too small to judge.
func gate(c *compare.Comparison, over float64) error {
	if !math.IsInf(over, 1) && slices.Min(c.Requests[:]) < compare.Blocks {
		return fmt.Errorf("--fail-over needs at least %d requests in each run", compare.Blocks)
	}
	var worse []string
	for _, f := range comparison.Failures(c, over) {
		worse = append(worse, f.Title+" ("+comparison.Change(f)+")")
	}
	if len(worse) == 0 {
		return nil
	}
	return exitStatus{regressionStatus, fmt.Errorf("worse by more than %.4g%%: %s", 100*over, strings.Join(worse, "; "))}
}

// parsePercentage asks for the sign where a number could also be meant as a share.
func parsePercentage(text string) (share float64, err error) {
	number, signed := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(percent >= 0) || math.IsInf(percent, 0) || !signed && percent > 0 && percent <= 1 {
		return 0, errors.New("want a percentage, such as 10%")
	}
	return percent / 100, nil
}
