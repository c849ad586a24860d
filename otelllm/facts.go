package otelllm

import (
	"cmp"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/spans"
)

// Facts are what becomes known of a request after it has started. A zero field
// says nothing.
type Facts struct {
	// ID replaces the request's id.
	ID string
	// PromptTokens is ignored once the prompt has been counted.
	PromptTokens int
	// CachedTokens is the part of the prompt that was found in the prefix cache.
	CachedTokens spans.Optional[int]
	// OutputTokens is the total so far. Only what it adds is counted.
	OutputTokens spans.Optional[int]
	// MissedTokens were put out while reports were being lost. They are counted,
	// and the next output gives no sample of a latency.
	MissedTokens int
	// These are for a server that gives its timings after the fact, and are
	// ignored for a request that was in a step or was preempted. The times of
	// outputs that were already reported stand.
	Queued, Scheduled, FirstToken, LastToken time.Time
	// Estimated marks the request as having times or counts that were inferred.
	Estimated bool
	// Corrupted marks a request whose logits held a NaN.
	Corrupted bool
}

// Update adds to what is known of the request. It must come before the outcome.
func (r *Request) Update(facts Facts) {
	if !r.lock() {
		return
	}
	e, rec := r.engine, &r.rec
	defer e.unlock()
	rec.ID = cmp.Or(bounded.Text(facts.ID), rec.ID)
	rec.Estimated = rec.Estimated || facts.Estimated
	rec.Corrupted = rec.Corrupted || facts.Corrupted
	if e.count(facts.PromptTokens) > 0 && !r.counted.prompt {
		rec.PromptTokens = spans.Known(facts.PromptTokens)
	}
	if n, known := facts.CachedTokens.Get(); known && e.count(n) == n && !r.counted.sources {
		rec.CachedTokens = facts.CachedTokens
	}

	t := e.emptyTally()
	if n, known := facts.OutputTokens.Get(); known && e.count(n) == n {
		r.counted.givenTokens = true
		t.OutputTokens = max(n-r.tokens, 0)
		r.tokens += t.OutputTokens
	}
	if e.count(facts.MissedTokens) > 0 {
		r.miss(facts.MissedTokens, t)
	}
	marks := [...]time.Time{facts.Queued, facts.Scheduled, facts.FirstToken, facts.LastToken}
	if marks != [len(marks)]time.Time{} && r.firstStep == 0 && rec.Preemptions == 0 {
		r.remark(marks)
	}
	if !rec.FirstToken.IsZero() || r.tokens > 0 {
		r.countPrompt(t)
	}
	r.own(t)
}

func (r *Request) miss(tokens int, t *spans.Tally) {
	r.countPrompt(t)
	t.OutputTokens += tokens
	r.ledger.phase = spans.PartDecode
	if r.rec.FirstToken.IsZero() {
		r.rec.PriorTokens += tokens
		return
	}
	r.tokens += tokens
	r.gapUnknown = true
}

// remark sets the request's four marks, in their order, and books its time again.
func (r *Request) remark(given [4]time.Time) {
	rec := &r.rec
	marks := [4]*time.Time{&rec.Queued, &rec.Scheduled, &rec.FirstToken, &rec.LastToken}
	// The parts that the time before and after each mark goes to.
	before := [4]spans.Part{spans.PartFrontend, spans.PartFrontend, spans.PartPrefill, spans.PartDecode}
	after := [4]spans.Part{spans.PartQueue, spans.PartPrefill, spans.PartDecode, spans.PartDecode}

	firstToken := rec.FirstToken
	if !firstToken.IsZero() {
		given[2] = firstToken
	} else if given[2].IsZero() {
		given[3] = time.Time{}
	}
	if r.outputs > 0 {
		given[3] = r.wall(r.lastOutput)
	}
	if !given[0].IsZero() || !rec.Queued.IsZero() {
		before[1] = spans.PartQueue
	}

	r.ledger.restart(r.arrived)
	for i, mark := range marks {
		t := cmp.Or(given[i], *mark)
		if t.IsZero() {
			continue
		}
		if i < 2 && !firstToken.IsZero() && t.After(firstToken) {
			t = firstToken
		}
		r.ledger.spend(before[i], r.arrived+t.Sub(rec.Arrived))
		r.ledger.idle = after[i]
		*mark = r.wall(r.ledger.mark)
	}
	if firstToken.IsZero() && !rec.FirstToken.IsZero() {
		r.ledger.phase = spans.PartDecode
		r.tell(spans.FirstOutput)
	}
}
