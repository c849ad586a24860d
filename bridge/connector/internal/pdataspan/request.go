package pdataspan

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

var outcomes = spans.Outcomes()

// pending holds what cannot go into a request until all its attributes are read.
type pending struct {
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

	var p pending
	for key, v := range span.Attributes().All() {
		d.readRequestAttribute(attr{attribute.Key(key), v}, r, &p)
	}
	d.finishCommon(span, &r.Export, &r.Tally)
	d.finishRequest(r, &p)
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

func (d *Decoder) readRequestAttribute(a attr, r *spans.Request, p *pending) {
	switch a.key {
	case semconv.Tenant:
		r.Tenant = d.text(a)
	case semconv.Role:
		r.Role = spans.Role(d.text(a))
	case semconv.Operation:
		r.Operation = d.text(a)
	case semconv.Adapter:
		r.Adapter = d.text(a)
	case semconv.N:
		r.N = d.count(a)
	case semconv.MaxTokens:
		r.MaxTokens = spans.Known(d.count(a))
	case semconv.Outcome:
		r.Outcome = spans.Outcome(d.text(a))
	case semconv.Corrupted:
		r.Corrupted = d.flag(a)
	case semconv.SLOResult:
		r.Verdict.Result = spans.SLOResult(d.text(a))
	case semconv.SLOMissed:
		p.missed = a

	case semconv.InputTokens:
		r.PromptTokens = spans.Known(d.count(a))
	case semconv.OutputTokens:
		r.OutputTokens = spans.Known(d.count(a))
	case semconv.CachedTokens:
		r.CachedTokens = spans.Known(d.count(a))
	case semconv.TransferredTokens:
		r.TransferredTokens = d.count(a)
	case semconv.PriorTokens:
		r.PriorTokens = d.count(a)
	case semconv.HiddenTokens:
		r.HiddenTokens = d.count(a)
	case semconv.LongestSequence:
		r.LongestSequence = spans.Known(d.count(a))
	case semconv.Outputs:
		r.Outputs = d.count(a)
	case semconv.PrefillTokens:
		r.PrefillTokens = d.count(a)
	case semconv.PrefillChunks:
		r.PrefillChunks = d.count(a)
	case semconv.Preemptions:
		r.Preemptions = d.count(a)

	case semconv.QueuedAfter:
		r.Queued = r.Arrived.Add(d.duration(a))
	case semconv.ScheduledAfter:
		r.Scheduled = r.Arrived.Add(d.duration(a))
	case semconv.TimeToFirstToken, semconv.FirstTokenAfter:
		r.FirstToken = r.Arrived.Add(d.duration(a))
	case semconv.Handover:
		r.Handover = d.duration(a)
	case semconv.TimeInDecode:
		p.decodeTime = spans.Known(d.duration(a))
	case semconv.EndToEnd:
		r.Finished = r.Arrived.Add(d.duration(a))
	case semconv.WorstGap:
		r.WorstGap.Duration = d.duration(a)
	case semconv.WorstGapToken:
		r.WorstGap.Token = d.count(a)
	case semconv.StageNames:
		p.stageNames = a
	case semconv.StageDurations:
		p.stageTimes = a

	case semconv.BudgetFrontend:
		r.Budget[spans.PartFrontend] = d.duration(a)
	case semconv.BudgetQueue:
		r.Budget[spans.PartQueue] = d.duration(a)
	case semconv.BudgetPrefill:
		r.Budget[spans.PartPrefill] = d.duration(a)
	case semconv.BudgetDecode:
		r.Budget[spans.PartDecode] = d.duration(a)
	case semconv.BudgetDecodeShared:
		r.Budget[spans.PartDecodeShared] = d.duration(a)
	case semconv.BudgetPreempted:
		r.Budget[spans.PartPreempted] = d.duration(a)
	case semconv.BudgetRecompute:
		r.Budget[spans.PartRecompute] = d.duration(a)
	case semconv.BudgetBetweenSteps:
		r.Budget[spans.PartBetweenSteps] = d.duration(a)

	case semconv.EngineTime:
		r.EngineTime = d.duration(a)
	case semconv.CauseNames:
		p.causes = a
	case semconv.CauseSeconds:
		p.causeTimes = a
	case semconv.CauseSecondsToFirstToken:
		p.toFirstToken = a
	case semconv.CauseByTenants:
		p.causeTenants = a
	default:
		d.readCommon(a, &r.Tally)
	}
}

func (d *Decoder) finishRequest(r *spans.Request, p *pending) {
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
