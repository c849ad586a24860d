package llmwire

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// An API is one inference endpoint.
type API struct {
	// Operation is the endpoint's name in the GenAI conventions, or in their style.
	Operation string

	path   string
	read   func(*Reply, gjson.Result) // takes in one event, line or whole body
	traits traits
}

type traits int

const (
	// loadsModels marks a route on which a call without input only loads or
	// unloads a model.
	loadsModels traits = 1 << iota
	// commonWord marks a path that other services' routes end in too, as
	// LiteLLM's /key/generate does.
	commonWord
	// rootOnly marks a path that, under a prefix, is more often a tokenizer's.
	rootOnly
	// freeForm marks a route whose reply may be plain text or audio.
	freeForm
)

const (
	chat       = "chat"
	completion = "text_completion"
	embeddings = "embeddings"
)

// apis is searched in order, so a path comes before those that it ends with.
var apis = []API{
	{chat, "/chat/completions", readOpenAI, 0},
	{chat, "/chat/completions/batch", readOpenAI, 0},
	{completion, "/v1/completions", readOpenAI, 0},
	{chat, "/responses", readResponses, 0},
	{chat, "/v1/messages", readAnthropic, 0},
	{chat, "/api/v1/chat", readLMStudio, 0},
	{chat, "/api/chat", readOllama, loadsModels},
	{completion, "/api/generate", readOllama, loadsModels},
	{embeddings, "/api/embed", readOllamaEmbeddings, loadsModels},
	{embeddings, "/api/embeddings", readOllamaEmbeddings, loadsModels},
	{completion, "/completions", readByContent, 0},
	{completion, "/completion", readLlamaCpp, 0},
	{completion, "/infill", readLlamaCpp, 0},
	{completion, "/generate", readByContent, commonWord},
	{completion, "/generate_stream", readByContent, 0},
	{embeddings, "/embeddings", readPooling, 0},
	{embeddings, "/embedding", readPooling, 0},
	{embeddings, "/embed", readPooling, commonWord},
	{embeddings, "/embed_all", readPooling, 0},
	{embeddings, "/embed_sparse", readPooling, 0},
	{embeddings, "/encode", readPooling, rootOnly},
	{embeddings, "/pooling", readPooling, commonWord},
	{"rerank", "/rerank", readPooling, 0},
	{"rerank", "/reranking", readPooling, 0},
	{"score", "/score", readPooling, commonWord},
	{"score", "/similarity", readPooling, commonWord},
	{"classify", "/classify", readPooling, commonWord},
	{"classify", "/predict", readPooling, commonWord},
	{"transcription", "/audio/transcriptions", readAudio, freeForm},
	{"translation", "/audio/translations", readAudio, freeForm},
	{"speech", "/audio/speech", readAudio, freeForm},
}

// Match returns the API that r addresses, or nil if r asks for no inference.
// Only the end of the path counts: gateways mount these APIs under prefixes.
func Match(r *http.Request) *API {
	if r.Method != http.MethodPost {
		return nil
	}
	for i := range apis {
		if prefix, ends := strings.CutSuffix(r.URL.Path, apis[i].path); ends && (prefix == "" || !apis[i].has(rootOnly)) {
			return &apis[i]
		}
	}
	return nil
}

func (a *API) has(t traits) bool { return a.traits&t != 0 }
