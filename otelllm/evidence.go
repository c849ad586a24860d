package otelllm

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/spans"
)

// Evidence is an interval in which the engine knows that it did something else than
// serve its batch. It gives the stall or slowdown of that time its reason.
type Evidence struct {
	Start, End time.Time
	// Reason is a label value: one of package spans', or the engine's own. It may be
	// empty if Where is given.
	Reason spans.Reason
	// Request is the one for which the engine did so, if any. It gets the blame.
	Request *Request
	// Where is the functions and files of the engine's stack, innermost first. It must
	// hold no values, which may quote a prompt.
	Where string
}

// Evidence records what the engine did during a step or between two, from any goroutine.
// Give it before that step ends: later, it can only name an excess that was found
// without it. During a hang, give it as the hang goes on.
//
// An engine on the real clock needs no call for Go's collector or its cgroup's CPU quota.
func (e *Engine) Evidence(evidence Evidence) {
	if !e.lock() {
		return
	}
	defer e.unlock()
	r := evidence.Request
	switch {
	case evidence.Start.IsZero() || evidence.End.Before(evidence.Start):
		e.misuse(misuseOutOfRange)
		return
	case r != nil && r.engine != e:
		e.misuse(misuseOtherEngine)
		r = nil
	}
	known := cause.Evidence{
		From: e.moment(evidence.Start), To: e.moment(evidence.End),
		Reason: spans.Reason(bounded.Text(string(evidence.Reason))), Where: bounded.Text(evidence.Where),
	}
	if known.Reason == "" {
		known.Reason = cause.ReasonStack
	}
	if r != nil {
		known.By, known.Account = r.self, &r.causes
	}
	e.ledger.AddEvidence(known)
}
