package otelllm

import (
	"cmp"
	"iter"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/budget"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
	"github.com/otelllm/otelllm-go/spans"
)

// This file puts a request's record together from its parts.

// about is what a request is, as against what becomes of it.
type about struct {
	// Suspect is its id and its tenant, by which others blame it.
	cause.Suspect
	operation, adapter      string
	n, maxTokens, bodyBytes int
	estimated, corrupted    bool
	// unnamed is true if the id was made up.
	unnamed        bool
	inCallersTrace bool
	// rare is nil for most requests.
	rare *rareFacts
}

type rareFacts struct {
	server                    string
	aliases                   []string
	parentID, finishReason    string
	responseID, responseModel string
	session                   string
	lookup                    *lookup
}

func (a *about) more() *rareFacts {
	if a.rare == nil {
		a.rare = new(rareFacts)
	}
	return a.rare
}

var nothingRare rareFacts

// seldom is more, for a caller that only reads.
func (a *about) seldom() *rareFacts { return cmp.Or(a.rare, &nothingRare) }

func (a *about) isSequence() bool { return a.seldom().parentID != "" }

func (a *about) fill(rec *spans.Request) {
	rec.ID, rec.Operation, rec.Adapter, rec.Tenant = a.ID, cmp.Or(a.operation, "text_completion"), a.adapter, a.Tenant
	rec.N, rec.MaxTokens = a.n, spans.Optional[int]{Value: a.maxTokens, Known: a.maxTokens > 0}
	rec.Estimated, rec.Corrupted = a.estimated, a.corrupted
	rare := a.seldom()
	rec.Aliases, rec.ParentID, rec.FinishReason, rec.Role = rare.aliases, rare.parentID, rare.finishReason, spans.Whole
	rec.ResponseID, rec.ResponseModel = rare.responseID, rare.responseModel
	rec.Session, rec.InCallersTrace, rec.Cache = rare.session, a.inCallersTrace, spans.Cache{}
	if rare.lookup != nil {
		rec.Cache = rare.lookup.Cache
	}
	if a.isSequence() {
		rec.Role = spans.Sequence
	}
	if rec.FinishReason == string(rec.Outcome) {
		rec.FinishReason = ""
	}
}

// fillBrief writes the little that a watcher gets at a change before the outcome.
func (r *Request) fillBrief(rec *spans.Request) {
	rec.Engine, rec.ID, rec.Adapter, rec.PriorTokens = r.engine.info, r.about.ID, r.about.adapter, r.outputs.Prior
	rec.Arrived, rec.FirstToken, rec.Handover = r.times.ArrivedOn, r.times.TimeOf(timeline.FirstToken), r.times.Handover()
}

// fill writes every field of rec, but leaves the causes empty. The record may share
// slices with the request.
func (r *Request) fill(rec *spans.Request) {
	rec.Engine, rec.Export = r.engine.info, r.span.Export
	rec.State, rec.Outcome, rec.ErrorType = r.life.State.Public(), r.life.Outcome, r.life.ErrorType
	r.about.fill(rec)
	r.times.Fill(rec)
	r.steps.Fill(rec)
	r.outputs.Fill(rec, r.provisional || r.asParent != nil)
	rec.Budget, rec.Stages, rec.Causes = r.budget.Spent, r.stages.Ended(), rec.Causes[:0]
	rec.WaitingFor, rec.CausesEstimated, rec.EngineTime, rec.DelayCaused = "", false, 0, spans.Optional[time.Duration]{}
	rec.Server, rec.WorstGap.Ended, rec.Verdict, rec.LongestSequence = "", time.Time{}, spans.Verdict{}, spans.Optional[int]{}
	if rec.WorstGap.Token > 0 {
		rec.WorstGap.Ended = r.times.Time(r.outputs.Worst.Ended)
	}
	if r.provisional {
		rec.Server = cmp.Or(r.about.seldom().server, spans.ServerUnknown)
	} else if rec.Served() {
		rec.ResponseModel = cmp.Or(rec.ResponseModel, rec.Adapter, rec.Engine.Model)
	}
	if p := r.asParent; p != nil {
		rec.Role, rec.LongestSequence = spans.Parent, p.longest
	} else if r.life.Done() {
		rec.Verdict = r.engine.slo.Judge(rec)
	}
}

var spareRecords = sync.Pool{New: func() any { return new(spans.Request) }}

// decidedRecord returns the record as of the outcome. It is filled once, for the
// watchers, the sinks and the span.
func (r *Request) decidedRecord() *spans.Request {
	if r.record == nil {
		r.record = spareRecords.Get().(*spans.Request)
		r.fill(r.record)
	}
	return r.record
}

// fillEnd adds to such a record all that can change after the outcome, and the causes.
// The time from the outcome until the given moment is the frontend's.
func (r *Request) fillEnd(rec *spans.Request, until moment) {
	rec.Ended, rec.Export, rec.Aliases, rec.Stages = r.times.TimeOf(timeline.Ended), r.span.Export, r.about.seldom().aliases, r.stages.Ended()
	if r.asParent == nil {
		book := r.budget
		book.Spend(spans.PartFrontend, until)
		rec.Budget = book.Spent
		r.causes.Fill(rec, until)
	}
}

