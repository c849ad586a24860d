// Package pdataspan decodes, from spans in the Collector's data model, the part of
// a record that metrics need.
//
// [spans.Decode] would give the same metrics, and a test holds the two together.
// But it takes every attribute converted, and decodes them all, which costs a
// Collector over twice as much as one pass over those that are named here.
package pdataspan

import (
	"fmt"
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/resampled"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A Decoder reuses its records from span to span, so it serves one goroutine at a
// time. The zero value is ready.
type Decoder struct {
	request   spans.Request
	step      spans.Step
	ofRequest requestPending
	ofStep    stepPending
	common
}

// common is what has been read of the current span, whatever its kind.
type common struct {
	engine               spans.Engine
	tally                *spans.Tally
	weight               float64
	errorType            string
	gapCounts, gapTotals attr
	err                  error
}

// Decode returns nil for a span that holds no record, and an error for one in which
// an attribute that metrics need is malformed. The next call overwrites the record.
func (d *Decoder) Decode(span ptrace.Span) (spans.Record, error) {
	if !spans.Decodable(span.Name()) {
		return nil, nil
	}
	d.common = common{weight: 1}
	var record spans.Record
	switch span.Name() {
	case semconv.SpanStep:
		record = d.readStep(span)
	case semconv.SpanRequest:
		record = d.readRequest(span)
	case semconv.SpanScheduler:
		record = d.readEngine(span)
	}
	if d.engine.Run == "" {
		return nil, nil // It may be another program's span of the same name.
	}
	if d.err != nil {
		return nil, fmt.Errorf("%s span %s: %w", span.Name(), span.SpanID(), d.err)
	}
	return record, nil
}

func (d *Decoder) readEngine(span ptrace.Span) *spans.Engine {
	d.tally = new(spans.Tally)
	engineReaders.read(d, span.Attributes())
	return &d.engine
}

var engineReaders = newIndex(commonReaders, readers{
	semconv.EngineCacheConfig: func(d *Decoder, a attr) {
		d.engine.CacheConfig = make(map[string]string)
		for i := range d.length(a) {
			name, value, _ := strings.Cut(d.text(a.at(i)), "=")
			d.engine.CacheConfig[name] = value
		}
	},
})

// commonReaders read the attributes that are not particular to one kind of span.
var commonReaders = readers{
	semconv.Model:                  func(d *Decoder, a attr) { d.engine.Model = d.text(a) },
	semconv.Provider:               func(d *Decoder, a attr) { d.engine.Provider = d.text(a) },
	semconv.EngineName:             func(d *Decoder, a attr) { d.engine.Name = d.text(a) },
	semconv.EngineRun:              func(d *Decoder, a attr) { d.engine.Run = a.value.Str() },
	semconv.EngineMaxModelLen:      func(d *Decoder, a attr) { d.engine.MaxModelLen = d.count(a) },
	semconv.EngineDraftTokens:      func(d *Decoder, a attr) { d.engine.DraftTokens = d.count(a) },
	semconv.ErrorType:              func(d *Decoder, a attr) { d.errorType = d.text(a) },
	semconv.Weight:                 func(d *Decoder, a attr) { d.weight = d.ratio(a) },
	semconv.TallyPromptTokens:      func(d *Decoder, a attr) { d.tally.PromptTokens = d.count(a) },
	semconv.TallyComputedTokens:    func(d *Decoder, a attr) { d.tally.ComputedTokens = d.count(a) },
	semconv.TallyCachedTokens:      func(d *Decoder, a attr) { d.tally.CachedTokens = d.count(a) },
	semconv.TallyTransferredTokens: func(d *Decoder, a attr) { d.tally.TransferredTokens = d.count(a) },
	semconv.TallyOutputTokens:      func(d *Decoder, a attr) { d.tally.OutputTokens = d.count(a) },
	semconv.TallyPrefixQueries:     func(d *Decoder, a attr) { d.tally.PrefixCache.Queries = d.count(a) },
	semconv.TallyPrefixHits:        func(d *Decoder, a attr) { d.tally.PrefixCache.Hits = d.count(a) },
	semconv.TallyGapCounts:         func(d *Decoder, a attr) { d.gapCounts = a },
	semconv.TallyGapTotals:         func(d *Decoder, a attr) { d.gapTotals = a },
}

// finishCommon completes what commonReaders have gathered.
func (d *Decoder) finishCommon(span ptrace.Span, export *spans.Export) {
	export.Span = spans.Ref{TraceID: trace.TraceID(span.TraceID()), SpanID: trace.SpanID(span.SpanID())}
	export.Exported, export.Weight = true, resampled.Weight(d.weight, span.TraceState().AsRaw())
	for i := range d.rows(d.gapCounts, d.gapTotals) {
		d.tally.Gaps = append(d.tally.Gaps, spans.Gaps{Count: d.count(d.gapCounts.at(i)), Total: d.duration(d.gapTotals.at(i))})
	}
}
