package compare

import (
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// A part is one or more blocks of a run. A block has a twelfth of the requests, in order of
// arrival, but the rates and the steps' gaps of a twelfth of the time.
type part struct {
	analysis.Stats
	// seconds is that time, and arriving the seconds over which the requests came.
	seconds, arriving float64
}

func (p *part) add(block *part) {
	p.Merge(&block.Stats)
	p.seconds, p.arriving = p.seconds+block.seconds, p.arriving+block.arriving
}

// A side is one run, in blocks.
type side struct {
	all *analysis.Group
	// earlier counts the runs that were left out.
	requests, earlier int
	// A holed side lacks some of what its engine did.
	holed  bool
	blocks [Blocks]part
	whole  part
	// halves divides the blocks in two, in such ways that any two blocks are together as often.
	halves [Blocks - 1][2]part
}

// hadamard is a row of the Hadamard matrix of order 12, by Paley's construction. Its
// rotations, with one more block that is always in the first half, are the other rows.
var hadamard = [Blocks - 1]int{1, 0, 1, 0, 0, 0, 1, 1, 1, 0, 1}

// newSide leaves out of the latencies the requests that were under way at the cut, if there is one.
func newSide(runs []*analysis.Run, cut time.Time) *side {
	last := latest(runs)
	// A request that was exported only for being slow would bias every figure.
	all := analysis.NewGroup(slices.DeleteFunc(last, func(r *analysis.Run) bool { return r.Stats.Sampling.OnlyKept() })...)
	requests := slices.DeleteFunc(slices.Clone(all.Members), func(r *spans.Request) bool {
		return r.Weight <= 0 || analysis.IsOpen(r) || r.Arrived.Before(cut) && r.Ended.After(cut)
	})
	s := &side{all: all, requests: len(requests), earlier: len(runs) - len(last)}
	for i, r := range requests {
		block := &s.blocks[i*Blocks/len(requests)]
		block.AddRequest(r)
		block.arriving += r.Arrived.Sub(requests[max(i-1, 0)].Arrived).Seconds()
	}
	var byTime [Blocks]analysis.Stats
	for _, run := range all.Runs {
		for i, period := range run.Split(all.From, all.To, Blocks) {
			byTime[i].Merge(period)
		}
		s.holed = s.holed || slices.ContainsFunc(run.Losses, func(l spans.Loss) bool { return l.Hole() })
	}
	for i := range s.blocks {
		block := &s.blocks[i]
		block.Flow, block.seconds = byTime[i].Flow, byTime[i].Period().Seconds()
		// The gaps of a step are those of all tenants.
		if !slices.ContainsFunc(all.Runs, func(r *analysis.Run) bool { return r.Tenant != "" }) {
			block.Gap = byTime[i].Gap
		}
		s.whole.add(block)
		for row := range s.halves {
			half := 0
			if i < len(hadamard) {
				half = hadamard[(i+row)%len(hadamard)]
			}
			s.halves[row][half].add(block)
		}
	}
	return s
}

// latest leaves out the runs that were over before their model's last run, or fleet
// of runs, began. A file that is appended to holds such, and they are another experiment.
func latest(runs []*analysis.Run) []*analysis.Run {
	began := map[string]time.Time{}
	for _, fleet := range analysis.Fleets(runs) {
		if model := fleet.Runs[0].Engine.Model; fleet.Sampling.Records > 0 {
			began[model] = spans.Later(began[model], fleet.From)
		}
	}
	return slices.DeleteFunc(slices.Clone(runs), func(run *analysis.Run) bool { return run.Stats.From.Before(began[run.Engine.Model]) })
}

func (s *side) sampled() bool { return s.whole.Sampling.Sampled > 0 || s.whole.Gap.Sampled() }

// sameTraffic reports whether, in each block, the prompts and the arrivals are within 2%.
func (s *side) sameTraffic(other *side) bool {
	alike := func(a, b float64) bool { return math.Abs(a-b) <= 0.02*a }
	for i := range Blocks {
		if a, b := &s.blocks[i], &other.blocks[i]; !alike(a.PromptSize.Mean(), b.PromptSize.Mean()) || !alike(a.arriving, b.arriving) {
			return false
		}
	}
	return true
}

// fellBehind reports whether the last requests waited far longer than the first,
// and for half a block or more.
func (s *side) fellBehind() bool {
	first, last := quantile(&s.blocks[0].FirstToken, 0.5), quantile(&s.blocks[Blocks-1].FirstToken, 0.5)
	return last > 2*first && last > s.blocks[0].seconds/2
}
