package whatif

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

const whatToRecord = "record every request and step (--sample 1 --sample-steps 1), " +
	"or give the address of the running process, whose recorder keeps them all"

// A part is consecutive steps of one engine, with the requests that were in them or waited for them.
type part struct {
	replica int
	// origin is the same for all parts.
	origin  time.Time
	steps   []*analysis.Step
	records []*spans.Request
	// requests are in the order in which the scheduler got them.
	requests []*request
}

func (p *part) seconds(t time.Time) float64 { return t.Sub(p.origin).Seconds() }

// partsOf returns the stretches of a run that can be replayed: no step is missing, and
// the run has the records of their members.
func partsOf(run *analysis.Run) (parts []*part, holes int, err error) {
	for i, step := range run.Steps {
		if i == 0 || step.Number != run.Steps[i-1].Number+1 {
			parts = append(parts, new(part))
		}
		parts[len(parts)-1].steps = append(parts[len(parts)-1].steps, step)
	}
	holes = len(parts) - 1
	switch {
	case len(run.Steps) == 0:
		return nil, 0, errors.New("the trace has no scheduler steps, which a proxy cannot see. In the engine, with the SDK or under otelllm run, " + whatToRecord)
	case run.Engine.MaxSequences == 0 || run.Engine.MaxStepTokens == 0:
		return nil, 0, errors.New("the trace does not give the engine's limits on the sequences and tokens of a step; " +
			"record it again with this release (otelllm replay makes a new trace from an event recording), " +
			"from an engine that reports max_num_seqs and max_num_batched_tokens")
	case slices.ContainsFunc(run.Steps, func(s *analysis.Step) bool { return s.Weight > 1 }):
		return nil, 0, errors.New("the trace's steps are sampled; " + whatToRecord)
	case slices.ContainsFunc(run.Requests, func(r *spans.Request) bool { return r.Weight > 1 }):
		return nil, 0, errors.New("the trace's requests are sampled; " + whatToRecord)
	case holes > 0 && len(run.Steps) < minSteps*len(parts):
		return nil, 0, errors.New("the trace's steps have many holes, as sampling or a full export queue leaves; " + whatToRecord)
	}
	for _, r := range run.All() {
		i := sort.Search(len(parts), func(i int) bool { return !parts[i].last().End().Before(r.Arrived) })
		for ; len(r.Steps) > 0 && i < len(parts) && parts[i].steps[0].Number <= lastStepOf(r); i++ {
			parts[i].records = append(parts[i].records, r)
		}
	}
	parts = slices.DeleteFunc(parts, func(p *part) bool { return !p.trim() })
	if len(parts) == 0 {
		return nil, 0, errors.New("the trace lacks many of the requests that its steps served, as sampling, a filter or a short window leaves; " + whatToRecord)
	}
	return parts, holes, nil
}

func (p *part) last() *analysis.Step { return p.steps[len(p.steps)-1] }

// trim drops the steps at each end of which more than one member in 20 has no record, as
// where a window was cut from a longer run. It reports whether the rest have nine in ten.
func (p *part) trim() bool {
	known := p.sumOverMembers(func(*spans.Request) int { return 1 })
	whole := func(i int) bool { return known[i] > 0 && 20*known[i] >= 19*int(p.steps[i].BatchSize) }
	first, end := 0, len(p.steps)
	for first < end && !whole(first) {
		first++
	}
	for first < end && !whole(end-1) {
		end--
	}
	members, missing := 0, 0
	for i := first; i < end; i++ {
		members += int(p.steps[i].BatchSize)
		missing += max(int(p.steps[i].BatchSize)-known[i], 0)
	}
	p.steps = p.steps[first:end]
	return members > 0 && 10*missing <= members
}

// prepare makes the requests, and then drops the steps that computed nothing.
func (p *part) prepare(engine *spans.Engine) {
	usual, shared, first := usualDelay(p.records, p.steps), p.sharedHits(engine), p.steps[0]
	slices.SortStableFunc(p.records, func(a, b *spans.Request) int { return queuedAt(a).Compare(queuedAt(b)) })
	var ready time.Time
	for _, record := range p.records {
		if record.Arrived.After(p.last().End()) || lastStepOf(record) < first.Number {
			continue
		}
		r := requestOf(record)
		r.shared, r.counted = shared, r.counted && !analysis.IsOpen(record) && lastStepOf(record) <= p.last().Number
		// One that only waited for the first step is as whole as any later one.
		waited := first.Start.Sub(queuedAt(record))
		if waited <= 0 || record.Steps[0].First >= first.Number && (first.Number == 1 || waited < first.Duration) {
			least, most := readyBetween(record, p.steps)
			// Even if it arrived first, it stays behind one that was queued before it.
			ready = record.Arrived.Add(min(max(usual, least, ready.Add(time.Nanosecond).Sub(record.Arrived)), most))
			r.arrived, r.delay = p.seconds(record.Arrived), (ready.Sub(record.Arrived) + namedWaits(record)).Seconds()
		} else {
			r.resumeAt(first.Number, p.seconds(first.Start))
		}
		p.requests = append(p.requests, r)
	}
	slices.SortStableFunc(p.requests, func(a, b *request) int { return cmp.Compare(a.ready(1), b.ready(1)) })
	p.steps = slices.DeleteFunc(p.steps, func(s *analysis.Step) bool { return s.DecodeTokens+s.PrefillTokens <= 0 })
}

// sumOverMembers adds up, for each step, an amount of each request that was in it.
func (p *part) sumOverMembers(amount func(*spans.Request) int) []int {
	steps, sums := p.steps, make([]int, len(p.steps)+1)
	place := func(number int64) int64 { return min(max(number-steps[0].Number, 0), int64(len(steps))) }
	for _, r := range p.records {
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

// sharedHits returns how much of the prefix cache's hits lay in blocks that other
// running requests held too. No record says so, but the KV cache was emptier by that much.
func (p *part) sharedHits(engine *spans.Engine) float64 {
	cached := p.sumOverMembers(func(r *spans.Request) int { return r.CachedTokens.Value })
	var saved, hits float64
	for i, s := range p.steps {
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
