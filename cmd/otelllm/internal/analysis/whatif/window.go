package whatif

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

const whatToRecord = "record every request and step (--sample 1 --sample-steps 1), " +
	"or give the address of the running process, whose recorder keeps them all"

// A window is consecutive steps, with the requests that were in them or waited for them.
type window struct {
	steps    []*analysis.Step
	requests []*spans.Request
}

// windows returns the stretches of a run that can be replayed: no step is missing, and
// the run has the records of their members.
func windows(run *analysis.Run) ([]window, error) {
	switch {
	case len(run.Steps) == 0:
		return nil, errors.New("the trace has no scheduler steps, which a proxy cannot see. In the engine, with the SDK or under otelllm run, " + whatToRecord)
	case run.Engine.MaxSequences == 0 || run.Engine.MaxStepTokens == 0:
		return nil, errors.New("the trace does not give the engine's limits on the sequences and tokens of a step; " +
			"record it again with this release (otelllm replay makes a new trace from an event recording), " +
			"from an engine that reports max_num_seqs and max_num_batched_tokens")
	case slices.ContainsFunc(run.Steps, func(s *analysis.Step) bool { return s.Weight > 1 }):
		return nil, errors.New("the trace's steps are sampled; " + whatToRecord)
	case slices.ContainsFunc(run.Requests, func(r *spans.Request) bool { return r.Weight > 1 }):
		return nil, errors.New("the trace's requests are sampled; " + whatToRecord)
	}
	all := unbroken(run.Steps)
	if len(all) > 1 && len(run.Steps) < minSteps*len(all) {
		return nil, errors.New("the trace's steps have many holes, as sampling or a full export queue leaves; " + whatToRecord)
	}
	for _, r := range run.All() {
		if len(r.Steps) == 0 {
			continue
		}
		i := sort.Search(len(all), func(i int) bool { return !all[i].steps[len(all[i].steps)-1].End().Before(r.Arrived) })
		for ; i < len(all) && all[i].steps[0].Number <= lastStepOf(r); i++ {
			all[i].requests = append(all[i].requests, r)
		}
	}
	var whole []window
	for _, w := range all {
		if w.trim() {
			whole = append(whole, w)
		}
	}
	if whole == nil {
		return nil, errors.New("the trace lacks many of the requests that its steps served, as sampling, a filter or a short window leaves; " + whatToRecord)
	}
	return whole, nil
}

func unbroken(steps []*analysis.Step) (all []window) {
	first := 0
	for i := range steps {
		if i+1 == len(steps) || steps[i+1].Number != steps[i].Number+1 {
			all, first = append(all, window{steps: steps[first : i+1]}), i+1
		}
	}
	return all
}

// trim drops the steps at each end of which more than one member in 20 has no record, as
// where a window was cut from a longer run. It reports whether the rest have nine in ten.
func (w *window) trim() bool {
	known := w.sumOverMembers(func(*spans.Request) int { return 1 })
	whole := func(i int) bool { return known[i] > 0 && 20*known[i] >= 19*int(w.steps[i].BatchSize) }
	first, end := 0, len(w.steps)
	for first < end && !whole(first) {
		first++
	}
	for first < end && !whole(end-1) {
		end--
	}
	members, missing := 0, 0
	for i := first; i < end; i++ {
		members += int(w.steps[i].BatchSize)
		missing += max(int(w.steps[i].BatchSize)-known[i], 0)
	}
	w.steps = w.steps[first:end]
	return members > 0 && 10*missing <= members
}

// sumOverMembers adds up, for each step, an amount of each
// request that was in it.
func (w *window) sumOverMembers(amount func(*spans.Request) int) []int {
	steps := w.steps
	sums := make([]int, len(steps)+1)
	place := func(number int64) int64 { return min(max(number-steps[0].Number, 0), int64(len(steps))) }
	for _, r := range w.requests {
		for _, stretch := range r.Steps {
			sums[place(stretch.First)] += amount(r)
			sums[place(stretch.Last+1)] -= amount(r)
		}
	}
	for i := range steps {
		sums[i+1] += sums[i]
	}
	return sums[:len(steps)]
}

// sharedPart returns how much of the prefix cache's hits lay in blocks that other
// running requests held too. No record says so, but the KV cache was emptier by that much.
func sharedPart(engine *spans.Engine, w window) float64 {
	cached := w.sumOverMembers(func(r *spans.Request) int { return r.CachedTokens.Value })
	var saved, hits float64
	for i, s := range w.steps {
		// Only when every running request decodes is the step's context all that the
		// cache holds. On average, each one's last block is half empty.
		if s.KVUsage.Known && s.PrefillTokens == 0 && s.BatchSize == s.Running {
			held := float64(s.Context) + float64(s.BatchSize)*float64(engine.BlockSize)/2
			saved += held - s.KVUsage.Value*float64(engine.KVBlocks)*float64(engine.BlockSize)
			hits += float64(cached[i])
		}
	}
	return min(max(saved/cmp.Or(hits, 1), 0), 1)
}