// fillOpen adds the budget and the causes of a request that has no outcome, as of now.
func (r *Request) fillOpen(rec *spans.Request, now moment) {
	account, waitingFor := r.causes.SoFar(r.present(now))
	book := r.budget
	r.bookRest(&book, now, false)
	if r.needsEstimate() {
		r.estimate.Apply(&account, r.observed(&book, false))
		waitingFor = r.estimate.WaitingFor(r.causes.Reason(), r.life.State == lifecycle.Queued, r.life.State == lifecycle.Preempted)
	}
	rec.Budget, rec.WaitingFor = book.Spent, waitingFor
	account.BookMiss(r.miss())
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
	e := r.engine
	e.mu.Lock()
	defer e.unlock()
	return r.copyRecord(e.moment(e.clock()))
}

func (r *Request) copyRecord(now moment) *spans.Request {
	var rec spans.Request
	r.leaveStreak()
	r.fill(&rec)
	if r.life.Done() {
		r.fillEnd(&rec, r.life.Changed)
	} else {
		r.fillOpen(&rec, max(now, r.latest()))
	}
	return rec.Clone()
}

// openBatch is how many records [Engine.OpenRequests] copies each time that it takes the lock.
const openBatch = 32

// OpenRequests yields a copy of the record of each request that has not ended, in no
// particular order. It takes the engine's lock for a few requests at a time, and
// never while it yields, so it can be slow to consume and works on a hung engine.
// A request that starts or ends meanwhile may be missed.
func (e *Engine) OpenRequests() iter.Seq[*spans.Request] {
	return func(yield func(*spans.Request) bool) {
		for seat, more := 0, e != nil; more; seat += openBatch {
			var batch []*spans.Request
			batch, more = e.copyOpen(seat)
			for _, rec := range batch {
				if !yield(rec) {
					return
				}
			}
		}
	}
}

func (e *Engine) copyOpen(fromSeat int) (batch []*spans.Request, more bool) {
	e.mu.Lock()
	defer e.unlock()
	seats, now := e.roster.seats[fromSeat:], e.moment(e.clock())
	for _, r := range seats[:min(len(seats), openBatch)] {
		if r != nil {
			rec := r.copyRecord(now)
			if r.life.State == lifecycle.Decided {
				r.fillEnd(rec, max(now, r.latest()))
				rec.WaitingFor = spans.CauseFrontend
			}
			batch = append(batch, rec)
		}
	}
	return batch, len(seats) > openBatch
}

func (r *Request) present(now moment) cause.Present {
	p := cause.Present{Now: now, WorkSince: r.engine.roster.workSince}
	if r.engine.roster.work == 0 {
		p.WorkSince = now // an engine without work does not hang
	}
	if r.steps.Admitting > 0 && r.life.State == lifecycle.Running {
		p.Admitted = spans.Known(r.life.Changed)
	}
	return p
}

// needsEstimate reports whether steps say nothing of the request's time.
func (r *Request) needsEstimate() bool {
	return r.steps.Admitting == 0 && (r.ranAlone || r.provisional || !r.engine.ledger.Stepped())
}

// closeCauses books the request's causes up to its outcome, as its budget has been.
func (r *Request) closeCauses(at moment, delivered bool) {
	r.causes.Close(r.present(at), delivered)
	if !r.needsEstimate() {
		return
	}
	gap, delay := r.estimate.Apply(&r.causes, r.observed(&r.budget, true))
	if gap == r.outputs.Worst.Length && gap > 0 {
		r.outputs.Worst.Blame(&delay)
	}
}

func (r *Request) observed(b *budget.Book, final bool) *cause.Observed {
	ev := &cause.Observed{
		Arrived: r.times.Arrived, Budget: &b.Spent, ToFirstToken: b.Spent.Total(),
		Split: r.times.Passed(timeline.Scheduled), Outside: r.provisional, Final: final,
		Tokens: r.outputs.Tokens, Hidden: r.outputs.Hidden, Outputs: r.outputs.Outputs, Gaps: r.outputs.GapsAlone(),
	}
	if first, passed := r.times.At(timeline.FirstToken); passed {
		ev.ToFirstToken = first - ev.Arrived
	}
	return ev
}

// enterServer lets a request that is in no step see its neighbours, and be seen.
func (r *Request) enterServer() {
	if arrived := r.times.Arrived; !r.estimate.Entered() && r.steps.Admitting == 0 {
		r.estimate.Enter(r.ctx.Context, &r.engine.server, r.times.Time(arrived), arrived)
	}
}

// showProgress keeps what those neighbours see up to date.
func (r *Request) showProgress() {
	if !r.estimate.Entered() {
		return
	}
	if r.life.Done() {
		r.estimate.Leave(r.life.Changed, r.life.Outcome.Success() || r.times.Passed(timeline.FirstToken))
		return
	}
	p := cause.Progress{
		Suspect: r.about.Suspect, Began: r.times.Arrived + r.estimate.Released,
		Running: r.life.State.Public() == spans.StateRunning, BodyBytes: r.about.bodyBytes,
	}
	p.FirstToken.Value, p.FirstToken.Known = r.times.At(timeline.FirstToken)
	if scheduled, passed := r.times.At(timeline.Scheduled); passed {
		p.Began = scheduled
	}
	if size := r.outputs.Prompt(); size > 0 {
		p.Uncached = spans.Known(max(size-r.outputs.Reused().Value, 0))
	}
	r.estimate.Show(&p)
}
