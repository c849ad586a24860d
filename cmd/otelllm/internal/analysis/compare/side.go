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
	name, title  string
	unit         Unit
	moreIsBetter bool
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

func ratio(name, title string, unit Unit, of func(*side) (above, below *sums)) definition {
	return definition{name: name, title: title, unit: unit, of: func(s *side, d *draw) float64 {
		above, below := of(s)
		return above.over(below, d)
	}}
}

func rate(name, title string, unit Unit, of func(*side) *sums) definition {
	d := ratio(name, title, unit, func(s *side) (_, _ *sums) { return of(s), &s.seconds })
	d.moreIsBetter, d.byLuck = true, true
	return d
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
	rate("output_tokens_per_s", "throughput", TokensPerSecond, func(s *side) *sums { return &s.output }),
	rate("goodput_per_s", "goodput", RequestsPerSecond, func(s *side) *sums { return &s.good }),
}

var traffic = []definition{
	ratio("arrivals_per_s", "the arrival rate", RequestsPerSecond, func(s *side) (_, _ *sums) { return &s.count, &s.arriving }),
	ratio("mean_prompt_tokens", "the mean prompt", Tokens, func(s *side) (_, _ *sums) { return &s.prompts, &s.prompted }),
	ratio("mean_output_tokens", "the mean reply", Tokens, func(s *side) (_, _ *sums) { return &s.replies, &s.replied }),
}

// A side is one run, in blocks. For the rates and the steps' gaps, the blocks are
// equal spells of time. For the rest, they are equal numbers of arrivals.
type side struct {
	requests                                       int
	sampled                                        bool
	firstToken, gaps, perToken, worstGap, endToEnd times

	seconds, output, good               sums
	count, length, arriving             sums
	prompts, prompted, replies, replied sums
	// explained counts the requests that have causes.
	explained sums
	causes    map[spans.Cause]sums
}

func newSide(runs []*analysis.Run) *side {
	s := &side{causes: map[spans.Cause]sums{}}
	var requests []*spans.Request
	for _, run := range runs {
		requests = append(requests, run.Requests...)
	}
	// A request that was exported only for being slow would bias every figure.
	requests = slices.DeleteFunc(requests, func(r *spans.Request) bool { return r.Weight <= 0 })
	slices.SortStableFunc(requests, func(a, b *spans.Request) int { return a.Arrived.Compare(b.Arrived) })
	s.requests = len(requests)
	s.sampled = slices.ContainsFunc(requests, func(r *spans.Request) bool { return r.Weight > 1 })
	clock := newClock(runs)
	for i, r := range requests {
		block := i * Blocks / len(requests)
		s.addRequest(r, block)
		s.arriving[block] += (clock.since(r.Arrived) - clock.since(requests[max(i-1, 0)].Arrived)).Seconds()
		s.addRates(r, clock)
	}
	for _, run := range runs {
		for _, step := range run.Steps {
			s.sampled = s.sampled || step.Weight > 1
			// The gaps of a step are those of all tenants.
			if run.Tenant == "" {
				s.addGaps(step.Gaps, step.Weight, clock.block(step.End()))
			}
		}
	}
	if s.replied == (sums{}) && s.output == (sums{}) {
		s.output[0] = math.NaN() // No reply said how long it was.
	}
	for block := range s.seconds {
		s.seconds[block] = clock.length.Seconds() / Blocks
	}
	return s
}

func (s *side) addRequest(r *spans.Request, block int) {
	s.count[block] += r.Weight
	s.length[block] += r.Weight * analysis.Duration(r).Seconds()
	if len(r.Causes) > 0 {
		s.explained[block] += r.Weight
	}
	for _, delay := range r.Causes {
		took := s.causes[delay.Cause]
		took[block] += r.Weight * delay.Time.Seconds()
		s.causes[delay.Cause] = took
	}
	if tokens, known := r.PromptTokens.Get(); known {
		s.prompts[block] += r.Weight * float64(tokens)
		s.prompted[block] += r.Weight
	}
	s.addGaps(r.Tally.Gaps, r.Weight, block)
	if wait, known := r.TimeToFirstToken(); known {
		s.firstToken.add(block, wait, r.Weight)
	}
	if r.WorstGap.Token > 0 {
		s.worstGap.add(block, r.WorstGap.Duration, r.Weight)
	}
	if !r.Outcome.Success() {
		return
	}
	if tokens, known := r.OutputTokens.Get(); known {
		s.replies[block] += r.Weight * float64(tokens)
		s.replied[block] += r.Weight
	}
	if each, known := r.TimePerToken(); known {
		s.perToken.add(block, each, r.Weight)
	}
	if length, known := r.EndToEnd(); known {
		s.endToEnd.add(block, length, r.Weight)
	}
}

