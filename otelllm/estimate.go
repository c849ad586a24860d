package otelllm

import (
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/spans"
)

// This file tells the causes what no step does: the time since the last one, and all
// that is known of a request that is in none.

func (r *Request) present(now moment) cause.Present {
	p := cause.Present{Now: now, WorkSince: r.engine.roster.workSince}
	if r.engine.roster.work == 0 {
		p.WorkSince = now // an engine without work does not hang
	}
	if r.admittedBy > 0 && r.state == running {
		p.Admitted = spans.Known(r.changed)
	}
	return p
}

// needsEstimate reports whether steps say nothing of the request's time.
func (r *Request) needsEstimate() bool {
	return r.admittedBy == 0 && (r.ranAlone || r.provisional || !r.engine.ledger.Stepped())
}

// closeCauses books the request's causes up to its outcome, as its budget has been.
func (r *Request) closeCauses(at moment, delivered bool) {
	r.causes.Close(r.present(at), delivered)
	if !r.needsEstimate() {
		return
	}
	gap, delay := r.estimate.Apply(&r.causes, &r.rec, &r.budget.Spent, r.provisional)
	if gap == r.rec.WorstGap.Duration && gap > 0 {
		blame(&r.rec.WorstGap, delay)
	}
}

// enterServer lets a request that is in no step see its neighbours, and be seen.
func (r *Request) enterServer() {
	if r.admittedBy == 0 {
		r.estimate.Enter(r.ctx.Context, &r.engine.server, r.rec.Arrived, r.arrived)
	}
}

// showProgress keeps what those neighbours see up to date.
func (r *Request) showProgress() {
	if r.done() {
		r.estimate.Leave(r.changed, r.rec.Served())
	} else {
		r.estimate.Show(&r.rec, &r.self, r.reused(), public[r.state] == spans.StateRunning)
	}
}
