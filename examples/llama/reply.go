package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"
)

type object = map[string]any

// A reply writes a completion in OpenAI's format, streamed or whole. It ignores
// errors in writing: they mean that the client has left, which also ends the
// request's context.
type reply struct {
	w       http.ResponseWriter
	call    *call
	model   string
	created int64

	promptTokens, outputTokens int
	held                       []byte // the text that is not sent yet
	streaming                  bool   // an event has been sent
}

func newReply(w http.ResponseWriter, c *call, model string, promptTokens int) *reply {
	return &reply{w: w, call: c, model: model, created: time.Now().Unix(), promptTokens: promptTokens}
}

// add takes the text of one token.
func (r *reply) add(text []byte) {
	r.outputTokens++
	r.held = append(r.held, text...)
	if r.call.Stream && !endsInsideCharacter(r.held) {
		r.event(r.body(nil))
		r.held = r.held[:0]
	}
}

func endsInsideCharacter(text []byte) bool {
	for i := len(text) - 1; i >= 0; i-- {
		if utf8.RuneStart(text[i]) {
			return !utf8.FullRune(text[i:])
		}
	}
	return false
}

// finish ends the reply. An empty reason means that the model failed.
func (r *reply) finish(reason string) {
	status, last := http.StatusOK, r.body(reason)
	last["usage"] = object{
		"prompt_tokens": r.promptTokens, "completion_tokens": r.outputTokens, "total_tokens": r.promptTokens + r.outputTokens,
	}
	if reason == "" {
		status, last = http.StatusInternalServerError, errorBody(errors.New("the model failed"))
	}
	if !r.call.Stream {
		writeJSON(r.w, status, last)
		return
	}
	r.event(last)
	fmt.Fprint(r.w, "data: [DONE]\n\n")
}

func (r *reply) body(finishReason any) object {
	kind, choice := "text_completion", object{"index": 0, "finish_reason": finishReason}
	switch text := string(r.held); {
	case !r.call.chat:
		choice["text"] = text
	case !r.call.Stream:
		kind, choice["message"] = "chat.completion", object{"role": "assistant", "content": text}
	case !r.streaming:
		kind, choice["delta"] = "chat.completion.chunk", object{"role": "assistant", "content": text}
	default:
		kind, choice["delta"] = "chat.completion.chunk", object{"content": text}
	}
	return object{"id": r.call.id, "object": kind, "created": r.created, "model": r.model, "choices": []object{choice}}
}

func (r *reply) event(body object) {
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
	}
	data, _ := json.Marshal(body) // strings and numbers cannot fail
	fmt.Fprintf(r.w, "data: %s\n\n", data)
	_ = http.NewResponseController(r.w).Flush()
}

func errorBody(err error) object { return object{"error": object{"message": err.Error()}} }

func writeError(w http.ResponseWriter, status int, err error) { writeJSON(w, status, errorBody(err)) }

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
