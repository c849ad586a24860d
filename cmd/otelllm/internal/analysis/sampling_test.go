package analysis

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

func TestMarginsHoldTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for _, size := range []int{100, 1000} {
		var all []*spans.Request
		for i := range size {
			r := queued(math.Exp(random.NormFloat64()/2), 1)
			r.Arrived, r.Finished = at(float64(i)), at(float64(i)).Add(Duration(r))
			r.Ended, r.OutputTokens, r.Verdict.Result = r.Finished, spans.Known(1+int(100*random.ExpFloat64())), spans.SLOMissed
			if random.IntN(8) == 0 {
				r.Verdict.Result = spans.SLOMet
			}
			all = append(all, r)
		}
		truth := runOf(all).Summarize()
		trueRate, exact, _ := truth.Rate(truth.OutputTokens)
		trueShare, _, _, _ := truth.MetShare()
		if exact != 0 || truth.Mean.Margin != 0 {
			t.Fatalf("a whole run has margins of %v and %v", exact, truth.Mean.Margin)
		}
		given, wrong := map[string]int{}, map[string]int{}
		judge := func(name string, known, holds bool) {
			if known {
				given[name]++
			}
			if known && !holds {
				wrong[name]++
			}
		}
		for range 200 {
			var sample []*spans.Request
			for _, r := range all {
				if drawn := *r; random.IntN(10) == 0 {
					drawn.Weight = 10
					sample = append(sample, &drawn)
				}
			}
			s := runOf(sample).Summarize()
			judge("requests", true, math.Abs(s.Requests.Value-float64(size)) <= s.Requests.Margin())
			rate, margin, ok := s.Rate(s.OutputTokens)
			judge("rate", ok, math.Abs(rate-trueRate) <= margin)
			_, low, high, ok := s.MetShare()
			judge("share", ok, low <= trueShare && trueShare <= high)
			least, most, ok := s.EndToEnd.Bounds(0.5)
			judge("median", ok, least <= truth.EndToEnd.Quantile(0.5) && truth.EndToEnd.Quantile(0.5) <= most)
			judge("mean", s.Mean.Known, (s.Mean.Length-truth.Mean.Length).Abs() <= s.Mean.Margin)
			if _, _, ok := s.EndToEnd.Bounds(0.99); ok || s.Slowest[Whole].From == 0.99 {
				t.Fatalf("%d requests gave a p99 or a slowest 1%%", len(sample))
			}
		}
		for _, name := range []string{"requests", "rate", "share", "median", "mean"} {
			if given[name] < 140 || wrong[name] > 16 {
				t.Errorf("of 200 samples from %d, %d gave the %s and %d of those missed the truth", size, given[name], name, wrong[name])
			}
		}
	}
}

func TestTheStepsOfOneTraceAreOneDraw(t *testing.T) {
	for traces, want := range map[int]bool{1: false, 50: true} {
		var steps []*spans.Step
		for i := range 500 {
			s := step(int64(i+1), 0, 1, 4)
			s.Weight, s.Span.TraceID[0], s.Tally.Gaps = 10, byte(i*traces/500), []spans.Gaps{{Count: 4, Total: 4e9}}
			steps = append(steps, s)
		}
		if _, _, ok := runOf(nil, steps...).Gaps.Bounds(0.5); ok != want {
			t.Errorf("steps from %d traces give a median: %t, want %t", traces, ok, want)
		}
	}
}

func TestOnlyASampleHasAMarginHoweverEvenItIs(t *testing.T) {
	for weight, want := range map[float64]time.Duration{1: 0, 10: 10 * time.Millisecond} {
		var requests []*spans.Request
		for range 50 {
			requests = append(requests, queued(1, weight))
		}
		if mean := runOf(requests).Summarize().Mean; mean.Margin.Round(time.Millisecond) != want {
			t.Errorf("with weight %v, a mean of %v has the margin %v, want %v", weight, mean.Length, mean.Margin, want)
		}
	}
}
