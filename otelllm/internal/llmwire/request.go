package llmwire

import (
	"strings"

	"github.com/tidwall/gjson"
)

// A Request holds the parameters of an inference request. Each is zero if the
// client did not give it.
type Request struct {
	Model     string
	MaxTokens int
	N         int
}

// ReadRequest reads a request body. Of one that is cut short it returns what
// came before the cut, and ok is false.
//
// The body is not validated: the request waits for this call, and the server
// is about to do that anyway.
func ReadRequest(body string) (req Request, ok bool) {
	body = strings.TrimSpace(strings.TrimPrefix(body, byteOrderMark))
	if !strings.HasPrefix(body, "{") {
		return req, false
	}
	for key, value := range gjson.Parse(body).ForEach {
		switch key.Str {
		case "model":
			req.Model = name(value)
		case "max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict":
			req.MaxTokens = max(req.MaxTokens, count(value))
		case "options":
			req.MaxTokens = max(req.MaxTokens, count(value.Get("num_predict")))
		case "n", "n_cmpl":
			req.N = min(count(value), maxChoices)
		}
	}
	return req, strings.HasSuffix(body, "}")
}
