package llmhttp

import (
	"cmp"
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// The error types, besides HTTP status codes. A server's own words are not used,
// since they may quote the prompt.
const (
	errorInReply    = "error_in_reply"
	incompleteReply = "incomplete_reply"
)

const statusKey attribute.Key = "http.response.status_code"

// end reports how the exchange ended.
func (x *exchange) end() {
	// A client that has its whole reply may hang up before the handler returns.
	left := x.unheard || x.ctx.Err() != nil && x.unwritten != 0
	now := otelllm.At(x.engine.Now())
	if !left && !x.panicked {
		x.onHeader(http.StatusOK, nil) // as net/http does for a silent handler
	}
	if x.reply != nil {
		x.reply.End(left || x.panicked || x.unwritten > 0)
	}
	if x.visit == nil && (x.reply == nil || x.succeeded() && x.reply.NoInference && !x.reply.Failed) {
		return
	}
	x.start()
	defer x.slots.leave(x)
	defer x.request.End(now)
	if x.status != 0 {
		trace.SpanFromContext(x.ctx).SetAttributes(statusKey.Int(x.status))
	}

	switch {
	case !x.succeeded():
		x.endUnanswered(now)
	case !x.handlerReports():
		x.endAnswered(left, now)
	case x.panicked && !left:
		x.request.Fail(incompleteReply, now)
	default:
		x.served(x.model, x.name)
	}
}

// endAnswered ends a request by what its reply said.
func (x *exchange) endAnswered(left bool, now otelllm.CallOption) {
	if x.reply.Problem != "" {
		x.engine.Dropped("response_"+string(x.reply.Problem), 1)
	}
	all := x.reply.Sequences(x.info.N)
	x.choice(len(all) - 1) // start them all before any ends
	x.identify()           // the id may have come after the first output
	for i, said := range all {
		s := x.sequences[i]
		x.recognize(s.visit)
		x.describe(s, said)
		// What the server said of the outcome comes first, then what happened to the connection.
		switch {
		case x.reply.Failed, said.Finish == spans.Error:
			s.request.Fail(errorInReply, now)
		case said.Reason == "completed" && !said.Estimated && x.info.MaxTokens > 0 && said.Usage.Output == x.info.MaxTokens:
			s.request.Finish(spans.Length, now) // servers call a reply of the Responses API completed even at its limit
		case said.Finish.Success(), said.Finish == "" && x.reply.Done:
			s.request.Finish(cmp.Or(said.Finish, spans.Stop), now)
		case said.Finish == spans.Abort, left:
			s.request.Abort(now)
		case x.reply.EndUnread && !x.panicked && x.unwritten <= 0:
			// The end may be in the part that was not read. The status says success.
			s.request.Finish(spans.Stop, now)
		default:
			s.request.Fail(incompleteReply, now)
		}
		s.request.End(now)
	}
	if !x.reply.Failed {
		x.served(x.model, x.reply.Model)
	}
}

// endUnanswered ends a request whose status was not a success, or was never sent.
func (x *exchange) endUnanswered(now otelllm.CallOption) {
	if x.reply != nil && !x.handlerReports() {
		x.identify()
		x.request.Update(counts(x.reply.Usage)) // an error may say what it has spent
	}
	x.request.Update(otelllm.Facts{Server: x.serverKind})
	switch {
	case x.ctx.Err() != nil && (x.status == 0 || x.unheard):
		// The client left first, which End makes an abort.
	case x.status == 0:
		x.request.Fail(incompleteReply, now)
	case x.status >= http.StatusInternalServerError:
		x.request.Fail(strconv.Itoa(x.status), now)
	default:
		x.request.Reject(strconv.Itoa(x.status), now)
	}
}
