package llmwire

import (
	"cmp"
	"regexp"

	"github.com/tidwall/gjson"
)

// tritonPath has the model's name, which Triton's requests do not.
var tritonPath = regexp.MustCompile(`/v2/models/([\w.-]{1,256})(?:/versions/\w+)?/generate`)

// readTriton reads Triton's generate and generate_stream. No event says that it is
// the last, and the counts and the reason come only if the client asks for them.
func readTriton(r *Reply, doc gjson.Result) {
	r.endsSilently = true
	r.Model = cmp.Or(r.Model, name(doc.Get("model_name")))
	r.output(0, doc.Get("text_output"))
	r.finish(0, doc.Get("finish_reason"))
	// In a stream, an event counts its own tokens only.
	output := r.Usage.Output + count(doc.Get("num_output_tokens"))
	r.Usage.update(count(doc.Get("num_input_tokens")), gjson.Result{}, output)
	r.addsUp = output > 0
}
