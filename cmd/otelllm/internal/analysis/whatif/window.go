package whatif

import (
	"cmp"
	"errors"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

const whatToRecord = "record every request and step (--sample 1 --sample-steps 1), " +
	"or give the address of the running process, whose recorder keeps them all"

// wholeSteps returns the stretch of a run's steps that can be replayed: none is
// missing, and the run has the records of their members. A window that was cut
// from a longer run lacks some of the requests that were under way at its edges.
func wholeSteps(run *analysis.Run) ([]*analysis.Step, error) {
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
	steps := longestUnbroken(run.Steps)
	if 10*len(steps) < len(run.Steps) {
		return nil, errors.New("the trace's steps have many holes, as sampling or a full export queue leaves; " + whatToRecord)
	}

	known := sumOverMembers(run.All(), steps, func(*spans.Request) int { return 1 })
	// Trim the steps at each end of which more than one member in 20 has no record.
	whole := func(i int) bool { return known[i] > 0 && 20*known[i] >= 19*int(steps[i].BatchSize) }
	first, end := 0, len(steps)
	for first < end && !whole(first) {
		first++
	}
	for first < end && !whole(end-1) {
		end--
	}
	members, missing := 0, 0
	for i := first; i < end; i++ {
		members += int(steps[i].BatchSize)
		missing += max(int(steps[i].BatchSize)-known[i], 0)
	}
	if members == 0 || 10*missing > members {
		return nil, errors.New("the trace lacks many of the requests that its steps served, as sampling, a filter or a short window leaves; " + whatToRecord)
	}
	return steps[first:end], nil
}

func longestUnbroken(steps []*analysis.Step) (longest []*analysis.Step) {
	first := 0
	for i := range steps {
		if i > 0 && steps[i].Number != steps[i-1].Number+1 {
			first = i
		}
		if i+1-first > len(longest) {
			longest = steps[first : i+1]
		}
	}
	return longest
}

// sumOverMembers adds up, for each of the consecutive steps, an amount of each
// request that was in it.
func sumOverMembers(requests []*spans.Request, steps []*analysis.Step, amount func(*spans.Request) int) []int {
	sums := make([]int, len(steps)+1)
	place := func(number int64) int64 { return min(max(number-steps[0].Number, 0), int64(len(steps))) }
	for _, r := range requests {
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
func sharedPart(run *analysis.Run, steps []*analysis.Step) float64 {
	engine := run.Engine
	cached := sumOverMembers(run.All(), steps, func(r *spans.Request) int { return r.CachedTokens.Value })
	var saved, hits float64
	for i, s := range steps {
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
