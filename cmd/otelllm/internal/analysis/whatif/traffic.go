package whatif

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/steptime"
	"github.com/otelllm/otelllm-go/spans"
)

// A recording is a run as a replay needs it. Its times are seconds from the start
// of its first step.
type recording struct {
	engine *spans.Engine
	origin time.Time
	// steps leave out those that computed nothing.
	steps []*analysis.Step
	// requests are in the order in which the scheduler got them.
	requests []request
	// shared is the part of the prefix cache's hits that took no more blocks.
	shared float64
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
}

func (r *request) ready(load float64) float64 { return r.arrived/load + r.delay }

func newRecording(run *analysis.Run, window []*analysis.Step) *recording {
	rec := &recording{engine: run.Engine, origin: window[0].Start, shared: sharedPart(run, window)}
	rec.steps = slices.DeleteFunc(slices.Clone(window), func(s *analysis.Step) bool { return workOf(s).Tokens() <= 0 })
	usual := usualDelay(run.Requests, window)
	first, last := window[0], window[len(window)-1]
	for _, record := range run.All() {
		r, ok := requestOf(record)
		if !ok || record.Arrived.After(last.End()) || lastStepOf(record) < first.Number {
			continue
		}
		r.counted = r.counted && !analysis.IsOpen(record) && lastStepOf(record) <= last.Number
		if queued := queuedAt(record); queued.Before(first.Start) && !startsRun(first, record) {
			r.resumeAt(first.Number)
		} else {
			least, most := readyBetween(record, window)
			r.arrived, r.delay = rec.seconds(record.Arrived), (min(max(usual, least), most) + namedWaits(record)).Seconds()
		}
		rec.requests = append(rec.requests, r)
	}
	slices.SortStableFunc(rec.requests, func(a, b request) int {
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
func (r *request) resumeAt(step int64) {
	r.counted = false
	// Being ready just before time 0 puts it ahead of every request that came later.
	r.delay = -1e-9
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

func queuedAt(r *spans.Request) time.Time { return later(r.Arrived, r.Queued) }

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

func workOf(s *analysis.Step) steptime.Work {
	return steptime.Work{Decode: int(s.DecodeTokens), Prefill: int(s.PrefillTokens), Context: s.Context, Attention: s.PrefillAttention}
}

// samples returns the time that each step added to the engine's, which leaves out
// its overlap with the one before.
func (rec *recording) samples() []steptime.Sample {
	samples := make([]steptime.Sample, 0, len(rec.steps))
	// busyUntil is the latest last token of the requests that have come so far. A pause
	// before then is one with work at hand.
	var busyUntil time.Time
	previousEnd, next := rec.origin, 0
	for _, s := range rec.steps {
		for ; next < len(rec.requests) && rec.requests[next].ready(1) <= rec.seconds(previousEnd); next++ {
			busyUntil = later(busyUntil, rec.requests[next].record.LastToken)
		}
		start := later(s.Start, previousEnd)
		sample := steptime.Sample{Work: workOf(s), Start: rec.seconds(start), Seconds: s.End().Sub(start).Seconds()}
		if busyUntil.After(start) {
			sample.Pause = start.Sub(previousEnd).Seconds()
		}
		if sample.Seconds > 0 {
			samples, previousEnd = append(samples, sample), s.End()
		}
	}
	return samples
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// sequences returns the requests as they are before a replay.
func (rec *recording) sequences(shared float64) []batching.Sequence {
	sequences := make([]batching.Sequence, len(rec.requests))
	for i := range rec.requests {
		r := rec.requests[i]
		r.Shared = min(int(shared*float64(r.record.CachedTokens.Value)), r.Cached)
		sequences[i] = batching.NewSequence(r.Request)
	}
	return sequences
}
