package llmhttp

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"

	"github.com/otelllm/otelllm-go/otelllm"
)

const requestIDHeader = "X-Request-Id"

// minReplyID is the length below which a reply's id may not be unique: Ollama's
// "chatcmpl-123" is one of a thousand.
const minReplyID = 16

// ids are the names by which a client may know its request.
type ids struct {
	// first is the one that it had on arrival, by which top and others' causes may
	// already have named it.
	first                 string
	sent                  bool
	inReplyHeader, inBody string
}

// start makes an id up if the client sent none, since an engine's own numbering would
// repeat across models and restarts.
func (i *ids) start(sent string) {
	i.first, i.sent = sent, sent != ""
	if !i.sent {
		i.first = fmt.Sprintf("req-%012x", rand.Uint64()>>16)
	}
}

func (i *ids) readReplyHeader(header http.Header) {
	i.inReplyHeader = cmp.Or(header.Get(requestIDHeader), header.Get("Request-Id"))
}

// main returns the request's id: if possible, one that its client knows.
func (i *ids) main() string {
	if !i.sent && len(i.inBody) >= minReplyID {
		return i.inBody
	}
	return i.first
}

// give names a request by the main id, and makes aliases of the others.
func (i *ids) give(request *otelllm.Request) {
	main := i.main()
	request.Update(otelllm.Facts{ID: main})
	for _, id := range [...]string{i.inBody, i.inReplyHeader, i.first} {
		if id != "" && id != main {
			request.Alias(id)
		}
	}
}
