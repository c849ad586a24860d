package llmwire

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"
)

// A Reply is what a server has said so far, less the text.
type Reply struct {
	ID, Model string
	// Choices are the sequences, by index.
	Choices []Choice
	// Usage covers all the choices. llama.cpp reports on each instead.
	Usage Usage
	// Load is how long the request waited for its model to be ready.
	Load time.Duration
	// Done is set once the reply is known to be whole.
	Done bool
	// Failed is set if the reply holds an error.
	Failed bool

	latest  int      // the choice last heard of
	outputs []output // those of the document being read
}

// A Choice is one generated sequence.
type Choice struct {
	// Chunks counts the streamed pieces that held output.
	Chunks int
	// Finish is why it ended.
	Finish Finish
	// Usage is set if the server reports on each choice.
	Usage Usage
	// Prefill and Decode are the server's own measures, or 0.
	Prefill, Decode time.Duration
}

// Usage counts tokens. A count of 0 is unknown: Ollama fills its chunks with
// zeros, and no request has an empty prompt.
type Usage struct {
	// Prompt includes Cached.
	Prompt, Cached, Output int
	// CacheKnown tells a miss from a server that is silent about its cache.
	CacheKnown bool
}

// Finish is the reason that a sequence ended.
type Finish int

// The reasons, in rising order of gravity.
const (
	Unfinished Finish = iota
	Stop
	Length
	Abort
	Error
)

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

// finish ends a choice for a reason in any of the APIs' words, if there is one.
func (r *Reply) finish(index int, reason string) {
	switch reason {
	case "":
	case "length", "limit", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded":
		r.choice(index).Finish = Length
	case "abort", "cancelled":
		r.choice(index).Finish = Abort
	case "error", "failed":
		r.choice(index).Finish = Error
	default: // an end of sequence, a stop string, a tool call, a filter
		r.choice(index).Finish = Stop
	}
}

// identify takes the reply's id and model from the first object that has them.
func (r *Reply) identify(object gjson.Result) {
	if r.ID == "" {
		r.ID = name(object.Get("id"))
	}
	if r.Model == "" {
		r.Model = name(object.Get("model"))
	}
}

// update takes in newer counts. They are running totals, so they replace the
// older ones.
func (u *Usage) update(prompt int, cached, output gjson.Result) {
	u.Prompt = cmp.Or(prompt, u.Prompt)
	u.Output = cmp.Or(count(output), u.Output)
	if cached.Type == gjson.Number {
		u.Cached, u.CacheKnown = count(cached), true
	}
	u.Cached = min(u.Cached, u.Prompt)
}
