package spans

import (
	"cmp"
	"iter"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
)

var (
	requestRows = sync.Pool{New: func() any { return NewRow((*Request)(nil)) }}
	stepRows    = sync.Pool{New: func() any { return NewRow((*Step)(nil)) }}
	engineRows  = sync.Pool{New: func() any { return NewRow((*Engine)(nil)) }}
	keyStepRows = sync.Pool{New: func() any { return newKeyStepRow() }}
)

func encode(dst []attribute.KeyValue, rows *sync.Pool, record Record) []attribute.KeyValue {
	row := rows.Get().(*Row)
	defer rows.Put(row)
	row.Load(record)
	return appendAttributes(dst, row.attributes)
}

// AppendAttributes appends the attributes of the request's span to dst.
func (r *Request) AppendAttributes(dst []attribute.KeyValue) []attribute.KeyValue {
	return r.appendDerived(encode(dst, &requestRows, r))
}

// AppendAttributes appends the attributes of the step's span to dst.
func (s *Step) AppendAttributes(dst []attribute.KeyValue) []attribute.KeyValue {
	return encode(dst, &stepRows, s)
}

// AppendAttributes appends the attributes of the engine's scheduler spans to dst.
func (e *Engine) AppendAttributes(dst []attribute.KeyValue) []attribute.KeyValue {
	return encode(dst, &engineRows, e)
}

// appendDerived adds what follows from the fields, in the form and under the names by
// which people and other tools look for it.
func (r *Request) appendDerived(dst []attribute.KeyValue) []attribute.KeyValue {
	add := func(kv attribute.KeyValue, known bool) {
		if known {
			dst = append(dst, kv)
		}
	}
	text := func(key attribute.Key, s string) { add(key.String(s), s != "") }
	seconds := func(key attribute.Key, measure func() (time.Duration, bool)) {
		took, known := measure()
		add(key.Float64(toSeconds(took)), known)
	}
	add(semconv.PromptTokens.Int(r.PromptTokens.Value), r.PromptTokens.Known)
	add(semconv.CompletionTokens.Int(r.OutputTokens.Value), r.OutputTokens.Known)
	add(semconv.ChoiceCount.Int(r.N), r.N > 1)
	reason := cmp.Or(r.FinishReason, string(r.Outcome))
	add(semconv.FinishReasons.StringSlice([]string{reason}), reason != "")
	seconds(semconv.TimeInQueue, r.QueueTime)
	seconds(semconv.TimeInPrefill, r.PrefillTime)
	seconds(semconv.TimeInInference, r.InferenceTime)
	text(semconv.Steps, formatRanges(r.Steps))
	culprit, _ := r.WorstGap.Culprit()
	text(semconv.Culprit, culprit.ID)
	main, _ := r.MainCause()
	text(semconv.Cause, string(main.Cause))
	text(semconv.Summary, r.Summary())
	return dst
}

// A keyStepRow is the attributes of an event.
type keyStepRow struct {
	table
	step KeyStep
}

func newKeyStepRow() *keyStepRow {
	row := new(keyStepRow)
	row.step.fields(&row.table)
	return row
}

// Events yields the events of the request's span. An event's attributes are
// valid until the next one; they are kept in buf if they fit.
func (r *Request) Events(buf []attribute.KeyValue) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		row := keyStepRows.Get().(*keyStepRow)
		defer keyStepRows.Put(row)
		more := true
		event := func(name string, at time.Time, step *KeyStep) {
			if !more || at.IsZero() {
				return
			}
			attrs := buf[:0]
			if step != nil && step.Number != 0 {
				row.step = *step
				attrs = appendAttributes(attrs, row.fields)
			}
			more = yield(Event{Name: name, Time: at, Attributes: attrs})
		}
		event(semconv.EventQueued, r.Queued, nil)
		event(semconv.EventScheduled, r.Scheduled, &r.FirstStep)
		event(semconv.EventFirstToken, r.FirstToken, &r.FirstTokenStep)
		for i := range r.Evictions {
			eviction := &r.Evictions[i]
			event(semconv.EventPreempted, eviction.Preempted, &eviction.Step)
			event(semconv.EventResumed, eviction.Resumed, nil)
		}
		event(semconv.EventWorstGap, r.WorstGap.Ended, &r.WorstGap.Step)
		event(semconv.EventFinished, r.Finished, nil)
	}
}
