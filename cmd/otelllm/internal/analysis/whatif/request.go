package whatif

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/spans"
)

// A request is a recorded one, as a replay needs it. Its times are seconds from an origin.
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
	// leaf is its place in the tree of prompts, and explained is true if earlier requests
	// of the replay can account for its cache hit.
	leaf      *batching.Node
	explained bool
}

func (r *request) ready(load float64) float64 { return r.arrived/load + r.delay }

// requestOf returns the work that a request caused. One that was cut short is taken to have
// asked for no more than it got.
func requestOf(record *spans.Request) *request {
	r := &request{record: record, counted: record.Outputs > 0 && record.PriorTokens == 0}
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
	return r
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

func queuedAt(r *spans.Request) time.Time { return spans.Later(r.Arrived, r.Queued) }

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

// sequences returns requests as they are before a replay. sharing, from -1 to 1, says how
// much more of the cache's hits are shared than was recorded.
func (p *Predictor) sequences(requests []*request, sharing float64) []batching.Sequence {
	sequences := make([]batching.Sequence, len(requests))
	for i, r := range requests {
		s := &sequences[i]
		s.Request = r.Request
		if p.ReplaysCache {
			s.Leaf = r.leaf
		}
		if p.ReplaysCache && r.explained {
			s.Cached = 0
		}
		shared := r.shared + sharing*min(r.shared, 1-r.shared)
		s.Shared = min(int(shared*float64(r.record.CachedTokens.Value)), s.Cached)
	}
	return sequences
}

// replayed returns the request's record as a replay has served it. What the frontend took after
// its first and last tokens stays as it was.
func (r *request) replayed(served *batching.Sequence, load float64) spans.Request {
	rec := *r.record
	rec.FirstToken = rec.Arrived.Add(analysis.Seconds(served.FirstToken - r.arrived/load))
	rec.LastToken = rec.Arrived.Add(analysis.Seconds(served.LastToken - r.arrived/load))
	rec.Finished = rec.LastToken.Add(r.record.Finished.Sub(r.record.LastToken))
	rec.WorstGap.Duration = analysis.Seconds(served.WorstGap)
	rec.CachedTokens.Value = max(served.Found-rec.TransferredTokens, 0)
	return rec
}
