package otelllm

import (
	"cmp"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/spans"
)

// This file completes a request's record, copies it, and packs it away after its end.

// complete writes what is settled only by the outcome, into the record or a copy of it.
func (r *Request) complete(rec *spans.Request) {
	rec.ID, rec.Tenant, rec.State, rec.Cache = r.self.ID, r.self.Tenant, public[r.state], r.found.Cache
	rec.Operation = cmp.Or(rec.Operation, "text_completion")
	if rec.FinishReason == string(rec.Outcome) {
		rec.FinishReason = ""
	}
	// That middleware has seen no token does not mean that there was none.
	if rec.OutputTokens.Known || !r.uncounted && !r.provisional && r.asParent == nil {
		rec.OutputTokens.Known = true
	} else {
		rec.OutputTokens.Value = 0
	}
	if r.provisional {
		rec.Server = cmp.Or(rec.Server, spans.ServerUnknown)
		return
	}
	rec.Server = ""
	if rec.Served() {
		rec.ResponseModel = cmp.Or(rec.ResponseModel, rec.Adapter, rec.Engine.Model)
	}
}

// present tells the causes what is known of the time since the last step.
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
	gap, delay := r.estimate.Apply(&r.causes, &r.rec, &r.budget.spent, r.provisional)
	if gap == r.rec.WorstGap.Duration && gap > 0 {
		blame(&r.rec.WorstGap, delay)
	}
}

// explain writes the budget and the causes of a request that has its outcome. The time
// from then until the given moment is the frontend's.
func (r *Request) explain(rec *spans.Request, until moment) {
	book := r.budget
	book.spend(spans.PartFrontend, until)
	rec.Budget = book.spent
	r.causes.Fill(rec, until)
}

// explainSoFar is explain for a request that has no outcome.
func (r *Request) explainSoFar(rec *spans.Request, now moment) {
	account, waitingFor := r.causes.SoFar(r.present(now))
	book := r.budget
	r.bookRest(&book, now, false)
	if r.needsEstimate() {
		r.estimate.Apply(&account, &r.rec, &book.spent, r.provisional)
		waitingFor = r.estimate.WaitingFor(r.causes.Reason(), r.state == queued, r.state == preempted)
	}
	rec.Budget, rec.WaitingFor = book.spent, waitingFor
	r.bookMiss(&account)
	account.Fill(rec, now)
}

// Stats returns a copy of the request's record as it stands, during the request
// or after it. What a step reports is there once the step has ended. Before you
// return it to a client, see [spans.Request.ForClient].
//
// For a nil request, everything in the record is unknown.
func (r *Request) Stats() *spans.Request {
	if r == nil {
		return &spans.Request{Engine: new(spans.Engine)}
	}
	rec, _ := r.copyRecord()
	return rec
}

func (r *Request) copyRecord() (rec *spans.Request, open bool) {
	r.engine.mu.Lock()
	defer r.engine.unlock()
	r.unpack()
	r.leaveStreak()
	rec, now := r.rec.Clone(), max(r.engine.now(), r.latest())
	rec.Stages = slices.DeleteFunc(rec.Stages, isOpen)
	switch r.state {
	case ended:
	case decided:
		r.explain(rec, now)
		rec.WaitingFor = spans.CauseFrontend
	case branched:
		r.complete(rec)
	default:
		r.complete(rec)
		r.explainSoFar(rec, now)
	}
	return rec, r.state != ended
}

// OpenRequests yields a copy of the record of each request that has not ended, in no
// particular order. It takes the engine's lock for one request at a time, and
// never while it yields, so it can be slow to consume and works on a hung engine.
// A request that starts or ends meanwhile may be missed.
func (e *Engine) OpenRequests() iter.Seq[*spans.Request] {
	return func(yield func(*spans.Request) bool) {
		if !e.lock() {
			return
		}
		requests := slices.Clone(e.roster.open)
		e.unlock()
		for _, r := range requests {
			if rec, open := r.copyRecord(); open && !yield(rec) {
				return
			}
		}
	}
}

var spareParts = sync.Pool{New: func() any { return new(parts) }}

// maxUnpacked is how many ended requests keep their parts while steps are open. A step that
// was started ahead still holds those that the one before it finished.
const maxUnpacked = 64

// packEnded takes back the parts of the requests that have ended. Each keeps only its
// record, packed, in case its stats are asked for.
func (e *Engine) packEnded() {
	list := &e.roster.lists[ended]
	for list.size > 0 && (list.size > maxUnpacked || e.steps.oldest() == nil) {
		r := list.first
		list.remove(r)
		r.outcome, r.lastContext = r.rec.Outcome, r.context()
		// Steps read more of one that was cut short, and late sequences of a parent.
		if needed := !r.outcome.Success() || r.asParent != nil; !e.briefStats || needed && !e.closed {
			e.packing = pack.Append(e.packing[:0], &r.rec)
			r.packed = slices.Clone(e.packing)
		}

		steps, causes, gaps := r.rec.Steps, r.rec.Causes, r.rec.Tally.Gaps
		r.causes.Release()
		*r.parts = parts{}
		r.rec.Steps, r.rec.Causes, r.rec.Tally.Gaps = steps[:0], causes[:0], gaps[:0]
		spareParts.Put(r.parts)
		r.parts = nil
	}
}

// unpack gives a packed request its record again. It is due before any use of the parts of a
// request that may have ended.
func (r *Request) unpack() {
	if r.parts != nil {
		return
	}
	r.parts = &parts{rec: spans.Request{Outcome: r.outcome}}
	for record := range pack.Records(r.packed) {
		r.rec, r.packed = *record.(*spans.Request), nil
	}
	restoreTimes(&r.rec, r.span.Arrived())
	r.rec.Engine, r.arrived = r.engine.info, r.engine.moment(r.rec.Arrived)
}

// restoreTimes counts a record's times from its arrival again, since packing loses their zone.
func restoreTimes(rec *spans.Request, arrived time.Time) {
	times := []*time.Time{&rec.Queued, &rec.Scheduled, &rec.FirstToken, &rec.LastToken, &rec.Finished, &rec.Ended, &rec.WorstGap.Ended}
	for i := range rec.Evictions {
		times = append(times, &rec.Evictions[i].Preempted, &rec.Evictions[i].Resumed)
	}
	for i := range rec.Stages {
		times = append(times, &rec.Stages[i].Start)
	}
	for _, t := range times {
		if !t.IsZero() {
			*t = arrived.Add(t.Sub(rec.Arrived))
		}
	}
	rec.Arrived = arrived
}
