package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// A definition works a figure out from a draw of one side's blocks.
type definition struct {
	name, title string
	unit        Unit
	// More is better of a rate, and less of the rest.
	rate bool
	// A tail is a high percentile, and a figure byLuck follows how requests happened to arrive.
	tail, byLuck bool
	of           func(*side, *draw) float64
}

func percentile(name, title string, p int, of func(*side) *times) definition {
	return definition{
		name: fmt.Sprintf("%s_p%d_s", name, p), title: fmt.Sprintf("%s, p%d", title, p), unit: Seconds, tail: p > 90, byLuck: name == "ttft" || name == "e2e",
		of: func(s *side, d *draw) float64 { return of(s).quantile(float64(p)/100, d) },
	}
}

func rate(name, title string, unit Unit, of func(*analysis.Stats) analysis.Total) definition {
	return definition{name: name, title: title, unit: unit, rate: true, byLuck: true, of: func(s *side, d *draw) float64 {
		return d.ratio(func(block int) (amount, seconds float64) {
			total := of(&s.byTime[block])
			if total.Untold > 0 && total.Value == 0 {
				return 0, 0
			}
			return total.Value, s.byTime[block].Period().Seconds()
		})
	}}
}

func mean(name, title string, of func(*analysis.Stats) *analysis.DistributionOf[float64]) definition {
	return definition{name: name, title: title, unit: Tokens, of: func(s *side, d *draw) float64 {
		return d.ratio(func(block int) (sum, count float64) {
			sizes := of(&s.byArrival[block])
			return sizes.Mean() * sizes.Count(), sizes.Count()
		})
	}}
}

var performance = []definition{
	percentile("ttft", "first token", 50, func(s *side) *times { return &s.firstToken }),
	percentile("ttft", "first token", 99, func(s *side) *times { return &s.firstToken }),
	percentile("itl", "inter-token gap", 50, func(s *side) *times { return &s.gaps }),
	percentile("itl", "inter-token gap", 99, func(s *side) *times { return &s.gaps }),
	percentile("time_per_token", "time per token", 50, func(s *side) *times { return &s.perToken }),
	percentile("worst_gap", "worst gap", 50, func(s *side) *times { return &s.worstGap }),
	percentile("worst_gap", "worst gap", 99, func(s *side) *times { return &s.worstGap }),
	percentile("e2e", "end to end", 50, func(s *side) *times { return &s.endToEnd }),
	percentile("e2e", "end to end", 99, func(s *side) *times { return &s.endToEnd }),
	rate("output_tokens_per_s", "throughput", TokensPerSecond, func(s *analysis.Stats) analysis.Total { return s.Emitted }),
	rate("goodput_per_s", "goodput", RequestsPerSecond, func(s *analysis.Stats) analysis.Total { return s.Good }),
}

var traffic = []definition{
	{name: "arrivals_per_s", title: "the arrival rate", unit: RequestsPerSecond, of: func(s *side, d *draw) float64 {
		return d.ratio(func(block int) (count, seconds float64) { return s.byArrival[block].Requests.Value, s.arriving[block] })
	}},
	mean("mean_prompt_tokens", "the mean prompt", func(s *analysis.Stats) *analysis.DistributionOf[float64] { return &s.PromptSize }),
	mean("mean_output_tokens", "the mean reply", func(s *analysis.Stats) *analysis.DistributionOf[float64] { return &s.ReplySize }),
}

// A side is one run, in blocks. Those byTime are equally long, and give the rates and the
// steps' gaps. Those byArrival have equal numbers of requests, and give the rest.
type side struct {
	all      *analysis.Group
	requests int
	// A holed side lacks some of what its engine did.
	sampled, holed    bool
	byTime, byArrival [Blocks]analysis.Stats
	// arriving is the seconds over which each block's requests came.
	arriving                                       [Blocks]float64
	firstToken, gaps, perToken, worstGap, endToEnd times
}

