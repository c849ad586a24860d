package sources

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Conversation is the turns of a session that can share a prefix in a cache.
type Conversation struct{ Session, model, adapter string }

// ConversationOf returns a request's. Its Session is empty if the request has none.
func ConversationOf(r *spans.Request) Conversation {
	return Conversation{r.SessionID(), r.Engine.Model, r.Adapter}
}

// LongestPause is how long after a turn's end a cache is still taken to hold its prompt.
const LongestPause = time.Hour
