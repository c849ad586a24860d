package otelllm

import (
	"cmp"
	"slices"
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
	defer r.engine.unlock()
	rec := &r.rec
	setText(&r.self.ID, facts.ID)
	setText(&r.self.Tenant, facts.Tenant)
	setText(&rec.Session, facts.Session)
	setText(&rec.FinishReason, facts.FinishReason)
	setText(&rec.ResponseID, facts.ResponseID)
	setText(&rec.ResponseModel, facts.ResponseModel)
	setText(&rec.Server, facts.Server)
	r.setFingerprint(facts.Fingerprint)
	rec.Estimated = rec.Estimated || facts.Estimated
	rec.Corrupted = rec.Corrupted || facts.Corrupted
	r.estimate.ModelLoad = max(r.estimate.ModelLoad, facts.ModelLoad)
	r.firstTokenSent = cmp.Or(facts.FirstTokenSent, r.firstTokenSent)

	var t spans.Tally
	r.updateTokens(&facts, &t)
	hasTimes := !cmp.Or(facts.Queued, facts.Scheduled, facts.FirstToken, facts.LastToken).IsZero()
	if hasTimes && r.admittedBy == 0 && rec.Preemptions == 0 {
		r.retime(&facts)
	}
	if !rec.FirstToken.IsZero() || rec.OutputTokens.Value > 0 {
		r.countPrompt(&t)
	}
	r.tallyAlone(&t)
	r.showProgress()
}

func (r *Request) updateTokens(facts *Facts, t *spans.Tally) {
	e, rec := r.engine, &r.rec
	r.setPrompt(facts.PromptTokens)
	if n, known := facts.CachedTokens.Get(); known && e.count(n) == n {
		r.setCached(n)
	}
	if n, known := facts.OutputTokens.Get(); known && e.count(n) == n {
		t.OutputTokens += max(n-rec.OutputTokens.Value, 0)
		rec.OutputTokens = spans.Known(max(n, rec.OutputTokens.Value))
	}
	rec.HiddenTokens = cmp.Or(e.count(facts.HiddenTokens), rec.HiddenTokens)
	missed := e.count(facts.MissedTokens)
	if missed == 0 {
		return
	}
	r.countPrompt(t)
	t.OutputTokens += missed
	r.work = spans.PartDecode
	if rec.FirstToken.IsZero() {
		// The first token was among them, so this engine has no time for it.
		rec.PriorTokens += missed
	} else {
		rec.OutputTokens.Value += missed
		r.interrupted = true
	}
}

// retime sets the request's first four milestones, where they are given and in
// their order, and books its time again.
func (r *Request) retime(given *Facts) {
	rec := &r.rec
	firstToken, hadFirstToken := r.moment(rec.FirstToken).Get()
	if hadFirstToken {
		given.FirstToken = time.Time{}
	}
	if rec.Outputs > 0 || !hadFirstToken && given.FirstToken.IsZero() {
		given.LastToken = time.Time{}
	}

	r.budget = budget{reached: r.arrived}
	// pass books the time up to a milestone, if that is known, and names the part that follows.
	pass := func(milestone *time.Time, on time.Time, next spans.Part) {
		at, known := r.moment(cmp.Or(on, *milestone)).Get()
		if !known {
			return
		}
		if hadFirstToken && next != spans.PartDecode {
			at = min(at, firstToken)
		}
		r.budget.enter(next, at)
		*milestone = r.time(r.budget.reached)
	}
	pass(&rec.Queued, given.Queued, spans.PartQueue)
	pass(&rec.Scheduled, given.Scheduled, spans.PartPrefill)
	if hadFirstToken || !given.FirstToken.IsZero() {
		r.budget.idle = spans.PartPrefill
	}
	pass(&rec.FirstToken, given.FirstToken, spans.PartDecode)
	pass(&rec.LastToken, given.LastToken, spans.PartDecode)

	r.ranAlone, r.estimate.QueueUnseen = true, rec.Queued.IsZero() && !rec.Scheduled.IsZero()
	if !given.FirstToken.IsZero() {
		r.work = spans.PartDecode
		r.noteFirstToken()
	}
}

const maxAliases = 8

// Alias gives another id by which the request can be found, such as the one in its
// reply or in an X-Request-Id header. A request holds 8; more are counted as
// dropped. It may be called until the request ends.
func (r *Request) Alias(id string) {
	if r.lockBefore(ended) {
		defer r.engine.unlock()
		r.alias(bounded.Text(id))
	}
}

func (r *Request) alias(id string) {
	switch {
	case id == "" || id == r.self.ID || slices.Contains(r.rec.Aliases, id):
	case len(r.rec.Aliases) == maxAliases:
		r.engine.drop(dropAliases)
	default:
		r.rec.Aliases = append(r.rec.Aliases, id)
	}
}
