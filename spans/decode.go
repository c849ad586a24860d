package spans

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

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
func Decode(span *Span) (Record, error) {
	d := decoders.Get().(*Decoder)
	defer decoders.Put(d)
	record, err := d.DecodeFrom(span, nil)
	return Detach(record), err
}

var decoders = sync.Pool{New: func() any { return new(Decoder) }}

// A Decoder is [Decode] for a caller that is done with each record before it
// decodes the next. It serves one goroutine at a time. The zero value is ready.
type Decoder struct {
	request, step, engine, event *Reader
	keyStep                      *keyStepRow
	// steps and finishReasons are read beside a request's fields.
	steps         string
	finishReasons []string
}

// DecodeFrom is like [Decode], but the next call reuses the record and its Engine. A span in
// another data model can give its attributes to a [Reader], and need not copy them first.
func (d *Decoder) DecodeFrom(span *Span, attributes func(*Reader)) (Record, error) {
	record, leftOut, err := d.salvage(span, attributes)
	if r, ok := record.(*Request); ok && r.Outcome == "" {
		return nil, span.malformed(errNoOutcome)
	}
	if len(leftOut) > 0 {
		return nil, leftOut[0]
	}
	return record, err
}

var errNoOutcome = errors.New("attribute " + string(semconv.Outcome) + " is missing or unknown")

// Salvage is like [Decoder.DecodeFrom], but leaves out the attributes that are malformed, and
// says why. It also takes a recorder's span of a request that is still open.
func (d *Decoder) Salvage(span *Span) (record Record, leftOut []error, err error) {
	return d.salvage(span, nil)
}

func (d *Decoder) salvage(span *Span, more func(*Reader)) (record Record, leftOut []error, err error) {
	if !Decodable(span.Name) {
		return nil, nil, nil
	}
	if d.request == nil {
		d.prepare()
	}
	switch span.Name {
	case semconv.SpanRequest:
		record, leftOut, err = d.readRequest(span, more)
	case semconv.SpanStep:
		record, leftOut = d.readStep(span, more)
	default:
		d.engine.row.Reset()
		leftOut = d.engine.read(span.Attributes, more)
		record = d.engine.row.Record()
	}
	switch engine, _, _ := Extent(record); {
	case engine.Run == "":
		return nil, nil, nil
	case err != nil:
		return nil, nil, span.malformed(err)
	}
	for i, problem := range leftOut {
		leftOut[i] = span.malformed(problem)
	}
	return record, leftOut, nil
}

func (s *Span) malformed(problem error) error {
	return fmt.Errorf("%s span %s: %w", s.Name, s.SpanID, problem)
}

func (d *Decoder) prepare() {
	var others table
	others.add("", semconv.Steps, &d.steps)
	addValues(&others, "", semconv.FinishReasons, &d.finishReasons)
	d.keyStep = newKeyStepRow()
	d.request = newReader(NewRow((*Request)(nil)), others.fields)
	d.step = newReader(NewRow((*Step)(nil)), nil)
	d.engine = newReader(NewRow((*Engine)(nil)), nil)
	d.event = newReader(new(Row), d.keyStep.fields)
}

func (d *Decoder) readStep(span *Span, more func(*Reader)) (*Step, []error) {
	d.step.row.Reset()
	s := d.step.row.step
	s.Span, s.Exported, s.Start, s.End = span.Ref, true, span.Start, span.End
	leftOut := d.step.read(span.Attributes, more)
	s.Weight = resampledWeight(s.Weight, span.TraceState)
	s.CacheReset = slices.ContainsFunc(span.Events, func(e Event) bool { return e.Name == semconv.EventCacheReset })
	return d.step.row.Record().(*Step), leftOut
}

func (d *Decoder) readRequest(span *Span, more func(*Reader)) (r *Request, leftOut []error, err error) {
	d.request.row.Reset()
	d.steps, d.finishReasons = "", nil
	flat := d.request.row.request
	flat.Span, flat.Exported, flat.Arrived, flat.Ended = span.Ref, true, span.Start, span.End
	leftOut = d.request.read(span.Attributes, more)
	r = d.request.row.Record().(*Request)
	r.Weight, r.Steps = resampledWeight(r.Weight, span.TraceState), parseRanges(d.steps)
	if len(d.finishReasons) == 1 && d.finishReasons[0] != string(r.Outcome) {
		r.FinishReason = d.finishReasons[0]
	}
	// A span that ends before it starts has no duration worth trusting. This way
	// its end-to-end time is negative too, and is dropped as such.
	if span.End.Before(span.Start) {
		r.Finished = r.Ended
	}
	if undecided := flat.openState != "" && r.Outcome == ""; !undecided && !slices.Contains(Outcomes(), r.Outcome) {
		err = errNoOutcome
	}
	return r, append(leftOut, d.readEvents(r, span.Events)...), err
}

func (d *Decoder) readEvents(r *Request, events []Event) (leftOut []error) {
	for _, event := range events {
		step := func() KeyStep {
			d.keyStep.step = KeyStep{}
			leftOut = append(leftOut, d.event.read(event.Attributes, nil)...)
			return d.keyStep.step
		}
		switch event.Name {
		case semconv.EventScheduled:
			r.FirstStep = step()
		case semconv.EventFirstToken:
			r.FirstTokenStep = step()
		case semconv.EventWorstGap:
			r.WorstGap.Ended, r.WorstGap.Step = event.Time, step()
		case semconv.EventPreempted:
			r.Evictions = append(r.Evictions, Eviction{Preempted: event.Time, Step: step()})
		case semconv.EventResumed:
			if n := len(r.Evictions); n > 0 {
				r.Evictions[n-1].Resumed = event.Time
			}
		}
	}
	return leftOut
}
