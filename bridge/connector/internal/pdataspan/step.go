package pdataspan

import (
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

func (d *Decoder) readStep(span ptrace.Span) *spans.Step {
	s := &d.step
	gaps, phases, acceptedAt := s.Tally.Gaps[:0], s.Phases[:0], s.Speculation.AcceptedAt[:0]
	*s = spans.Step{}
	s.Tally.Gaps, s.Phases, s.Speculation.AcceptedAt = gaps, phases, acceptedAt
	s.Engine, s.Start, s.End = &d.engine, span.StartTimestamp().AsTime(), span.EndTimestamp().AsTime()

	var accepted, phaseNames, phaseTimes, operatorNames, operatorTimes attr
	for key, v := range span.Attributes().All() {
		switch a := (attr{attribute.Key(key), v}); a.key {
		case semconv.StepBatchSize:
			s.BatchSize = d.count(a)
		case semconv.StepPrefillTokens:
			s.PrefillTokens = d.count(a)
		case semconv.StepRecomputeTokens:
			s.RecomputeTokens = d.count(a)
		case semconv.StepDecodeTokens:
			s.DecodeTokens = d.count(a)
		case semconv.StepOutputs:
			s.Outputs = d.count(a)
		case semconv.StepOverlap:
			s.Overlap = d.duration(a)
		case semconv.StepPreemptedAborted:
			s.PreemptedAborted = d.count(a)

		case semconv.StepKVUsage:
			s.KVUsage = spans.Known(d.ratio(a))
		case semconv.StepSwapUsage:
			s.SwapUsage = spans.Known(d.ratio(a))
		case semconv.StepSwapped:
			s.Swapped = spans.Known(d.count(a))
		case semconv.StepExternalQueries:
			s.ExternalCache.Value.Queries, s.ExternalCache.Known = d.count(a), true
		case semconv.StepExternalHits:
			s.ExternalCache.Value.Hits = d.count(a)
		case semconv.StepMultimodalQueries:
			s.MultimodalCache.Value.Queries, s.MultimodalCache.Known = d.count(a), true
		case semconv.StepMultimodalHits:
			s.MultimodalCache.Value.Hits = d.count(a)

		case semconv.StepDrafts:
			s.Speculation.Drafts = d.count(a)
		case semconv.StepDraftTokens:
			s.Speculation.DraftTokens = d.count(a)
		case semconv.StepAcceptedAt:
			accepted = a
		case semconv.PhaseNames:
			phaseNames = a
		case semconv.PhaseDurations:
			phaseTimes = a
		case semconv.OperatorNames:
			operatorNames = a
		case semconv.OperatorSeconds:
			operatorTimes = a
		default:
			d.readCommon(a, &s.Tally)
		}
	}

	d.finishCommon(span, &s.Export, &s.Tally)
	s.ErrorType = d.errorType
	for i := range d.length(accepted) {
		s.Speculation.AcceptedAt = append(s.Speculation.AcceptedAt, d.count(accepted.at(i)))
	}
	for i := range d.rows(phaseNames, phaseTimes) {
		s.Phases = append(s.Phases, spans.Interval{Name: d.text(phaseNames.at(i)), Duration: d.duration(phaseTimes.at(i))})
	}
	for i := range d.rows(operatorNames, operatorTimes) {
		s.Operators = append(s.Operators, spans.Operator{Name: d.text(operatorNames.at(i)), Time: d.duration(operatorTimes.at(i))})
	}
	return s
}
