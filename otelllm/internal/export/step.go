package export

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// A window is as large as a trace viewer still shows well, and short enough
	// for a tail sampler to see all of it.
	maxWindowSpans = 500
	// maxWindowAge is how long after a window's start a step may still start in it.
	maxWindowAge = 5 * time.Second
	maxLinks     = 32
)

// A Window is a trace of consecutive steps. The sampler decides once for all of
// them, so an unsampled step never reaches the tracer. The zero Window is closed.
type Window struct {
	span       trace.Span
	ctx        context.Context
	sampled    bool
	began      time.Time
	start, end time.Duration
	spans      int
}

// Open opens the window at a time, which is also given as a moment.
func (w *Window) Open(t *Tracer, on time.Time, at time.Duration) {
	*w = Window{began: on, start: at, end: at, spans: 1}
	w.ctx, w.span = t.start(context.Background(), semconv.SpanScheduler, trace.WithTimestamp(on))
	w.sampled = decision(w.span).Exported
}

// Old reports whether the window is open, and too old for a step that starts now.
func (w *Window) Old(now time.Duration) bool { return w.span != nil && now-w.start >= maxWindowAge }

// Takes reports whether the window is open, and a step that started at the given
// moment belongs in it.
func (w *Window) Takes(rec *spans.Step, start time.Duration) bool {
	return w.span != nil && w.spans+1+len(rec.Phases) <= maxWindowSpans && start >= w.start && !w.Old(start)
}

// Add puts a step in the window. If that is sampled, it starts the step's span,
// whose id the step's members are about to note.
func (w *Window) Add(t *Tracer, span *StepSpan, rec *spans.Step, start, end time.Duration) {
	w.spans += 1 + len(rec.Phases)
	w.end = max(w.end, end)
	if !w.sampled {
		return
	}
	// Counting from the window's start keeps the step inside it, whatever the
	// wall clock has done since.
	began := w.began.Add(start - w.start)
	for i := range rec.Phases {
		phase := &rec.Phases[i]
		phase.Start = began.Add(phase.Start.Sub(rec.Start))
	}
	rec.Start = began
	_, span.span = t.start(w.ctx, semconv.SpanStep, trace.WithTimestamp(began))
	rec.Export = decision(span.span)
}

// Close closes the window, and returns it if its span is yet to be exported.
func (w *Window) Close() (closed Window, due bool) {
	closed, *w = *w, Window{}
	return closed, closed.span != nil && closed.span.IsRecording()
}

// Export ends the span of a window that Close returned.
func (w *Window) Export(t *Tracer, engine *spans.Engine) {
	w.span.SetAttributes(engine.AppendAttributes(nil)...)
	t.end(w.span, w.began.Add(w.end-w.start))
}

// A StepSpan is the span of a sampled step. It can be used again after Export.
type StepSpan struct {
	span  trace.Span
	links []spans.Ref
}

// Link links the span to a member's, or counts in the record that it has too many.
func (s *StepSpan) Link(rec *spans.Step, member spans.Ref) {
	if len(s.links) < maxLinks {
		s.links = append(s.links, member)
	} else {
		rec.LinksOmitted++
	}
}

// Export fills the span from the step's record, makes its phases, and ends it.
func (s *StepSpan) Export(t *Tracer, rec *spans.Step) {
	buf := attributeBuffers.Get().(*attributeBuffer)
	defer attributeBuffers.Put(buf)
	s.span.SetAttributes(rec.AppendAttributes(buf[:0])...)
	for _, member := range s.links {
		s.span.AddLink(linkTo(member))
	}
	if rec.CacheReset {
		s.span.AddEvent(semconv.EventCacheReset, trace.WithTimestamp(rec.Start))
	}
	if rec.ErrorType != "" {
		s.span.SetStatus(codes.Error, rec.ErrorType)
	}
	if len(rec.Phases) > 0 {
		ctx := trace.ContextWithSpan(context.Background(), s.span)
		for _, phase := range rec.Phases {
			_, span := t.start(ctx, phase.Name, trace.WithTimestamp(phase.Start))
			if phase.Rank.Known {
				span.SetAttributes(semconv.Rank.Int(phase.Rank.Value))
			}
			t.end(span, phase.Start.Add(phase.Duration))
		}
	}
	t.end(s.span, rec.End)
	s.span, s.links = nil, s.links[:0]
}
