package otelllm

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// This file counts a request's tokens, in and out, and finds its worst gap.

func (r *Request) setPrompt(tokens int) {
	if r.engine.count(tokens) > 0 && !r.promptCounted {
		r.rec.PromptTokens = spans.Known(tokens)
	}
}

func (r *Request) setCached(tokens int) {
	if !r.sourcesCounted {
		r.rec.CachedTokens = spans.Known(tokens)
	}
}

// reused returns how much of the prompt needs no computing.
func (r *Request) reused() int { return r.rec.CachedTokens.Value + r.rec.TransferredTokens }

// countPrompt adds to t what is known of the prompt and not yet counted. It is
// due from the first output on.
func (r *Request) countPrompt(t *spans.Tally) {
	rec := &r.rec
	size, known := rec.PromptTokens.Get()
	if !known || rec.PriorTokens > 0 {
		return
	}
	if !r.promptCounted {
		r.promptCounted = true
		t.PromptTokens += size
	}
	if rec.CachedTokens.Known && !r.sourcesCounted {
		r.sourcesCounted = true
		cached := min(rec.CachedTokens.Value, size)
		transferred := min(rec.TransferredTokens, size-cached)
		t.CachedTokens += cached
		t.TransferredTokens += transferred
		t.ComputedTokens += size - cached - transferred
	}
	// A first step that is still open may yet report its own lookups.
	if r.admittedBy == 0 || len(rec.Steps) > 0 {
		r.countLookup(rec.CachedTokens, t)
	}
}

// countLookup counts the request's lookup in the prefix cache, if its result is known.
func (r *Request) countLookup(cached spans.Optional[int], t *spans.Tally) {
	if size, known := r.rec.PromptTokens.Get(); known && cached.Known && !r.lookupCounted && r.rec.PriorTokens == 0 {
		r.lookupCounted = true
		t.PrefixCache.Queries += size
		t.PrefixCache.Hits += min(cached.Value, size)
	}
}

// tallyAlone counts what no step will report, in the record and for the watchers.
func (r *Request) tallyAlone(t *spans.Tally) {
	for _, sum := range [...]*spans.Tally{&r.rec.Tally, &r.engine.progress.Tally} {
		sum.PromptTokens += t.PromptTokens
		sum.ComputedTokens += t.ComputedTokens
		sum.CachedTokens += t.CachedTokens
		sum.TransferredTokens += t.TransferredTokens
		sum.OutputTokens += t.OutputTokens
		sum.PrefixCache.Queries += t.PrefixCache.Queries
		sum.PrefixCache.Hits += t.PrefixCache.Hits
	}
}

// tallyGapAlone is the same for a gap. The record has sorted groups of those that round up to
// the same two significant digits: at most 90 for each power of ten, however long it runs.
func (r *Request) tallyGapAlone(gap time.Duration) {
	unit := time.Duration(1)
	for (gap-1)/100 >= unit {
		unit *= 10
	}
	high, groups := (gap+unit-1)/unit*unit, r.rec.Tally.Gaps
	i, _ := slices.BinarySearchFunc(groups, high-unit+1, func(g spans.Gaps, low time.Duration) int {
		return cmp.Compare(g.Total, low*time.Duration(g.Count))
	})
	if i == len(groups) || groups[i].Total > high*time.Duration(groups[i].Count) {
		groups = slices.Insert(groups, i, spans.Gaps{})
	}
	groups[i].Count++
	groups[i].Total += gap
	r.rec.Tally.Gaps = groups

	e := r.engine
	e.progress.Tally.Gaps = append(e.progress.Tally.Gaps, spans.Gaps{Count: 1, Total: gap})
	e.tellProgressIfLong()
}

// firstOutput is due before the first output is added.
func (r *Request) firstOutput(at moment, t *spans.Tally) {
	if r.rec.FirstToken.IsZero() {
		r.rec.FirstToken = r.time(at)
		r.noteFirstToken()
	}
	r.markComputed(at)
	r.countPrompt(t)
}

// noteFirstToken is due once the time of the first token is in the record.
func (r *Request) noteFirstToken() {
	e := r.engine
	if !r.firstTokenSent.IsZero() {
		r.rec.Handover = max(r.firstTokenSent.Sub(r.rec.FirstToken), 0)
	}
	if took, known := r.rec.TimeToFirstToken(); known {
		e.progress.FirstTokens = append(e.progress.FirstTokens, took)
		e.tellProgressIfLong()
	}
	r.showProgress()
}

// addOutputs records a number of outputs, their tokens in all, and the moment of the last.
func (r *Request) addOutputs(outputs, tokens int, at moment) {
	r.rec.Outputs += outputs
	r.rec.OutputTokens.Value += tokens
	r.rec.LastToken = r.time(at)
	r.work, r.lastOutput, r.evicted, r.interrupted = spans.PartDecode, at, false, false
}

// gap returns the time from the last output to one at the given moment, if that can be measured.
func (r *Request) gap(at moment) (time.Duration, bool) {
	return at - r.lastOutput, r.rec.Outputs > 0 && !r.interrupted
}

func (r *Request) isWorst(gap time.Duration) bool {
	return r.rec.WorstGap.Token == 0 || gap > r.rec.WorstGap.Duration
}

// A gap is the time between two outputs, with the step that ended it, if any, and its cause.
type gap struct {
	length time.Duration
	ended  moment
	step   spans.KeyStep
	cause  spans.Delay
}

// setWorst records the gap before the next output. So many outputs of one token before
// that one are yet to be added. An output of unknown size is taken as one token.
func (r *Request) setWorst(g *gap, outputs int) {
	rec, worst := &r.rec, &r.rec.WorstGap
	worst.Duration, worst.Ended, worst.Step, worst.Preempted = g.length, r.time(g.ended), g.step, r.evicted
	worst.Token = rec.PriorTokens + max(rec.OutputTokens.Value, rec.Outputs) + outputs + 1
	blame(worst, g.cause)
}

func blame(worst *spans.WorstGap, cause spans.Delay) {
	worst.Cause, worst.CauseTime, worst.By, worst.ByTenant = cause.Cause, cause.Time, cause.By, cause.ByTenant
}