func (s *side) addGaps(groups []spans.Gaps, weight float64, block int) {
	for _, gaps := range groups {
		s.gaps.add(block, gaps.Total/time.Duration(max(gaps.Count, 1)), weight*float64(gaps.Count))
	}
}

func (s *side) addRates(r *spans.Request, c clock) {
	first, last := c.block(r.Ended), c.block(r.Ended)
	if r.Good() {
		s.good[last] += r.Weight
	}
	if !r.FirstToken.IsZero() {
		first = min(c.block(r.FirstToken), last)
	}
	for block := first; block <= last; block++ {
		s.output[block] += r.Weight * float64(r.OutputTokens.Value) / float64(last-first+1)
	}
}

// fellBehind reports whether the last requests waited far longer than the first,
// and for half a block or more.
func (s *side) fellBehind() bool {
	first, last := s.firstToken.quantile(0.5, &draw{0: 1}), s.firstToken.quantile(0.5, &draw{Blocks - 1: 1})
	return last > 2*first && last > s.seconds[0]/2
}

// A clock counts the time in which any of a side's engines ran.
type clock struct {
	spells [][2]time.Time
	length time.Duration
}

func newClock(runs []*analysis.Run) (c clock) {
	for _, run := range slices.SortedFunc(slices.Values(runs), func(a, b *analysis.Run) int { return a.CountedFrom().Compare(b.CountedFrom()) }) {
		start, end := run.CountedFrom(), run.CountedFrom().Add(run.Counted())
		if n := len(c.spells); n == 0 || start.After(c.spells[n-1][1]) {
			c.spells = append(c.spells, [2]time.Time{start, end})
		} else if end.After(c.spells[n-1][1]) {
			c.spells[n-1][1] = end
		}
		c.length = c.since(c.spells[len(c.spells)-1][1])
	}
	return c
}

func (c clock) since(t time.Time) (passed time.Duration) {
	for _, spell := range c.spells {
		passed += max(min(t.Sub(spell[0]), spell[1].Sub(spell[0])), 0)
	}
	return passed
}

func (c clock) block(t time.Time) int {
	return max(min(int(Blocks*float64(c.since(t))/float64(max(c.length, 1))), Blocks-1), 0)
}

// sums holds an amount for each block.
type sums [Blocks]float64

// over divides one amount by another, in a draw. It is NaN if the other is zero.
func (s sums) over(other *sums, d *draw) float64 {
	var above, below float64
	for block, times := range d {
		above, below = above+times*s[block], below+times*other[block]
	}
	if below == 0 {
		return math.NaN()
	}
	return above / below
}

// alike reports whether each block's amounts are within 2%.
func (s sums) alike(other sums) bool {
	return slices.EqualFunc(s[:], other[:], func(a, b float64) bool { return math.Abs(a-b) <= 0.02*a })
}

// times holds a distribution for each block. All are added before any is read.
type times struct {
	blocks  [Blocks]*analysis.Distribution
	weights sums
	sorted  []weighted
}

type weighted struct {
	time   time.Duration
	weight float64
	block  int
}

func (t *times) add(block int, value time.Duration, weight float64) {
	if t.blocks[block] == nil {
		t.blocks[block] = analysis.NewDistribution()
	}
	t.blocks[block].Add(value, weight)
}

func (t *times) sort() {
	for block, distribution := range t.blocks {
		if distribution == nil {
			continue
		}
		for value, weight := range distribution.All() {
			t.sorted, t.weights[block] = append(t.sorted, weighted{value, weight, block}), t.weights[block]+weight
		}
	}
	slices.SortFunc(t.sorted, func(a, b weighted) int { return cmp.Compare(a.time, b.time) })
}

// quantile returns the nearest rank in a draw, in seconds, or NaN.
func (t *times) quantile(q float64, d *draw) float64 {
	if t.sorted == nil {
		t.sort()
	}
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
