package analysis

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/otelllm/otelllm-go/spans"
)

func TestMarginsHoldTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for _, size := range []int{100, 1000} {
		var all []*spans.Request
		for i := range size {
			r := queued(math.Exp(random.NormFloat64()/2), 1)
			r.Arrived, r.Finished = at(float64(i)), at(float64(i)).Add(r.Duration())
			r.Ended, r.OutputTokens, r.Verdict.Result = r.Finished, spans.Known(1+int(100*random.ExpFloat64())), spans.SLOMissed
			if random.IntN(8) == 0 {
				r.Verdict.Result = spans.SLOMet
			}
			all = append(all, r)
		}
		truth := runOf(all).Stats
		trueRate, exact, _ := truth.Rate(truth.Emitted)
		trueShare, _, _, _ := truth.Met.ShareOf(truth.Judged)
		if exact != 0 {
			t.Fatalf("a whole run has a margin of %v", exact)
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
			s := NewGroup(runOf(sample))
			judge("requests", true, math.Abs(s.Requests.Value-float64(size)) <= s.Requests.Margin())
			rate, margin, ok := s.Rate(s.Emitted)
			judge("rate", ok, math.Abs(rate-trueRate) <= margin)
			_, low, high, ok := s.Met.ShareOf(s.Judged)
			judge("share", ok, low <= trueShare && trueShare <= high)
			least, most, ok := s.EndToEnd.Bounds(0.5)
			judge("median", ok, least <= truth.EndToEnd.Quantile(0.5) && truth.EndToEnd.Quantile(0.5) <= most)
			if _, _, ok := s.EndToEnd.Bounds(0.99); ok || s.Slowest(Whole).Known || s.All().Known {
				t.Fatalf("%d requests gave a p99 or a mean", len(sample))
			}
		}
		for _, name := range []string{"requests", "rate", "share", "median"} {
			if given[name] < 140 || wrong[name] > 16 {
				t.Errorf("of 200 samples from %d, %d gave the %s and %d of those missed the truth", size, given[name], name, wrong[name])
			}
		}
	}
}

// One request in 200 is caught in a stall, and takes 20 times as long.
func TestALongTailGivesNoMeanOrOneThatHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for size, wantFigures := range map[int]bool{600: false, 6000: false, 100_000: true} {
		lengths, truth := make([]float64, size), 0.0
		for i := range lengths {
			lengths[i] = random.ExpFloat64()
			if i%200 == 0 {
				lengths[i] *= 20
			}
			truth += lengths[i]
		}
		given, wrong := 0, 0
		for range 40 {
			var sample Total
			for _, length := range lengths {
				if random.IntN(10) == 0 {
					sample.add(length, draw{10, 1})
				}
			}
			if sample.Precise() {
				given++
			}
			if sample.Precise() && math.Abs(sample.Value-truth) > sample.Margin() {
				wrong++
			}
		}
		if given > 0 != wantFigures || wrong > given/10 {
			t.Errorf("of 40 samples from %d, %d gave a figure and %d of those missed the truth", size, given, wrong)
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
		if _, _, ok := runOf(nil, steps...).Stats.Gap.Bounds(0.5); ok != want {
			t.Errorf("steps from %d traces give a median: %t, want %t", traces, ok, want)
		}
	}
}