// newSide leaves out of the latencies the requests that were under way at the cut, if there is one.
func newSide(runs []*analysis.Run, cut time.Time) *side {
	// A request that was exported only for being slow would bias every figure.
	all := analysis.NewGroup(slices.DeleteFunc(runs, func(r *analysis.Run) bool { return r.Stats.Sampling.OnlyKept() })...)
	requests := slices.DeleteFunc(slices.Clone(all.Members), func(r *spans.Request) bool {
		return r.Weight <= 0 || analysis.IsOpen(r) || r.Arrived.Before(cut) && r.Ended.After(cut)
	})
	slices.SortStableFunc(requests, func(a, b *spans.Request) int { return a.Arrived.Compare(b.Arrived) })
	s := &side{all: all, requests: len(requests), sampled: all.Sampling.Sampled > 0 || all.Sampling.Thinned || all.Gap.Sampled()}
	for i, r := range requests {
		block := i * Blocks / len(requests)
		s.byArrival[block].AddRequest(r)
		s.arriving[block] += r.Arrived.Sub(requests[max(i-1, 0)].Arrived).Seconds()
	}
	gaps := &s.byTime
	for _, run := range all.Runs {
		for block, period := range run.Split(all.From, all.To, Blocks) {
			s.byTime[block].Merge(period)
		}
		s.holed = s.holed || slices.ContainsFunc(run.Losses, func(l spans.Loss) bool { return l.Hole() })
		if run.Tenant != "" {
			gaps = &s.byArrival // The gaps of a step are those of all tenants.
		}
	}
	s.gaps = newTimes(gaps, func(s *analysis.Stats) *analysis.Distribution { return &s.Gap })
	s.firstToken = newTimes(&s.byArrival, func(s *analysis.Stats) *analysis.Distribution { return &s.FirstToken })
	s.perToken = newTimes(&s.byArrival, func(s *analysis.Stats) *analysis.Distribution { return &s.PerToken })
	s.worstGap = newTimes(&s.byArrival, func(s *analysis.Stats) *analysis.Distribution { return &s.WorstGap })
	s.endToEnd = newTimes(&s.byArrival, func(s *analysis.Stats) *analysis.Distribution { return &s.EndToEnd })
	return s
}

// mean is the seconds of the mean request that some of its time took, in a draw.
func (s *side) mean(d *draw, of func(*analysis.Breakdown) analysis.Total) float64 {
	return d.ratio(func(block int) (seconds, count float64) {
		spent := &s.byArrival[block].Spent
		return of(spent).Value, spent.Count.Value
	})
}

// sameTraffic reports whether, in each block, the prompts and the arrivals are within 2%.
func (s *side) sameTraffic(other *side) bool {
	alike := func(a, b float64) bool { return math.Abs(a-b) <= 0.02*a }
	for block := range Blocks {
		if !alike(s.byArrival[block].PromptSize.Mean(), other.byArrival[block].PromptSize.Mean()) || !alike(s.arriving[block], other.arriving[block]) {
			return false
		}
	}
	return true
}

// fellBehind reports whether the last requests waited far longer than the first,
// and for half a block or more.
func (s *side) fellBehind() bool {
	first, last := s.firstToken.quantile(0.5, &draw{0: 1}), s.firstToken.quantile(0.5, &draw{Blocks - 1: 1})
	return last > 2*first && last > s.byTime[0].Period().Seconds()/2
}

// ratio divides one sum over the draw's blocks by another. It is NaN if that is zero.
func (d *draw) ratio(of func(block int) (above, below float64)) float64 {
	var above, below float64
	for block, times := range d {
		a, b := of(block)
		above, below = above+times*a, below+times*b
	}
	if below == 0 {
		return math.NaN()
	}
	return above / below
}

// times holds one distribution of all the blocks, in order.
type times struct {
	weights [Blocks]float64
	sorted  []weighted
}

type weighted struct {
	time   time.Duration
	weight float64
	block  int
}

func newTimes(blocks *[Blocks]analysis.Stats, of func(*analysis.Stats) *analysis.Distribution) (t times) {
	for block := range blocks {
		for value, weight := range of(&blocks[block]).All() {
			t.sorted, t.weights[block] = append(t.sorted, weighted{value, weight, block}), t.weights[block]+weight
		}
	}
	slices.SortFunc(t.sorted, func(a, b weighted) int { return cmp.Compare(a.time, b.time) })
	return t
}

// quantile returns the nearest rank in a draw, in seconds, or NaN.
func (t *times) quantile(q float64, d *draw) float64 {
	var rank float64
	for block, times := range d {
		rank += times * t.weights[block] * q * (1 - 1e-9)
	}
	for _, w := range t.sorted {
		if rank -= d[w.block] * w.weight; rank < 0 {
			return w.time.Seconds()
		}
	}
	return math.NaN()
}
