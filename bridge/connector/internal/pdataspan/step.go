package pdataspan

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// stepPending holds the lists that cannot go into a step until all its attributes are read.
type stepPending struct {
	accepted, phaseNames, phaseTimes, operatorNames, operatorTimes attr
}

func (d *Decoder) readStep(span ptrace.Span) *spans.Step {
	s := &d.step
	gaps, phases, acceptedAt := s.Tally.Gaps[:0], s.Phases[:0], s.Speculation.AcceptedAt[:0]
	*s = spans.Step{}
	s.Tally.Gaps, s.Phases, s.Speculation.AcceptedAt = gaps, phases, acceptedAt
	s.Engine, s.Start, s.End = &d.engine, span.StartTimestamp().AsTime(), span.EndTimestamp().AsTime()

	d.tally, d.ofStep = &s.Tally, stepPending{}
	stepReaders.read(d, span.Attributes())
	d.finishCommon(span, &s.Export)
	s.ErrorType = d.errorType
	p := &d.ofStep
	for i := range d.length(p.accepted) {
		s.Speculation.AcceptedAt = append(s.Speculation.AcceptedAt, d.count(p.accepted.at(i)))
	}
	for i := range d.rows(p.phaseNames, p.phaseTimes) {
		s.Phases = append(s.Phases, spans.Interval{Name: d.text(p.phaseNames.at(i)), Duration: d.duration(p.phaseTimes.at(i))})
	}
	for i := range d.rows(p.operatorNames, p.operatorTimes) {
		s.Operators = append(s.Operators, spans.Operator{Name: d.text(p.operatorNames.at(i)), Time: d.duration(p.operatorTimes.at(i))})
	}
	return s
}

var stepReaders = newIndex(commonReaders, readers{
	semconv.StepBatchSize:        func(d *Decoder, a attr) { d.step.BatchSize = d.count(a) },
	semconv.StepPrefillTokens:    func(d *Decoder, a attr) { d.step.PrefillTokens = d.count(a) },
	semconv.StepRecomputeTokens:  func(d *Decoder, a attr) { d.step.RecomputeTokens = d.count(a) },
	semconv.StepDecodeTokens:     func(d *Decoder, a attr) { d.step.DecodeTokens = d.count(a) },
	semconv.StepOutputs:          func(d *Decoder, a attr) { d.step.Outputs = d.count(a) },
	semconv.StepOverlap:          func(d *Decoder, a attr) { d.step.Overlap = d.duration(a) },
	semconv.StepPreemptedAborted: func(d *Decoder, a attr) { d.step.PreemptedAborted = d.count(a) },

	semconv.StepKVUsage:   func(d *Decoder, a attr) { d.step.KVUsage = spans.Known(d.ratio(a)) },
	semconv.StepSwapUsage: func(d *Decoder, a attr) { d.step.SwapUsage = spans.Known(d.ratio(a)) },
	semconv.StepSwapped:   func(d *Decoder, a attr) { d.step.Swapped = spans.Known(d.count(a)) },
	semconv.StepExternalQueries: func(d *Decoder, a attr) {
		d.step.ExternalCache.Value.Queries, d.step.ExternalCache.Known = d.count(a), true
	},
	semconv.StepExternalHits: func(d *Decoder, a attr) { d.step.ExternalCache.Value.Hits = d.count(a) },
	semconv.StepMultimodalQueries: func(d *Decoder, a attr) {
		d.step.MultimodalCache.Value.Queries, d.step.MultimodalCache.Known = d.count(a), true
	},
	semconv.StepMultimodalHits: func(d *Decoder, a attr) { d.step.MultimodalCache.Value.Hits = d.count(a) },

	semconv.StepDrafts:      func(d *Decoder, a attr) { d.step.Speculation.Drafts = d.count(a) },
	semconv.StepDraftTokens: func(d *Decoder, a attr) { d.step.Speculation.DraftTokens = d.count(a) },
	semconv.StepAcceptedAt:  func(d *Decoder, a attr) { d.ofStep.accepted = a },
	semconv.PhaseNames:      func(d *Decoder, a attr) { d.ofStep.phaseNames = a },
	semconv.PhaseDurations:  func(d *Decoder, a attr) { d.ofStep.phaseTimes = a },
	semconv.OperatorNames:   func(d *Decoder, a attr) { d.ofStep.operatorNames = a },
	semconv.OperatorSeconds: func(d *Decoder, a attr) { d.ofStep.operatorTimes = a },
})
