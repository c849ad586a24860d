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
	facts := counts(said.Usage)
	facts.FinishReason = said.Reason
	facts.HiddenTokens = said.Hidden
	var estimated []string
	if said.Estimated {
		estimated = append(estimated, "output_tokens")
	}

	load := min(x.reply.Load, x.reply.Now.Sub(x.arrived))
	facts.ModelLoad = load
	loaded := x.arrived.Add(load)
	if x.reply.Load > 0 {
		s.request.StartStage(semconv.StageModelLoad, otelllm.At(x.arrived)).End(otelllm.At(loaded))
	}
	estimated = append(estimated, x.layOut(&facts, said, s.firstChunk, loaded)...)

	if facts.Estimated = len(estimated) > 0; facts.Estimated {
		trace.SpanFromContext(s.ctx).SetAttributes(semconv.EstimatedValues.StringSlice(estimated))
	}
	s.request.Update(facts)
}

func counts(usage llmwire.Usage) otelllm.Facts {
	facts := otelllm.Facts{PromptTokens: usage.Prompt}
	if usage.CacheKnown {
		facts.CachedTokens = spans.Known(usage.Cached)
	}
	if usage.Output > 0 {
		facts.OutputTokens = spans.Known(usage.Output)
	}
	return facts
}

// layOut sets the times in facts, and names what it had to infer. Servers give
// durations but no times, so those are laid out backwards from the reply.
func (x *exchange) layOut(facts *otelllm.Facts, said llmwire.Sequence, firstChunk, loaded time.Time) (estimated []string) {
	ended := x.reply.Now
	if said.Prefill == 0 {
		if said.Inference > 0 {
			facts.Scheduled = ended.Add(-said.Inference)
		}
		if said.Inference > 0 && said.QueueKnown {
			facts.Queued = facts.Scheduled.Add(-said.Queue)
		}
		if firstChunk.IsZero() && said.Usage.Output > 0 {
			return []string{"budget"} // nothing divides the work, so it is all booked as prefill
		}
		return nil
	}

	first := ended.Add(-said.Decode)
	var heldBack time.Duration
	if firstChunk.IsZero() {
		facts.FirstToken, facts.LastToken = first, ended
		estimated = append(estimated, "first_token")
	} else {
		// Ollama sends nothing until a tool call is whole. That was no queue.
		first, heldBack = firstChunk, max(firstChunk.Sub(first), 0)
	}
	facts.Scheduled = first.Add(-said.Prefill)
	switch {
	case said.QueueKnown:
		facts.Queued = facts.Scheduled.Add(-said.Queue)
	case x.reply.LoadUnknown:
		// What is left over was a queue, or the model's load.
		estimated = append(estimated, "budget")
	default:
		facts.Queued = earlier(loaded.Add(heldBack), facts.Scheduled)
		estimated = append(estimated, "queue")
	}
	return estimated
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
