// Package output counts a request's tokens, in and out, and finds its worst gap.
package output

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Log is what one request has taken in and put out.
type Log struct {
	prompt prompt
	// prior tokens were put out, and counted, before this engine had the request.
	prior           int
	tokens, outputs int
	// hidden tokens are among the tokens, but were made before the first output and never sent.
	hidden int
	last   time.Duration
	// evicted and interrupted describe the gap that is under way: whether the request
	// was evicted in it, and whether reports were lost, so that its length is unknown.
	evicted, interrupted bool
	// uncounted is true after an output of unknown size, and totalGiven once the
	// total has been given all the same.
	uncounted, totalGiven bool
	worst                 spans.WorstGap
	// alone is nil until the request reports something outside a step.
	alone *spans.Tally
}

// SetPrior gives the tokens that were put out before this engine had the request.
func (l *Log) SetPrior(tokens int) { l.prior = tokens }

// Prior returns those tokens.
func (l *Log) Prior() int { return l.prior }

// Tokens returns the tokens put out on this engine.
func (l *Log) Tokens() int { return l.tokens }

// Outputs returns how many times the request has put out tokens.
func (l *Log) Outputs() int { return l.outputs }

// Last returns the moment of the last output.
func (l *Log) Last() time.Duration { return l.last }

// Blank reports whether nothing has been put out or counted.
func (l *Log) Blank() bool { return !l.prompt.sizeCounted && l.tokens+l.prior == 0 }

// Gap returns the time from the last output to one at the given moment, if that
// is a gap that can be measured.
func (l *Log) Gap(at time.Duration) (time.Duration, bool) {
	return at - l.last, l.outputs > 0 && !l.interrupted
}

// Worst returns the worst gap so far, or a negative time if there has been none.
func (l *Log) Worst() time.Duration {
	if l.worst.Token == 0 {
		return -1
	}
	return l.worst.Duration
}

// NextToken returns the number of the token that comes next.
func (l *Log) NextToken() int { return l.NextTokenAfter(0, 0) }

// NextTokenAfter is NextToken after outputs and tokens that are yet to be added. An
// output of unknown size is taken as one token.
func (l *Log) NextTokenAfter(outputs, tokens int) int {
	return l.prior + max(l.tokens+tokens, l.outputs+outputs) + 1
}

// SetWorst records a gap that is worse than any before it.
func (l *Log) SetWorst(gap time.Duration, token int, ended time.Time, step *spans.KeyStep, cause *spans.Delay) {
	w := &l.worst
	w.Duration, w.Token, w.Ended, w.Preempted, w.Step = gap, token, ended, l.evicted, *step
	l.Reblame(cause)
}

// Reblame gives the worst gap another cause.
func (l *Log) Reblame(cause *spans.Delay) {
	w := &l.worst
	w.Cause, w.CauseTime, w.By, w.ByTenant = cause.Cause, cause.Time, cause.By, cause.ByTenant
}

// Add records a number of outputs, their tokens in all, and the moment of the last.
func (l *Log) Add(outputs, tokens int, at time.Duration) {
	l.outputs += outputs
	l.tokens += tokens
	l.last, l.evicted, l.interrupted = at, false, false
}

// NoteUncounted says that an output was of unknown size.
func (l *Log) NoteUncounted() { l.uncounted = true }

// NoteEviction says that the request was evicted in the gap that is under way.
func (l *Log) NoteEviction() { l.evicted = true }

// Evicted reports whether it was.
func (l *Log) Evicted() bool { return l.evicted }

// SetTotal gives the tokens put out so far, and returns how many of them are news.
func (l *Log) SetTotal(tokens int) int {
	added := max(tokens-l.tokens, 0)
	l.tokens, l.totalGiven = l.tokens+added, true
	return added
}

// SetHidden gives how many of the tokens were never sent.
func (l *Log) SetHidden(tokens int) { l.hidden = tokens }

// Hidden returns those tokens.
func (l *Log) Hidden() int { return l.hidden }

// AddMissed adds tokens that were put out while reports were being lost.
func (l *Log) AddMissed(tokens int) { l.tokens, l.interrupted = l.tokens+tokens, true }

// Fill writes the log into a record. provisional says that only middleware has
// reported on the request, so that having seen no token does not mean none.
func (l *Log) Fill(rec *spans.Request, provisional bool) {
	p := &l.prompt
	rec.PromptTokens = spans.Optional[int]{Value: p.size, Known: p.sizeKnown}
	rec.CachedTokens = spans.Optional[int]{Value: p.cached, Known: p.cachedKnown}
	rec.TransferredTokens, rec.PriorTokens, rec.Outputs = p.transferred, l.prior, l.outputs
	rec.OutputTokens = (spans.Optional[int]{})
	if l.totalGiven || !l.uncounted && !provisional {
		rec.OutputTokens = spans.Known(l.tokens)
	}
	rec.HiddenTokens, rec.WorstGap = l.hidden, l.worst
	rec.Tally = (spans.Tally{})
	if l.alone != nil {
		rec.Tally = *l.alone
	}
}
