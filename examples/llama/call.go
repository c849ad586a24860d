package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

const (
	chatPath     = "/v1/chat/completions"
	maxBodyBytes = 1 << 20
)

// A call is the part of OpenAI's request that this server understands.
type call struct {
	Prompt              string
	Messages            []message
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	N                   int
	Stream              bool

	id   string
	chat bool
}

type message struct{ Role, Content string }

// readCall returns a call with its id even if there is an error.
func readCall(w http.ResponseWriter, r *http.Request) (*call, error) {
	c := &call{id: cmp.Or(r.Header.Get("X-Request-Id"), "cmpl-"+rand.Text()), chat: r.URL.Path == chatPath}
	// To its end, since only then does net/http notice a client that leaves.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err == nil {
		err = json.Unmarshal(body, c)
	}
	switch {
	case err != nil:
		return c, fmt.Errorf("cannot read the body: %w", err)
	case c.chat && len(c.Messages) == 0, !c.chat && c.Prompt == "":
		return c, errors.New("the prompt is empty")
	case c.N > 1:
		return c, errors.New("this server gives one choice: n must be 1")
	case c.limit() < 0:
		return c, errors.New("max_tokens must not be negative")
	case hasNUL(c.Prompt), slices.ContainsFunc(c.Messages, func(m message) bool { return hasNUL(m.Role + m.Content) }):
		return c, errors.New("the prompt holds a NUL character")
	}
	return c, nil
}

// hasNUL tells whether text cannot be passed to C.
func hasNUL(text string) bool { return strings.ContainsRune(text, 0) }

func (c *call) operation() string {
	if c.chat {
		return "chat"
	}
	return "text_completion"
}

// limit is the most tokens to put out, or 0.
func (c *call) limit() int { return cmp.Or(c.MaxCompletionTokens, c.MaxTokens) }
