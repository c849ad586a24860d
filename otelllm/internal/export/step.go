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

// Windows puts an engine's steps in windows, which are traces of consecutive steps. The
// sampler decides once for each, so an unsampled step never reaches the tracer.
type Windows struct {
	Tracer *Tracer
	Engine *spans.Engine
	// Later takes the costly work of ending a span.
	Later func(func())

	// These are of the open window. span is nil if there is none.
	span       trace.Span
	ctx        context.Context
	sampled    bool
	began      time.Time
	start, end time.Duration
	spans      int
}

// Add puts a step in a window. If that is sampled, it starts the step's span,
// whose id the step's members are about to note.
func (w *Windows) Add(span *StepSpan, rec *spans.Step, start, end time.Duration) {
	w.CloseIfOld(start)
	if w.spans+1+len(rec.Phases) > maxWindowSpans || start < w.start {
		w.Close()
	}
	if w.span == nil {
		w.ctx, w.span = w.Tracer.start(context.Background(), semconv.SpanScheduler, trace.WithTimestamp(rec.Start))
		w.sampled, w.began, w.start, w.end, w.spans = decision(w.span).Exported, rec.Start, start, start, 1
	}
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
	_, span.span = w.Tracer.start(w.ctx, semconv.SpanStep, trace.WithTimestamp(began))
	rec.Export = decision(span.span)
}

// CloseIfOld closes a window that is too old for a step that starts now.
func (w *Windows) CloseIfOld(now time.Duration) {
	if now-w.start >= maxWindowAge {
		w.Close()
	}
}

// Close closes the open window, if any.
func (w *Windows) Close() {
	span, end := w.span, w.began.Add(w.end-w.start)
	if span != nil && span.IsRecording() {
		w.Later(func() {
			span.SetAttributes(w.Engine.AppendAttributes(nil)...)
			w.Tracer.end(span, end)
		})
	}
	w.span = nil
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
