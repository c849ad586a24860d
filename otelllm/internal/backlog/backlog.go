// Package backlog describes what a request waited behind: the queue that it
// found, and the steps that ran between its arrival and its admission.
package backlog

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// maxPeaks bounds Past.peaks. In random traffic it holds about the logarithm of
// the number of prompts.
const maxPeaks = 64

// Past is what an engine remembers of its steps, in constant space.
type Past struct {
	totals totals
	// beforeLast is totals without the step that ended at lastEnd.
	beforeLast totals
	lastEnd    time.Duration
	// peaks holds each prefill that no later one has matched, oldest first. So
	// the first one after a given moment is the largest since then.
	peaks []peak
}

type totals struct {
	steps, prefillTokens int
}

type peak struct {
	end   time.Duration
	share spans.Share
}

// Add notes a step. longest is its member whose prefill has had the most tokens so far.
func (p *Past) Add(end time.Duration, prefillTokens int, longest spans.Share) {
	p.beforeLast, p.lastEnd = p.totals, end
	p.totals.steps++
	p.totals.prefillTokens += prefillTokens
	if longest.Tokens == 0 {
		return
	}
	n := min(len(p.peaks), maxPeaks-1)
	for n > 0 && p.peaks[n-1].share.Tokens <= longest.Tokens {
		n--
	}
	p.peaks = append(p.peaks[:n], peak{end: end, share: longest})
}

// A Wait is one request's backlog.
type Wait struct {
	atArrival totals
	backlog   spans.Optional[spans.Backlog]
}

// Arrive notes the request's arrival. An engine may hear of that only after the
// end of the step that was running at the time.
func (w *Wait) Arrive(p *Past, at time.Duration) {
	if w.atArrival = p.totals; at < p.lastEnd {
		w.atArrival = p.beforeLast
	}
}

// Queue notes the queue that the request has joined.
func (w *Wait) Queue(running, waiting int, kvUsage spans.Optional[float64]) {
	w.backlog = spans.Known(spans.Backlog{Running: running, Waiting: waiting, KVUsage: kvUsage})
}

// Close notes what the engine has done since the request arrived.
func (w *Wait) Close(p *Past, arrived time.Duration) {
	if !w.backlog.Known {
		return
	}
	backlog := &w.backlog.Value
	backlog.Steps = p.totals.steps - w.atArrival.steps
	backlog.PrefillTokens = p.totals.prefillTokens - w.atArrival.prefillTokens
	if i := slices.IndexFunc(p.peaks, func(p peak) bool { return p.end > arrived }); i >= 0 {
		backlog.Heaviest = p.peaks[i].share
	}
}

// Fill writes the backlog into a record.
func (w *Wait) Fill(rec *spans.Request) { rec.Backlog = w.backlog }
