package llmwire

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// An API is one inference endpoint.
type API struct {
	// Operation is the endpoint's name in the GenAI conventions.
	Operation string

	path string
	read func(*Reply, gjson.Result) // takes in one event, line or whole body
}

const (
	chat       = "chat"
	completion = "text_completion"
	embeddings = "embeddings"
)

// apis is searched in order, so a path comes before those that it ends with.
var apis = []API{
	{chat, "/chat/completions", readOpenAI},
	{completion, "/v1/completions", readOpenAI},
	{chat, "/responses", readResponses},
	{chat, "/v1/messages", readAnthropic},
	{chat, "/api/chat", readOllama},
	{completion, "/api/generate", readOllama},
	{embeddings, "/api/embed", readOllama},
	{embeddings, "/api/embeddings", readOllama},
	{embeddings, "/embeddings", readOpenAI},
	{embeddings, "/embedding", readOpenAI},
	{completion, "/completions", readBareCompletions},
	{completion, "/completion", readLlamaCpp},
	{completion, "/infill", readLlamaCpp},
}

// Match returns the API that r addresses, or nil if r asks for no inference.
// Only the end of the path counts: gateways mount these APIs under prefixes.
func Match(r *http.Request) *API {
	if r.Method != http.MethodPost {
		return nil
	}
	for i := range apis {
		if strings.HasSuffix(r.URL.Path, apis[i].path) {
			return &apis[i]
		}
	}
	return nil
}

// readBareCompletions reads /completions, which is llama.cpp's native API there
// and OpenAI's everywhere else.
func readBareCompletions(r *Reply, doc gjson.Result) {
	if doc.Get("choices").Exists() {
		readOpenAI(r, doc)
	} else {
		readLlamaCpp(r, doc)
	}
}
