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
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/resampled"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A Decoder reuses its records from span to span, so it serves one goroutine at a
// time. The zero value is ready.
type Decoder struct {
	request spans.Request
	step    spans.Step
	common
}

// common is what has been read of the current span, whatever its kind.
type common struct {
	engine               spans.Engine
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
	for key, v := range span.Attributes().All() {
		if a := (attr{attribute.Key(key), v}); a.key == semconv.EngineCacheConfig {
			d.engine.CacheConfig = make(map[string]string)
			for i := range d.length(a) {
				name, value, _ := strings.Cut(d.text(a.at(i)), "=")
				d.engine.CacheConfig[name] = value
			}
		} else {
			d.readCommon(a, new(spans.Tally))
		}
	}
	return &d.engine
}

// readCommon reads an attribute that is not particular to one kind of span.
func (d *Decoder) readCommon(a attr, tally *spans.Tally) {
	switch a.key {
	case semconv.Model:
		d.engine.Model = d.text(a)
	case semconv.Provider:
		d.engine.Provider = d.text(a)
	case semconv.EngineName:
		d.engine.Name = d.text(a)
	case semconv.EngineRun:
		d.engine.Run = a.value.Str()
	case semconv.EngineMaxModelLen:
		d.engine.MaxModelLen = d.count(a)
	case semconv.EngineDraftTokens:
		d.engine.DraftTokens = d.count(a)
	case semconv.ErrorType:
		d.errorType = d.text(a)
	case semconv.Weight:
		d.weight = d.ratio(a)
	case semconv.TallyPromptTokens:
		tally.PromptTokens = d.count(a)
	case semconv.TallyComputedTokens:
		tally.ComputedTokens = d.count(a)
	case semconv.TallyCachedTokens:
		tally.CachedTokens = d.count(a)
	case semconv.TallyTransferredTokens:
		tally.TransferredTokens = d.count(a)
	case semconv.TallyOutputTokens:
		tally.OutputTokens = d.count(a)
	case semconv.TallyPrefixQueries:
		tally.PrefixCache.Queries = d.count(a)
	case semconv.TallyPrefixHits:
		tally.PrefixCache.Hits = d.count(a)
	case semconv.TallyGapCounts:
		d.gapCounts = a
	case semconv.TallyGapTotals:
		d.gapTotals = a
	}
}

// finishCommon completes what readCommon has gathered.
func (d *Decoder) finishCommon(span ptrace.Span, export *spans.Export, tally *spans.Tally) {
	export.Span = spans.Ref{TraceID: trace.TraceID(span.TraceID()), SpanID: trace.SpanID(span.SpanID())}
	export.Exported, export.Weight = true, resampled.Weight(d.weight, span.TraceState().AsRaw())
	for i := range d.rows(d.gapCounts, d.gapTotals) {
		tally.Gaps = append(tally.Gaps, spans.Gaps{Count: d.count(d.gapCounts.at(i)), Total: d.duration(d.gapTotals.at(i))})
	}
}
