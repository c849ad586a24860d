package pdataspan

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

var outcomes = spans.Outcomes()

// requestPending holds what cannot go into a request until all its attributes are read.
type requestPending struct {
	decodeTime                                     spans.Optional[time.Duration]
	stageNames, stageTimes, missed                 attr
	causes, causeTimes, toFirstToken, causeTenants attr
}

func (d *Decoder) readRequest(span ptrace.Span) *spans.Request {
	r := &d.request
	gaps, stages, causes := r.Tally.Gaps[:0], r.Stages[:0], r.Causes[:0]
	*r = spans.Request{}
	r.Tally.Gaps, r.Stages, r.Causes = gaps, stages, causes
	r.Engine, r.State = &d.engine, spans.StateDone
	r.Arrived, r.Ended = span.StartTimestamp().AsTime(), span.EndTimestamp().AsTime()

	d.tally, d.ofRequest = &r.Tally, requestPending{}
	requestReaders.read(d, span.Attributes())
	d.finishCommon(span, &r.Export)
	d.finishRequest(r, &d.ofRequest)
	r.ErrorType = d.errorType
	if !slices.Contains(outcomes, r.Outcome) {
		d.fail(semconv.Outcome, "is missing or unknown")
	}
	// The end-to-end time of a span that ends before it starts is dropped as negative.
	if r.Ended.Before(r.Arrived) {
		r.Finished = r.Ended
	}
	return r
}

var requestReaders = newIndex(commonReaders, readers{
	semconv.Tenant:    func(d *Decoder, a attr) { d.request.Tenant = d.text(a) },
	semconv.Role:      func(d *Decoder, a attr) { d.request.Role = spans.Role(d.text(a)) },
	semconv.Operation: func(d *Decoder, a attr) { d.request.Operation = d.text(a) },
	semconv.Adapter:   func(d *Decoder, a attr) { d.request.Adapter = d.text(a) },
	semconv.N:         func(d *Decoder, a attr) { d.request.N = d.count(a) },
	semconv.MaxTokens: func(d *Decoder, a attr) { d.request.MaxTokens = spans.Known(d.count(a)) },
	semconv.Outcome:   func(d *Decoder, a attr) { d.request.Outcome = spans.Outcome(d.text(a)) },
	semconv.Corrupted: func(d *Decoder, a attr) { d.request.Corrupted = d.flag(a) },
	semconv.SLOResult: func(d *Decoder, a attr) { d.request.Verdict.Result = spans.SLOResult(d.text(a)) },
	semconv.SLOMissed: func(d *Decoder, a attr) { d.ofRequest.missed = a },

	semconv.InputTokens:       func(d *Decoder, a attr) { d.request.PromptTokens = spans.Known(d.count(a)) },
	semconv.OutputTokens:      func(d *Decoder, a attr) { d.request.OutputTokens = spans.Known(d.count(a)) },
	semconv.CachedTokens:      func(d *Decoder, a attr) { d.request.CachedTokens = spans.Known(d.count(a)) },
	semconv.TransferredTokens: func(d *Decoder, a attr) { d.request.TransferredTokens = d.count(a) },
	semconv.PriorTokens:       func(d *Decoder, a attr) { d.request.PriorTokens = d.count(a) },
	semconv.HiddenTokens:      func(d *Decoder, a attr) { d.request.HiddenTokens = d.count(a) },
	semconv.LongestSequence:   func(d *Decoder, a attr) { d.request.LongestSequence = spans.Known(d.count(a)) },
	semconv.Outputs:           func(d *Decoder, a attr) { d.request.Outputs = d.count(a) },
	semconv.PrefillTokens:     func(d *Decoder, a attr) { d.request.PrefillTokens = d.count(a) },
	semconv.PrefillChunks:     func(d *Decoder, a attr) { d.request.PrefillChunks = d.count(a) },
	semconv.Preemptions:       func(d *Decoder, a attr) { d.request.Preemptions = d.count(a) },

	semconv.QueuedAfter:      func(d *Decoder, a attr) { d.request.Queued = d.sinceArrival(a) },
	semconv.ScheduledAfter:   func(d *Decoder, a attr) { d.request.Scheduled = d.sinceArrival(a) },
	semconv.TimeToFirstToken: func(d *Decoder, a attr) { d.request.FirstToken = d.sinceArrival(a) },
	semconv.FirstTokenAfter:  func(d *Decoder, a attr) { d.request.FirstToken = d.sinceArrival(a) },
	semconv.Handover:         func(d *Decoder, a attr) { d.request.Handover = d.duration(a) },
	semconv.TimeInDecode:     func(d *Decoder, a attr) { d.ofRequest.decodeTime = spans.Known(d.duration(a)) },
	semconv.EndToEnd:         func(d *Decoder, a attr) { d.request.Finished = d.sinceArrival(a) },
	semconv.WorstGap:         func(d *Decoder, a attr) { d.request.WorstGap.Duration = d.duration(a) },
	semconv.WorstGapToken:    func(d *Decoder, a attr) { d.request.WorstGap.Token = d.count(a) },
	semconv.StageNames:       func(d *Decoder, a attr) { d.ofRequest.stageNames = a },
	semconv.StageDurations:   func(d *Decoder, a attr) { d.ofRequest.stageTimes = a },

	semconv.BudgetFrontend:     func(d *Decoder, a attr) { d.request.Budget[spans.PartFrontend] = d.duration(a) },
	semconv.BudgetQueue:        func(d *Decoder, a attr) { d.request.Budget[spans.PartQueue] = d.duration(a) },
	semconv.BudgetPrefill:      func(d *Decoder, a attr) { d.request.Budget[spans.PartPrefill] = d.duration(a) },
	semconv.BudgetDecode:       func(d *Decoder, a attr) { d.request.Budget[spans.PartDecode] = d.duration(a) },
	semconv.BudgetDecodeShared: func(d *Decoder, a attr) { d.request.Budget[spans.PartDecodeShared] = d.duration(a) },
	semconv.BudgetPreempted:    func(d *Decoder, a attr) { d.request.Budget[spans.PartPreempted] = d.duration(a) },
	semconv.BudgetRecompute:    func(d *Decoder, a attr) { d.request.Budget[spans.PartRecompute] = d.duration(a) },
	semconv.BudgetBetweenSteps: func(d *Decoder, a attr) { d.request.Budget[spans.PartBetweenSteps] = d.duration(a) },

	semconv.EngineTime:               func(d *Decoder, a attr) { d.request.EngineTime = d.duration(a) },
	semconv.CauseNames:               func(d *Decoder, a attr) { d.ofRequest.causes = a },
	semconv.CauseSeconds:             func(d *Decoder, a attr) { d.ofRequest.causeTimes = a },
	semconv.CauseSecondsToFirstToken: func(d *Decoder, a attr) { d.ofRequest.toFirstToken = a },
	semconv.CauseByTenants:           func(d *Decoder, a attr) { d.ofRequest.causeTenants = a },
})

