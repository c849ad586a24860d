package llmwire

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

// A Reply is what a server has said so far, less the text.
type Reply struct {
	ID, Model string
	// Server is [spans.ServerOllama], [spans.ServerLlamaCpp] or empty.
	Server string
	// Engine is vLLM's hash of its configuration, which a model's adapters share.
	Engine string
	// Choices are the sequences, by index.
	Choices []Choice
	// Usage and Timings cover all the choices. Some servers report on each instead.
	Usage   Usage
	Timings Timings
	// Load is how long the request waited for its model to be ready. LoadUnknown
	// is set if the server loads models on demand, and did not say.
	Load        time.Duration
	LoadUnknown bool
	// Done is set once the reply is known to be whole.
	Done bool
	// Failed is set if the reply holds an error.
	Failed bool
	// NoInference is set if the server says that it ran no model for this reply.
	NoInference bool
	// InCall is set if the latest output is a tool call, or a piece of one.
	InCall bool
	// Now is the time of the next write, for the caller to set, and LastNotice when the
	// reply last said that its model was being loaded.
	Now, LastNotice time.Time

	// single is set if one sequence was asked for. A choice's index is then ignored,
	// since older TGI numbers its tokens there.
	single       bool
	python       bool // so it is not Ollama, though SGLang has its routes
	partial      bool // the last document says that the generation has not ended
	endsSilently bool // the stream has no last event
	addsUp       bool // the last document's count is to be added to the earlier ones
	// reasoned is set if the model is known to have reasoned, and sawReasoning if
	// some of that was streamed.
	reasoned, sawReasoning bool
	anthropicPrompt        anthropicPrompt

	latest  int      // the choice last heard of
	outputs []output // those of the document being read
}

// A Choice is one generated sequence.
type Choice struct {
	// Chunks counts the streamed pieces that held output.
	Chunks int
	// Finish is how it ended, if it has, and Reason the server's own word for that.
	Finish spans.Outcome
	Reason string
	// Usage and Timings are set if the server reports on each choice.
	Usage Usage
	Timings
	// [Reply.Sequences] sets these. Estimated says that Usage.Output is inferred from the chunks.
	// Hidden is the part of it that came before the first chunk, and was never sent. It is all
	// of it if the server does not say how much that was.
	Estimated bool
	Hidden    int

	size int // so far, in a stream whose events repeat what came before
}

// Usage counts tokens. A count of 0 is unknown: Ollama fills its chunks with
// zeros, and no request has an empty prompt.
type Usage struct {
	// Prompt includes Cached, and Output includes Reasoning.
	Prompt, Output, Reasoning int
	Cached                    spans.Optional[int]
}

// update takes in newer counts. They are running totals, so they replace the
// older ones.
func (u *Usage) update(prompt int, cached gjson.Result, output int) {
	u.Prompt = cmp.Or(prompt, u.Prompt)
	u.Output = cmp.Or(output, u.Output)
	if cached.Type == gjson.Number && prompt > 0 {
		u.Cached = spans.Known(count(cached))
	}
	u.Cached.Value = min(u.Cached.Value, u.Prompt)
}

// Timings are the server's own measures, or 0.
type Timings struct {
	Queue           spans.Optional[time.Duration]
	Prefill, Decode time.Duration
	// Inference is the prefill and the decode, from a server that gives only their sum.
	Inference time.Duration
	// FirstToken is the time to the first token, with any queue before it.
	FirstToken time.Duration
}

func (t *Timings) update(queue, prefill, decode gjson.Result, unit time.Duration) {
	if queue.Type == gjson.Number && (queue.Num == 0 || duration(queue, unit) > 0) {
		t.Queue = spans.Known(duration(queue, unit))
	}
	t.Prefill = cmp.Or(duration(prefill, unit), t.Prefill)
	t.Decode = cmp.Or(duration(decode, unit), t.Decode)
}

// An output is generated content in one document.
type output struct {
	choice  int
	content gjson.Result
	// index and total are the members that give the choice and the reply's output
	// tokens so far. They are set only if nothing else depends on them.
	index, total gjson.Result
}

// choice returns the choice with that index, adding it if it is new.
func (r *Reply) choice(index int) *Choice {
	r.latest = min(index, maxChoices-1)
	if r.single {
		r.latest = 0
	}
	for len(r.Choices) <= r.latest {
		r.Choices = append(r.Choices, Choice{})
	}
	return &r.Choices[r.latest]
}

// output notes content as an output of a choice, unless it is empty.
func (r *Reply) output(index int, content gjson.Result) {
	r.choice(index)
	if filled(content) {
		r.outputs = append(r.outputs, output{choice: r.latest, content: content})
	}
}

// outputIfGrown notes an output of a choice whose size so far, in any unit, is
// more than it was.
func (r *Reply) outputIfGrown(index, size int) {
	if c := r.choice(index); size > c.size {
		c.size = size
		r.outputs = append(r.outputs, output{choice: r.latest})
	}
}

// identify takes the reply's id and model from the first object that has them.
func (r *Reply) identify(object gjson.Result) {
	if r.ID == "" {
		r.ID = name(firstFilled(object, "id", "request_id"))
	}
	if r.Model == "" {
		r.Model = name(object.Get("model"))
	}
}

// oneWord is what a reason must be to be recorded. Anything else may quote the
// output, as older SGLang does with a stop string.
var oneWord = regexp.MustCompile(`^[\w.-]{1,64}$`)

// finish ends a choice for a reason in any of the APIs' words, if there is one.
func (r *Reply) finish(index int, reason gjson.Result) {
	if reason.IsObject() {
		reason = reason.Get("type")
	}
	if reason.Str == "" || reason.Str == "None" { // Triton's vLLM backend prints Python's
		return
	}
	c := r.choice(index)
	if oneWord.MatchString(reason.Str) {
		c.Reason = name(reason)
	}
	switch strings.ToLower(reason.Str) {
	case "length", "limit", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded",
		"maxpredictedtokensreached", "contextlengthreached":
		c.Finish = spans.Length
	case "abort", "aborted", "cancelled", "canceled", "interrupted", "server_interrupted":
		c.Finish = spans.Abort
	case "error", "failed", "insufficient_system_resource":
		c.Finish = spans.Error
	case "load", "unload": // Ollama's
		c.Finish, r.NoInference = spans.Stop, true
	default: // an end of sequence, a stop string, a tool call, a filter
		c.Finish = spans.Stop
	}
}

// isError reports whether doc is an error, in any of the APIs.
func isError(doc gjson.Result) bool {
	return filled(doc.Get("error")) || doc.Get("type").Str == "error" || doc.Get("object").Str == "error"
}
