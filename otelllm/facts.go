package otelllm

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/budget"
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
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
	// Tenant replaces the request's tenant.
	Tenant string
	// Session and Fingerprint are as in [RequestInfo]. A fingerprint is ignored after
	// another, or after the request's first step.
	Session     string
	Fingerprint Fingerprint
	// FinishReason is the server's own word for the outcome, such as "tool_calls".
	FinishReason string
	// ResponseID and ResponseModel are the id and the model that the reply gives. That
	// is by default the adapter, or else the engine's model.
	ResponseID, ResponseModel string
	// Server is the kind of server, such as [spans.ServerOllama], of a provisional request.
	Server string
	// HiddenTokens is the part of the output tokens that was made before the first
	// output and never sent. It is left out of the time per token.
	HiddenTokens int
	// ModelLoad is how long the request waited for its model, for a server that says
	// so after the fact. It is ignored for a request that was in a step.
	ModelLoad time.Duration
	// FirstTokenSent is when the frontend got the first token, for an engine that
	// reports a step only after it knows that. The time to the first token then ends
	// there. Give it in the step that made that output, which then counts as one even
	// with no token, as for an embedding. It is ignored once an output has been reported.
	FirstTokenSent time.Time
}

// Update adds to what is known of the request. It must come before the outcome.
func (r *Request) Update(facts Facts) {
	if !r.lock() {
		return
	}
	e, a := r.engine, &r.about
	defer e.unlock()
	a.ID = cmp.Or(bounded.Text(facts.ID), a.ID)
	a.Tenant = cmp.Or(bounded.Text(facts.Tenant), a.Tenant)
	r.describePrompt(facts.Session, facts.Fingerprint)
	a.estimated = a.estimated || facts.Estimated
	a.corrupted = a.corrupted || facts.Corrupted
	if cmp.Or(facts.FinishReason, facts.ResponseID, facts.ResponseModel) != "" {
		rare := a.more()
		rare.finishReason = cmp.Or(bounded.Text(facts.FinishReason), rare.finishReason)
		rare.responseID = cmp.Or(bounded.Text(facts.ResponseID), rare.responseID)
		rare.responseModel = cmp.Or(bounded.Text(facts.ResponseModel), rare.responseModel)
	}
	if facts.Server != "" {
		a.more().server = bounded.Text(facts.Server)
	}
	r.estimate.ModelLoad = max(r.estimate.ModelLoad, facts.ModelLoad)
	if !facts.FirstTokenSent.IsZero() && !r.times.Passed(timeline.FirstToken) {
		r.times.Set(timeline.FirstTokenSent, r.times.Moment(facts.FirstTokenSent))
	}

	t := e.emptyTally()
	r.updateTokens(&facts, t)
	times := [...]time.Time{facts.Queued, facts.Scheduled, facts.FirstToken, facts.LastToken}
	if times != [len(times)]time.Time{} && r.steps.Admitting == 0 && r.steps.Preemptions == 0 {
		r.retime(times)
	}
	if r.times.Passed(timeline.FirstToken) || r.outputs.Tokens > 0 {
		r.countPrompt(t)
	}
	r.tallyAlone(t)
	r.showProgress()
}

func (r *Request) updateTokens(facts *Facts, t *spans.Tally) {
	e, log := r.engine, &r.outputs
	if e.count(facts.PromptTokens) > 0 {
		log.SetPrompt(spans.Known(facts.PromptTokens))
	}
	if n, known := facts.CachedTokens.Get(); known && e.count(n) == n {
		log.SetCached(n)
	}
	if n, known := facts.OutputTokens.Get(); known && e.count(n) == n {
		t.OutputTokens += max(n-log.Tokens, 0)
		log.Tokens, log.TotalGiven = max(n, log.Tokens), true
	}
	log.Hidden = cmp.Or(e.count(facts.HiddenTokens), log.Hidden)
	missed := e.count(facts.MissedTokens)
	if missed == 0 {
		return
	}
	r.countPrompt(t)
	t.OutputTokens += missed
	r.steps.Work = spans.PartDecode
	if r.times.Passed(timeline.FirstToken) {
		log.Tokens, log.Interrupted = log.Tokens+missed, true
	} else {
		// The first token was among them, so this engine has no time for it.
		log.Prior += missed
	}
}

// retime sets the request's first four milestones, where they are given and in
// their order, and books its time again.
func (r *Request) retime(given [timeline.LastToken + 1]time.Time) {
	t := &r.times
	// The parts that the time before and after each milestone goes to.
	before := [...]spans.Part{spans.PartFrontend, spans.PartFrontend, spans.PartPrefill, spans.PartDecode}
	after := [...]spans.Part{spans.PartQueue, spans.PartPrefill, spans.PartDecode, spans.PartDecode}

	firstToken, hadFirstToken := t.At(timeline.FirstToken)
	if hadFirstToken {
		given[timeline.FirstToken] = time.Time{}
	}
	if r.outputs.Outputs > 0 || !hadFirstToken && given[timeline.FirstToken].IsZero() {
		given[timeline.LastToken] = time.Time{}
	}
	queueKnown := !given[timeline.Queued].IsZero() || t.Passed(timeline.Queued)
	if queueKnown {
		before[timeline.Scheduled] = spans.PartQueue
	}

	r.budget = budget.Book{Reached: t.Arrived, Idle: spans.PartFrontend}
	for i, on := range given {
		m := timeline.Milestone(i)
		at, known := t.At(m)
		if !on.IsZero() {
			at, known = t.Moment(on), true
		}
		if !known {
			continue
		}
		if m < timeline.FirstToken && hadFirstToken {
			at = min(at, firstToken)
		}
		r.budget.Spend(before[m], at)
		r.budget.Idle = after[m]
		t.Set(m, r.budget.Reached)
	}
	r.ranAlone, r.estimate.QueueUnseen = true, !queueKnown && t.Passed(timeline.Scheduled)
	if !hadFirstToken && t.Passed(timeline.FirstToken) {
		r.steps.Work = spans.PartDecode
		r.tell(spans.FirstOutput, nil)
	}
}

const maxAliases = 8

// Alias gives another id by which the request can be found, such as the one in its
// reply or in an X-Request-Id header. A request holds 8; more are counted as
// dropped. It may be called until the request ends.
func (r *Request) Alias(id string) {
	if r.lockBefore(lifecycle.Ended) {
		defer r.engine.unlock()
		r.alias(bounded.Text(id))
	}
}

func (r *Request) alias(id string) {
	if id == "" || id == r.about.ID {
		return
	}
	switch rare := r.about.more(); {
	case slices.Contains(rare.aliases, id):
	case len(rare.aliases) == maxAliases:
		r.engine.drop(dropAliases, 1)
	default:
		rare.aliases = append(rare.aliases, id)
	}
}