func (d *Decoder) sinceArrival(a attr) time.Time { return d.request.Arrived.Add(d.duration(a)) }

func (d *Decoder) finishRequest(r *spans.Request, p *requestPending) {
	if r.PriorTokens == 0 && !r.FirstToken.IsZero() {
		r.FirstToken = r.FirstToken.Add(-r.Handover)
	}
	if p.decodeTime.Known && !r.FirstToken.IsZero() {
		r.LastToken = r.FirstToken.Add(p.decodeTime.Value)
	}
	for i := range d.length(p.missed) {
		r.Verdict.Missed = append(r.Verdict.Missed, spans.Objective(d.text(p.missed.at(i))))
	}
	for i := range d.rows(p.stageNames, p.stageTimes) {
		r.Stages = append(r.Stages, spans.Interval{Name: d.text(p.stageNames.at(i)), Duration: d.duration(p.stageTimes.at(i))})
	}
	for i := range min(d.rows(p.causes, p.causeTimes), d.rows(p.causes, p.toFirstToken)) {
		r.Causes = append(r.Causes, spans.Delay{
			Cause: spans.Cause(d.text(p.causes.at(i))), Time: d.duration(p.causeTimes.at(i)), ToFirstToken: d.duration(p.toFirstToken.at(i)),
		})
	}
	// The tenants are left out where all are empty.
	for i := range min(d.rows(p.causeTenants, p.causes), len(r.Causes)) {
		r.Causes[i].ByTenant = d.text(p.causeTenants.at(i))
	}
}
