package llmhttp

import (
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// describe reports the counts and times that the server gave for a sequence.
func (x *exchange) describe(s *sequence, said llmwire.Sequence) {
	var estimated []string
	facts := otelllm.Facts{PromptTokens: said.Usage.Prompt}
	if said.Usage.CacheKnown {
		facts.CachedTokens = spans.Known(said.Usage.Cached)
	}
	if said.Usage.Output > 0 {
		facts.OutputTokens = spans.Known(said.Usage.Output)
	}
	if said.Estimated {
		estimated = append(estimated, "output_tokens")
	}

	loaded := x.arrived.Add(x.reply.Load)
	if x.reply.Load > 0 {
		s.request.StartStage(semconv.StageModelLoad, otelllm.At(x.arrived)).End(otelllm.At(earlier(loaded, x.lastWrite)))
	}
	if said.Prefill > 0 {
		// Servers give durations but no times, so the phases are laid out
		// backwards from the end of the reply. What is left over was the queue.
		first := x.lastWrite.Add(-said.Decode)
		var heldBack time.Duration
		if s.firstChunk.IsZero() {
			facts.FirstToken, facts.LastToken = first, x.lastWrite
			estimated = append(estimated, "first_token")
		} else {
			// Ollama sends nothing until a tool call is whole. That was no queue.
			first, heldBack = s.firstChunk, max(s.firstChunk.Sub(first), 0)
		}
		facts.Scheduled = first.Add(-said.Prefill)
		facts.Queued = earlier(loaded.Add(heldBack), facts.Scheduled)
		estimated = append(estimated, "queue")
	} else if s.firstChunk.IsZero() && said.Usage.Output > 0 {
		// Nothing divides the request's time, so all of it is booked as prefill.
		estimated = append(estimated, "budget")
	}

	if facts.Estimated = len(estimated) > 0; facts.Estimated {
		trace.SpanFromContext(s.ctx).SetAttributes(semconv.EstimatedValues.StringSlice(estimated))
	}
	s.request.Update(facts)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
