package llmhttp

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// describe reports the counts and times that the server gave for a sequence.
func (x *exchange) describe(s *sequence, said llmwire.Choice) {
	facts := counts(said.Usage)
	facts.FinishReason, facts.ResponseID, facts.ResponseModel, facts.Server = said.Reason, x.reply.ID, x.reply.Model, x.serverKind
	facts.HiddenTokens = said.Hidden
	// It comes only now so that a handler that reports can give its own. The first sequence has the prefill.
	facts.Fingerprint, x.asked.Fingerprint = x.asked.Fingerprint, nil
	var estimated []string
	if said.Estimated {
		estimated = append(estimated, "output_tokens")
	}

	load := x.reply.Load
	if load == 0 && !x.reply.LastNotice.IsZero() {
		load = x.reply.LastNotice.Sub(x.arrived)
	}
	facts.ModelLoad = min(load, x.reply.Now.Sub(x.arrived))
	loaded := x.arrived.Add(facts.ModelLoad)
	if load > 0 {
		s.request.StartStage(semconv.StageModelLoad, otelllm.At(x.arrived)).End(otelllm.At(loaded))
	}

	// A reply of tool calls that were held back is no stream, whatever its framing.
	whole := said.Decode == 0 && said.Usage.Output > leastCallTokens*len(s.calls)
	if s.calls != nil && (whole || x.heldBack(said, s.firstChunk) > said.Decode/4) {
		s.calls, s.firstChunk = nil, time.Time{}
	}
	s.reportCalls()
	estimated = append(estimated, x.layOut(&facts, said, loaded, s.firstChunk)...)
	if facts.Estimated = len(estimated) > 0; facts.Estimated {
		trace.SpanFromContext(s.ctx).SetAttributes(semconv.EstimatedValues.StringSlice(slices.Compact(estimated)))
	}
	s.request.Update(facts)
}

func counts(usage llmwire.Usage) otelllm.Facts {
	output := spans.Optional[int]{Value: usage.Output, Known: usage.Output > 0}
	return otelllm.Facts{PromptTokens: usage.Prompt, CachedTokens: usage.Cached, OutputTokens: output}
}

// heldBack returns how long after the server's first token the first chunk came.
func (x *exchange) heldBack(said llmwire.Choice, firstChunk time.Time) time.Duration {
	return max(said.Decode-x.reply.Now.Sub(firstChunk), 0)
}

// layOut sets a sequence's times, and names what it had to infer. Servers give durations
// but no times, so those are laid out from the first chunk, if any, or else from the reply's ends.
func (x *exchange) layOut(facts *otelllm.Facts, said llmwire.Choice, loaded, first time.Time) (estimated []string) {
	ended := x.reply.Now
	switch {
	case !first.IsZero():
		// A parser or a buffer may have kept the first tokens. That was work, and no queue.
		if held := x.heldBack(said, first); held >= cause.UnusualExcess {
			first = first.Add(-held)
			facts.HiddenTokens = max(facts.HiddenTokens, int(float64(said.Usage.Output)*held.Seconds()/said.Decode.Seconds()))
		}
	case said.Prefill > 0 || said.FirstToken > 0 || said.Decode > 0:
		first = ended.Add(-said.Decode)
		soonest := loaded.Add(max(said.FirstToken, said.Queue.Value+said.Prefill))
		if said.Decode == 0 && said.Usage.Output > 1 || first.Before(soonest) {
			first = earlier(soonest, ended)
		}
		facts.FirstToken, facts.LastToken, estimated = first, ended, []string{"first_token"}
	case said.Usage.Output > 0:
		first, estimated = ended, []string{"budget"} // nothing divides the work, so it is all booked as prefill
	default:
		first = ended
	}

	switch {
	case said.Prefill > 0:
		facts.Scheduled = first.Add(-said.Prefill)
	case said.Inference > 0:
		facts.Scheduled = ended.Add(-said.Inference)
	case said.Queue.Known:
		facts.Scheduled = earlier(loaded.Add(said.Queue.Value), first)
	default:
		return estimated
	}
	switch {
	case said.Queue.Known:
		facts.Queued = facts.Scheduled.Add(-said.Queue.Value)
		return estimated
	case x.reply.LoadUnknown, said.Inference > 0:
		return append(estimated, "budget") // what is left over was a queue, or the model's load
	}
	facts.Queued = earlier(loaded, facts.Scheduled)
	return append(estimated, "queue")
}

func earlier(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
