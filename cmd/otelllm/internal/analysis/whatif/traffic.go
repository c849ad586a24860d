package whatif

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// traffic is all that can be replayed of some engines' runs.
type traffic []*recording

func (t traffic) requests(yield func(*request) bool) {
	for _, part := range t {
		for _, r := range part.requests {
			if !yield(r) {
				return
			}
		}
	}
}

func (t traffic) steps(yield func(*analysis.Step) bool) {
	for _, part := range t {
		for _, s := range part.steps {
			if !yield(s) {
				return
			}
		}
	}
}

// A recording is an unbroken part of one engine's run, as a replay needs it. Its times
// are seconds from an origin that all parts share.
type recording struct {
	replica int
	origin  time.Time
	// steps leave out those that computed nothing.
	steps []*analysis.Step
	// requests are in the order in which the scheduler got them.
	requests []*request
}

type request struct {
	batching.Request
	record *spans.Request
	// The request came at arrived, and took delay to reach the scheduler. More load
	// brings it sooner, but does not shorten the delay.
	arrived, delay float64
	// counted is false for a request that only competes with the others, because it
	// began before the first step, went on after the last, or left before its first token.
	counted bool
	// shared is the part of its engine's cache hits that took no more blocks.
	shared float64
}

func (r *request) ready(load float64) float64 { return r.arrived/load + r.delay }

func newRecording(engine *spans.Engine, w window, origin time.Time) *recording {
	window, rec := w.steps, &recording{origin: origin}
	rec.steps = slices.DeleteFunc(slices.Clone(window), func(s *analysis.Step) bool { return s.DecodeTokens+s.PrefillTokens <= 0 })
	usual, shared := usualDelay(w.requests, window), sharedPart(engine, w)
	first, last := window[0], window[len(window)-1]
	for _, record := range w.requests {
		r, ok := requestOf(record)
		if !ok || record.Arrived.After(last.End()) || lastStepOf(record) < first.Number {
			continue
		}
		r.counted = r.counted && !analysis.IsOpen(record) && lastStepOf(record) <= last.Number
		r.shared = shared
		if queuedAt(record).Before(first.Start) && !startsRun(first, record) {
			r.resumeAt(first.Number, rec.seconds(first.Start))
		} else {
			least, most := readyBetween(record, window)
			r.arrived, r.delay = rec.seconds(record.Arrived), (min(max(usual, least), most) + namedWaits(record)).Seconds()
		}
		rec.requests = append(rec.requests, &r)
	}
	slices.SortStableFunc(rec.requests, func(a, b *request) int {
		return cmp.Or(cmp.Compare(a.ready(1), b.ready(1)), queuedAt(a.record).Compare(queuedAt(b.record)))
	})
	return rec
}

func (rec *recording) seconds(t time.Time) float64 { return t.Sub(rec.origin).Seconds() }

// startsRun reports whether a request that was queued before the first step only
// waited for that step, and so is as whole as any later one.
func startsRun(first *analysis.Step, r *spans.Request) bool {
	return r.Steps[0].First >= first.Number && (first.Number == 1 || first.Start.Sub(queuedAt(r)) < first.Duration)
}

// requestOf returns the work that a request caused, if it caused any. One that
// was cut short is taken to have asked for no more than it got.
func requestOf(record *spans.Request) (request, bool) {
	if len(record.Steps) == 0 {
		return request{}, false
	}
	r := request{record: record, counted: record.Outputs > 0 && record.PriorTokens == 0}
	r.Cached = max(record.CachedTokens.Value+record.TransferredTokens, 0)
	r.Prompt = record.PromptTokens.Value
	if record.Outputs == 0 || r.Prompt == 0 {
		r.Prompt = r.Cached + record.PrefillTokens
	}
	r.Prompt = max(r.Prompt, 1)
	r.Cached = min(r.Cached, r.Prompt-1)
	// A request has at most one output in a step.
	r.Outputs = max(min(record.Outputs, stepsBetween(record, 0, math.MaxInt64)), 1)
	r.Tokens = max(record.OutputTokens.Value-record.PriorTokens, r.Outputs)
	r.MaxTokens = record.MaxTokens.Value
	return r, true
}

