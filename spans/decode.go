package spans

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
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
	// Lists are more attributes, for a caller that has their items one by one.
	Lists []ListAttribute
	// TraceState is in W3C's form. A sampling threshold in it can raise the weight.
	TraceState string
	// Events may be left out: no metric depends on them. They bring a request's
	// key steps and evictions, and a step's cache reset.
	Events []Event
}

// A ListAttribute saves the copies that [attribute.SliceValue] makes.
type ListAttribute struct {
	Key   attribute.Key
	Items []attribute.Value
}

// An Event is a moment in a [Span].
type Event struct {
	Name       string
	Time       time.Time
	Attributes []attribute.KeyValue
}

// Decodable reports whether spans of this name can hold a request, a step or an engine,
// so that a caller need not convert the others.
func Decodable(name string) bool {
	return name == semconv.SpanRequest || name == semconv.SpanStep || name == semconv.SpanScheduler
}

var errNoOutcome = errors.New("attribute " + string(semconv.Outcome) + " is missing or unknown")

// Decode returns the record that a span was made from. It returns nil for a
// span that holds none, such as a phase or another program's span of the same
// name, and an error for one whose attributes are malformed. The record keeps
// none of the span's slices. Records may share an Engine, so do not change it.
func Decode(span *Span) (Record, error) { return DecodeInto(span, nil, nil) }

// DecodeInto is like [Decode], but a request or a step overwrites the one that is given.
// That saves a caller which keeps no record a fifth of the time.
func DecodeInto(span *Span, r *Request, s *Step) (Record, error) {
	record, leftOut, err := salvage(span, r, s)
	if r, ok := record.(*Request); ok && r.Outcome == "" {
		return nil, span.Malformed(errNoOutcome)
	}
	if len(leftOut) > 0 {
		return nil, leftOut[0]
	}
	return record, err
}

// Salvage is like [Decode], but leaves out the attributes that are malformed, and
// says why. It also takes a recorder's span of a request that is still open.
func Salvage(span *Span) (record Record, leftOut []error, err error) { return salvage(span, nil, nil) }

func salvage(span *Span, r *Request, s *Step) (record Record, leftOut []error, err error) {
	export := Export{Span: span.Ref, Exported: true}
	switch span.Name {
	case semconv.SpanRequest:
		r = orNew(r)
		*r, record = Request{Export: export, Arrived: span.Start, Ended: span.End}, r
		leftOut, err = r.decode(span)
	case semconv.SpanStep:
		s = orNew(s)
		*s = Step{Export: export, Start: span.Start, End: span.End}
		record, leftOut = s, decode(s, &stepTables, span.Attributes, span.Lists)
		s.Weight = resampledWeight(s.Weight, span.TraceState)
		s.CacheReset = slices.ContainsFunc(span.Events, func(e Event) bool { return e.Name == semconv.EventCacheReset })
	case semconv.SpanScheduler:
		record = new(Engine)
		leftOut = decode(record, &engineTables, span.Attributes, span.Lists)
	case semconv.SpanLoss:
		record = &Loss{Start: span.Start, End: span.End}
		leftOut = decode(record, &lossTables, span.Attributes, span.Lists)
	default:
		return nil, nil, nil
	}
	switch engine, _, _ := Extent(record); {
	case engine != nil && engine.Run == "":
		return nil, nil, nil
	case err != nil:
		return nil, nil, span.Malformed(err)
	}
	return record, project(leftOut, span.Malformed), nil
}

func orNew[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}

// Malformed returns an error that names the span.
func (s *Span) Malformed(problem error) error {
	return fmt.Errorf("%s span %s: %w", s.Name, s.SpanID, problem)
}

func (r *Request) decode(span *Span) (leftOut []error, err error) {
	leftOut = decode(r, &requestTables, span.Attributes, span.Lists)
	r.Weight = resampledWeight(r.Weight, span.TraceState)
	// A span that ends before it starts has no duration worth trusting. This way
	// its end-to-end time is negative too, and is dropped as such.
	if span.End.Before(span.Start) {
		r.Finished = r.Ended
	}
	if undecided := r.State != StateDone && r.Outcome == ""; !undecided && !slices.Contains(Outcomes(), r.Outcome) {
		return nil, errNoOutcome
	}
	for _, event := range span.Events {
		if step := r.addEvent(event); step != nil {
			leftOut = append(leftOut, decode((*eventStep)(step), &eventTables, event.Attributes, nil)...)
		}
	}
	return leftOut, nil
}

// addEvent returns the key step that the event describes, if it does.
func (r *Request) addEvent(event Event) *KeyStep {
	switch event.Name {
	case semconv.EventScheduled:
		return &r.FirstStep
	case semconv.EventFirstToken:
		return &r.FirstTokenStep
	case semconv.EventWorstGap:
		r.WorstGap.Ended = event.Time
		return &r.WorstGap.Step
	case semconv.EventPreempted:
		r.Evictions = append(r.Evictions, Eviction{Preempted: event.Time})
		return &r.Evictions[len(r.Evictions)-1].Step
	case semconv.EventResumed:
		if n := len(r.Evictions); n > 0 {
			r.Evictions[n-1].Resumed = event.Time
		}
	}
	return nil
}

// resampledWeight is the weight of a span that a later sampler, such as a Collector's, may
// have thinned. It takes the weight that the span was exported with, and its trace state now.
// A consistent sampler's threshold stands for all the sampling so far, ours
// included, so the two weights are not multiplied.
func resampledWeight(weight float64, traceState string) float64 {
	if weight == 0 {
		return 0 // The span was only kept, and the sampled ones stand for it.
	}
	return max(weight, thresholdWeight(traceState))
}

// thresholdWeight reads OpenTelemetry's sampling threshold, as in "ot=th:c". It
// is a fraction in hex: the share of traces that the samplers turned away. The
// result is 0 if there is none that makes sense.
func thresholdWeight(traceState string) float64 {
	for member := range strings.SplitSeq(traceState, ",") {
		fields, isOT := strings.CutPrefix(strings.TrimSpace(member), "ot=")
		if !isOT {
			continue
		}
		for field := range strings.SplitSeq(fields, ";") {
			digits, isThreshold := strings.CutPrefix(field, "th:")
			if !isThreshold || len(digits) > 14 {
				continue
			}
			rejected, err := strconv.ParseUint(digits, 16, 64)
			all := uint64(1) << (4 * len(digits))
			if weight := float64(all) / float64(all-rejected); err == nil && weight <= math.MaxUint32 {
				return weight
			}
		}
	}
	return 0
}
