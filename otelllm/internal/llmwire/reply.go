package llmwire

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"
)

// A Reply is what a server has said so far, less the text.
type Reply struct {
	ID, Model string
	// Server is [spans.ServerOllama], [spans.ServerLlamaCpp] or empty.
	Server string
	// Engine is vLLM's hash of its configuration, which a model's adapters share.
	Engine string
	// Single is for the caller to set if one sequence was asked for. A choice's index
	// is then ignored, since older TGI numbers its tokens there.
	Single bool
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

	python       bool // so it is not Ollama, though SGLang has its routes
	partial      bool // the last document says that the generation has not ended
	endsSilently bool // the stream has no last event
	// These describe the last document: it told of a model's load, or it had a count
	// that is to be added to the earlier ones.
	notice, addsUp bool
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
	// Finish is why it ended, and Reason the server's own word for that.
	Finish Finish
	Reason string
	// Usage and Timings are set if the server reports on each choice.
	Usage Usage
	Timings

	size int // so far, in a stream whose events repeat what came before
}

// Usage counts tokens. A count of 0 is unknown: Ollama fills its chunks with
// zeros, and no request has an empty prompt.
type Usage struct {
	// Prompt includes Cached, and Output includes Reasoning.
	Prompt, Cached, Output, Reasoning int
	// CacheKnown tells a miss from a server that is silent about its cache.
	CacheKnown bool
}

// update takes in newer counts. They are running totals, so they replace the
// older ones.
func (u *Usage) update(prompt int, cached gjson.Result, output int) {
	u.Prompt = cmp.Or(prompt, u.Prompt)
	u.Output = cmp.Or(output, u.Output)
	if cached.Type == gjson.Number && prompt > 0 {
		u.Cached, u.CacheKnown = count(cached), true
	}
	u.Cached = min(u.Cached, u.Prompt)
}

// Timings are the server's own measures, or 0.
type Timings struct {
	Queue, Prefill, Decode time.Duration
	// Inference is the prefill and the decode, from a server that gives only their sum.
	Inference time.Duration
	// FirstToken is the time to the first token, with any queue before it.
	FirstToken time.Duration
	// QueueKnown tells an empty queue from a server that is silent about it.
	QueueKnown bool
}

func (t *Timings) update(queue, prefill, decode gjson.Result, unit time.Duration) {
	if queue.Type == gjson.Number && (queue.Num == 0 || duration(queue, unit) > 0) {
		t.Queue, t.QueueKnown = duration(queue, unit), true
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
	if r.Single {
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
