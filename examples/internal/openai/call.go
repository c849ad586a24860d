// Package openai is the HTTP side of the example servers: as much of OpenAI's
// completions API as they need. It has no telemetry.
package openai

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// ChatPath is where chats are posted. Any other path takes a plain prompt.
const ChatPath = "/v1/chat/completions"

// MaxBodyBytes is the limit on a call's size.
const MaxBodyBytes = 8 << 20

// A Call is what a client asks for.
type Call struct {
	ID   string `json:"-"`
	Chat bool   `json:"-"`

	Prompt              string
	Messages            []Message
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	N                   int
	Stream              bool
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	// ReturnStats is not OpenAI's: it asks for the request's timings.
	ReturnStats bool `json:"return_stats"`
}

// A Message is one turn of a chat.
type Message struct {
	Role    string
	Content Content
}

// Content is a message's text, which a client may send as a list of parts.
type Content string

// UnmarshalJSON joins the parts, if there are any.
func (c *Content) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text + "\n")
	}
	*c = Content(text.String())
	return err
}

// ReadCall returns a call with its ID even if there is an error.
func ReadCall(w http.ResponseWriter, r *http.Request) (*Call, error) {
	c := &Call{ID: cmp.Or(r.Header.Get("X-Request-Id"), "cmpl-"+rand.Text()), Chat: r.URL.Path == ChatPath}
	// To its end, since only then does net/http notice a client that leaves.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if err != nil {
		return c, fmt.Errorf("cannot read the body, which may hold %d MiB: %w", MaxBodyBytes>>20, err)
	}
	switch err := json.Unmarshal(body, c); {
	case err != nil:
		return c, fmt.Errorf("cannot read the body: %w", err)
	case c.N > 1:
		return c, errors.New("this server gives one choice: n must be 1")
	case c.Limit() < 0:
		return c, errors.New("max_tokens must not be negative")
	case strings.TrimSpace(c.Text()) == "":
		return c, errors.New("the prompt is empty")
	}
	return c, nil
}

// Operation names the kind of call, as OpenTelemetry's conventions do.
func (c *Call) Operation() string {
	if c.Chat {
		return "chat"
	}
	return "text_completion"
}

// Limit is the most tokens to put out, or 0.
func (c *Call) Limit() int { return cmp.Or(c.MaxCompletionTokens, c.MaxTokens) }

// Text is the prompt, or the content of all the messages.
func (c *Call) Text() string {
	if !c.Chat {
		return c.Prompt
	}
	var text strings.Builder
	for _, message := range c.Messages {
		text.WriteString(string(message.Content) + " ")
	}
	return text.String()
}
