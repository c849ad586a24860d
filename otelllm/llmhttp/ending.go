package llmhttp

import (
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
)

// The error types, besides HTTP status codes. A server's own words are not used,
// since they may quote the prompt.
const (
	errorInReply    = "error_in_reply"
	incompleteReply = "incomplete_reply"
)

const statusKey attribute.Key = "http.response.status_code"

// end reports how the exchange ended, and returns whether the server took the
// request, and as which model.
func (x *exchange) end(panicked bool) (named string, served bool) {
	// A client that has its whole reply may hang up before the handler returns.
	left := x.unheard || x.ctx.Err() != nil && x.unwritten != 0
	now := otelllm.At(x.engine.Now())
	if !left && !panicked {
		x.onHeader(http.StatusOK, nil) // as net/http does for a silent handler
	}
	if x.reply != nil {
		x.reply.End(left || panicked || x.unwritten > 0)
	}
	if !x.started && (x.reply == nil || x.succeeded() && x.reply.NoInference && !x.reply.Failed) {
		return "", false
	}
	x.start()
	defer x.slots.leave(&x.place)
	defer x.request.End(now)
	if x.status != 0 {
		trace.SpanFromContext(x.ctx).SetAttributes(statusKey.Int(x.status))
	}

	switch {
	case !x.succeeded():
		x.endUnanswered(now)
		return "", false
	case x.handlerReports():
		if panicked && !left {
			x.request.Fail(incompleteReply, now)
		}
		return x.model.asked, true
	}
	x.endAnswered(left, panicked, now)
	return x.reply.Model, !x.reply.Failed
}

// endAnswered ends a request by what its reply said.
func (x *exchange) endAnswered(left, panicked bool, now otelllm.CallOption) {
	if x.reply.Problem != "" {
		x.engine.Dropped("response_"+string(x.reply.Problem), 1)
	}
	if len(x.sequences) > 0 {
		x.identify() // the id may have come after the first output
	}
	all := x.reply.Sequences(x.info.N)
	x.sequence(len(all) - 1) // start them all before any ends
	for i, said := range all {
		s := x.sequence(i)
		x.recognize(s.visit)
		x.describe(s, said)
		x.conclude(s.request, x.finishOf(said), left, panicked, now)
		s.request.End(now)
	}
}

// endUnanswered ends a request whose status was not a success, or was never sent.
func (x *exchange) endUnanswered(now otelllm.CallOption) {
	if x.reply != nil && !x.handlerReports() {
		x.identify()
		x.request.Update(counts(x.reply.Usage)) // an error may say what it has spent
	}
	x.request.Update(otelllm.Facts{Server: x.model.server})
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

// finishOf corrects the servers that call a reply of the Responses API completed even at its limit.
func (x *exchange) finishOf(said llmwire.Sequence) llmwire.Finish {
	if said.Reason == "completed" && !said.Estimated && x.info.MaxTokens > 0 && said.Usage.Output == x.info.MaxTokens {
		return llmwire.Length
	}
	return said.Finish
}

// conclude gives a sequence its outcome. What the server said of it comes
// first, then what happened to the connection.
func (x *exchange) conclude(request *otelllm.Request, finish llmwire.Finish, left, panicked bool, now otelllm.CallOption) {
	switch {
	case x.reply.Failed, finish == llmwire.Error:
		request.Fail(errorInReply, now)
	case finish == llmwire.Length:
		request.Finish(otelllm.Length, now)
	case finish == llmwire.Stop, finish == llmwire.Unfinished && x.reply.Done:
		request.Finish(otelllm.Stop, now)
	case finish == llmwire.Abort, left:
		request.Abort(now)
	case x.reply.EndUnread && !panicked && x.unwritten <= 0:
		// The end may be in the part that was not read. The status says success.
		request.Finish(otelllm.Stop, now)
	default:
		request.Fail(incompleteReply, now)
	}
}