// resumeAt leaves of a request what it had yet to do at the given step.
func (r *request) resumeAt(step int64, start float64) {
	// Being ready just before the start puts it ahead of every request that came later.
	r.counted, r.arrived, r.delay = false, start, -1e-9
	if r.record.FirstTokenStep.Number == 0 {
		return
	}
	outputs := min(stepsBetween(r.record, r.record.FirstTokenStep.Number, step), r.Outputs-1)
	if outputs > 0 {
		tokens := outputs * r.Tokens / r.Outputs
		r.Prompt, r.Tokens, r.MaxTokens, r.Outputs = r.Prompt+tokens, r.Tokens-tokens, r.MaxTokens-tokens, r.Outputs-outputs
		r.Cached = r.Prompt - 1
	}
}

// stepsBetween counts a request's steps from number first up to, but without, end.
func stepsBetween(r *spans.Request, first, end int64) (count int) {
	for _, stretch := range r.Steps {
		count += int(max(min(stretch.Last+1, end)-max(stretch.First, first), 0))
	}
	return count
}

func lastStepOf(r *spans.Request) int64 { return r.Steps[len(r.Steps)-1].Last }

func queuedAt(r *spans.Request) time.Time { return analysis.Later(r.Arrived, r.Queued) }

// readyBetween returns the least and the most time after its arrival at which a
// request can have reached the scheduler. An engine such as vLLM queues requests
// only between steps, so part of the time until then is a wait for the running
// step, which other settings would change.
func readyBetween(r *spans.Request, steps []*analysis.Step) (least, most time.Duration) {
	queued := queuedAt(r)
	most = queued.Sub(r.Arrived)
	next := sort.Search(len(steps), func(i int) bool { return !steps[i].Start.Before(queued) })
	if next == 0 || queued.Sub(steps[next-1].End()) > steps[next-1].Duration/4 {
		return most, most // The engine was idle.
	}
	return steps[next-1].Start.Sub(r.Arrived) + time.Nanosecond, most
}

// usualDelay returns the time from arrival to the scheduler that best agrees with
// what is known of each request, which is the median of all their bounds.
func usualDelay(requests []*spans.Request, steps []*analysis.Step) time.Duration {
	bounds := []time.Duration{0}
	for _, r := range requests {
		least, most := readyBetween(r, steps)
		bounds = append(bounds, least, most)
	}
	slices.Sort(bounds)
	return max(bounds[len(bounds)/2], 0)
}

// namedWaits is the time that a request was held back for reasons that no limit
// of the scheduler changes.
func namedWaits(r *spans.Request) (total time.Duration) {
	for _, delay := range r.Causes {
		if delay.Cause == spans.CauseGrammar || delay.Cause == spans.CauseRemoteKV {
			total += delay.ToFirstToken
		}
	}
	return total
}

// timedSteps returns one engine's steps as the step model takes them, and when the pause
// before each began.
func (t traffic) timedSteps() (steps []stepmodel.Step, starts []float64) {
	for _, rec := range t {
		// busyUntil is the latest last token of the requests that have come so far. A pause
		// before then is one with work at hand.
		var busyUntil, previousEnd time.Time
		next := 0
		for _, s := range rec.steps {
			for ; next < len(rec.requests) && rec.requests[next].ready(1) <= rec.seconds(previousEnd); next++ {
				busyUntil = analysis.Later(busyUntil, rec.requests[next].record.LastToken)
			}
			start := analysis.Later(s.Start, previousEnd)
			step := stepmodel.Step{Load: s.Load(), Took: s.End().Sub(start)}
			if busyUntil.After(start) {
				step.Pause = start.Sub(previousEnd)
			}
			if step.Took > 0 {
				steps, starts, previousEnd = append(steps, step), append(starts, rec.seconds(start.Add(-step.Pause))), s.End()
			}
		}
	}
	return steps, starts
}

// sequencesOf returns requests as they are before a replay. lean, from -1 to 1, says how
// much more of the cache's hits are shared than was recorded.
func sequencesOf(requests []*request, lean float64) []batching.Sequence {
	sequences := make([]batching.Sequence, len(requests))
	for i, r := range requests {
		work, shared := r.Request, r.shared+lean*min(r.shared, 1-r.shared)
		work.Shared = min(int(shared*float64(r.record.CachedTokens.Value)), r.Cached)
		sequences[i] = batching.NewSequence(work)
	}
	return sequences
}
