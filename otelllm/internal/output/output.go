// Package output counts a request's tokens, in and out, and finds its worst gap.
package output

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Log is what one request has taken in and put out.
type Log struct {
	prompt
	// Prior tokens were put out, and counted, before this engine had the request.
	Prior int
	// Tokens were put out on this engine, in so many Outputs. The Hidden ones among
	// them were made before the first output and never sent.
	Tokens, Outputs, Hidden int
	// Last is the moment of the last output.
	Last time.Duration
	// Evicted and Interrupted describe the gap that is under way: whether the request
	// was evicted in it, and whether reports were lost, so that its length is unknown.
	Evicted, Interrupted bool
	// Uncounted is true after an output of unknown size, and TotalGiven once the
	// total has been given all the same.
	Uncounted, TotalGiven bool
	Worst                 Gap
	// alone is nil until the request reports something outside a step.
	alone *spans.Tally
}

// A Gap is a [spans.WorstGap] that ends at a moment. Its Token is 0 if there is none.
type Gap struct {
	Length, Ended time.Duration
	Token         int
	Preempted     bool
	Step          spans.KeyStep
	cause         spans.Cause
	causeTime     time.Duration
	by, byTenant  string
}

// Blame gives the gap its cause.
func (g *Gap) Blame(cause *spans.Delay) {
	g.cause, g.causeTime, g.by, g.byTenant = cause.Cause, cause.Time, cause.By, cause.ByTenant
}

// Blank reports whether nothing has been put out or counted.
func (l *Log) Blank() bool { return !l.sizeCounted && l.Tokens+l.Prior == 0 }

// Gap returns the time from the last output to one at the given moment, if that
// is a gap that can be measured.
func (l *Log) Gap(at time.Duration) (time.Duration, bool) {
	return at - l.Last, l.Outputs > 0 && !l.Interrupted
}

// IsWorst reports whether a gap is longer than any so far.
func (l *Log) IsWorst(gap time.Duration) bool { return l.Worst.Token == 0 || gap > l.Worst.Length }

// SetWorst records the gap before the next output. So many outputs and tokens before that
// one are yet to be added. An output of unknown size is taken as one token.
func (l *Log) SetWorst(gap *Gap, outputs, tokens int) {
	l.Worst = *gap
	l.Worst.Token, l.Worst.Preempted = l.Prior+max(l.Tokens+tokens, l.Outputs+outputs)+1, l.Evicted
}

// Add records a number of outputs, their tokens in all, and the moment of the last.
func (l *Log) Add(outputs, tokens int, at time.Duration) {
	l.Outputs += outputs
	l.Tokens += tokens
	l.Last, l.Evicted, l.Interrupted = at, false, false
}

// Fill writes the log into a record, but for the end of the worst gap. provisional says that
// only middleware has reported on the request, so that having seen no token does not mean none.
func (l *Log) Fill(rec *spans.Request, provisional bool) {
	rec.PromptTokens, rec.CachedTokens, rec.TransferredTokens = l.size, l.cached, l.transferred
	rec.PriorTokens, rec.HiddenTokens, rec.Outputs = l.Prior, l.Hidden, l.Outputs
	rec.OutputTokens, rec.Tally = spans.Optional[int]{}, spans.Tally{}
	if l.TotalGiven || !l.Uncounted && !provisional {
		rec.OutputTokens = spans.Known(l.Tokens)
	}
	if l.alone != nil {
		rec.Tally = *l.alone
	}
	w, gap := &rec.WorstGap, &l.Worst
	w.Duration, w.Token, w.Preempted, w.Step = gap.Length, gap.Token, gap.Preempted, gap.Step
	w.Cause, w.CauseTime, w.By, w.ByTenant = gap.cause, gap.causeTime, gap.by, gap.byTenant
}
