package spans

import (
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/resampled"
	"github.com/otelllm/otelllm-go/semconv"
)

// A Span is an exported span, as much of it as [Decode] needs.
type Span struct {
	Ref
	Name       string
	Start, End time.Time
	Attributes []attribute.KeyValue
	// TraceState is in W3C's form. A sampling threshold in it can raise the weight.
	TraceState string
	// Events may be left out: no metric depends on them. They bring a request's
	// key steps and evictions, and a step's cache reset.
	Events []Event
}

// An Event is a moment in a [Span].
type Event struct {
	Name       string
	Time       time.Time
	Attributes []attribute.KeyValue
}

// Decodable reports whether spans of this name can hold a record, so that a
// caller need not convert the others.
func Decodable(name string) bool {
	return name == semconv.SpanRequest || name == semconv.SpanStep || name == semconv.SpanScheduler
}

// Decode returns the record that a span was made from. It returns nil for a
// span that holds none, such as a phase or another program's span of the same
// name, and an error for one whose attributes are malformed. The record keeps
// none of the span's slices.
func Decode(span *Span) (Record, error) { return new(Decoder).Decode(span) }

// A Decoder is [Decode] for a caller that is done with each record before it
// decodes the next. It serves one goroutine at a time. The zero value is ready.
type Decoder struct {
	index   index
	engine  *Engine
	request *Request
	step    *Step
}

// Decode is like the function [Decode], but the next call reuses the record and
// its Engine.
func (d *Decoder) Decode(span *Span) (Record, error) {
	if !Decodable(span.Name) {
		return nil, nil
	}
	d.index.fill(span.Attributes)
	c := codec{from: &d.index, reading: true}
	if c.find(semconv.EngineRun, attribute.STRING) == nil {
		return nil, nil
	}
	engine := reuse(&d.engine)
	*engine = Engine{}
	export := Export{Span: span.Ref, Exported: true, Weight: 1}
	var record Record
	switch span.Name {
	case semconv.SpanRequest:
		r := reuse(&d.request)
		*r = Request{Engine: engine, Export: export, Arrived: span.Start, Ended: span.End, State: StateDone, Steps: r.Steps[:0], Causes: r.Causes[:0]}
		r.decode(&c, span.Events)
		r.Weight = resampled.Weight(r.Weight, span.TraceState)
		record = r
	case semconv.SpanStep:
		s := reuse(&d.step)
		*s = Step{Engine: engine, Export: export, Start: span.Start, End: span.End, Tally: Tally{Gaps: s.Tally.Gaps[:0]}}
		s.fields(&c)
		s.Weight = resampled.Weight(s.Weight, span.TraceState)
		s.CacheReset = slices.ContainsFunc(span.Events, func(e Event) bool { return e.Name == semconv.EventCacheReset })
		record = s
	default:
		engine.fields(&c)
		c.settings(semconv.EngineCacheConfig, &engine.CacheConfig)
		record = engine
	}
	if c.err != nil {
		return nil, fmt.Errorf("%s span %s: %w", span.Name, span.SpanID, c.err)
	}
	return record, nil
}

// reuse returns *p, which it makes at the first call.
func reuse[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func (r *Request) decode(c *codec, events []Event) {
	r.fields(c)
	c.finishReason(r)
	if !slices.Contains(Outcomes(), r.Outcome) {
		c.fail(semconv.Outcome, "is missing or unknown")
	}
	// A span that ends before it starts has no duration worth trusting. This way
	// its end-to-end time is negative too, and is dropped as such.
	if r.Ended.Before(r.Arrived) {
		r.Finished = r.Ended
	}
	for _, event := range events {
		c.from.fill(event.Attributes)
		switch event.Name {
		case semconv.EventScheduled:
			r.FirstStep.fields(c)
		case semconv.EventFirstToken:
			r.FirstTokenStep.fields(c)
		case semconv.EventWorstGap:
			r.WorstGap.Ended = event.Time
			r.WorstGap.Step.fields(c)
		case semconv.EventPreempted:
			eviction := Eviction{Preempted: event.Time}
			eviction.Step.fields(c)
			r.Evictions = append(r.Evictions, eviction)
		case semconv.EventResumed:
			if n := len(r.Evictions); n > 0 {
				r.Evictions[n-1].Resumed = event.Time
			}
		}
	}
}
