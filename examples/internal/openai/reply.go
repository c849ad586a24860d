package openai

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"
)

type object = map[string]any

// A Reply writes a completion, streamed or whole. It ignores errors in writing:
// they mean that the client has left, which also ends the request's context.
type Reply struct {
	w       http.ResponseWriter
	call    *Call
	model   string
	created int64

	promptTokens, outputTokens int
	held                       []byte // the text that is not sent yet
	streaming                  bool   // an event has been sent
}

// NewReply begins the reply to c.
func NewReply(w http.ResponseWriter, c *Call, model string, promptTokens int) *Reply {
	return &Reply{w: w, call: c, model: model, created: time.Now().Unix(), promptTokens: promptTokens}
}

// Add takes the text of one token, which may end in a part of a character.
func (r *Reply) Add(text []byte) {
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

// Finish ends the reply, with stats if the call asks for them. An empty reason
// means that the model failed.
func (r *Reply) Finish(reason string, stats any) {
	status, last := http.StatusOK, r.body(reason)
	usage := object{"prompt_tokens": r.promptTokens, "completion_tokens": r.outputTokens, "total_tokens": r.promptTokens + r.outputTokens}
	last["usage"] = usage
	if r.call.ReturnStats {
		last["stats"] = stats
	}
	if reason == "" {
		status, last = http.StatusInternalServerError, errorBody("server_error", "the model failed")
	}
	if !r.call.Stream {
		writeJSON(r.w, status, last)
		return
	}
	r.event(last)
	if r.call.StreamOptions.IncludeUsage {
		chunk := r.body(nil)
		chunk["choices"], chunk["usage"] = []object{}, usage
		r.event(chunk)
	}
	fmt.Fprint(r.w, "data: [DONE]\n\n")
}

func (r *Reply) body(finishReason any) object {
	kind, choice := "text_completion", object{"index": 0, "finish_reason": finishReason}
	switch text := string(r.held); {
	case !r.call.Chat:
		choice["text"] = text
	case !r.call.Stream:
		kind, choice["message"] = "chat.completion", object{"role": "assistant", "content": text}
	case !r.streaming:
		kind, choice["delta"] = "chat.completion.chunk", object{"role": "assistant", "content": text}
	default:
		kind, choice["delta"] = "chat.completion.chunk", object{"content": text}
	}
	return object{"id": r.call.ID, "object": kind, "created": r.created, "model": r.model, "choices": []object{choice}}
}

func (r *Reply) event(body object) {
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache")
	}
	data, _ := json.Marshal(body) // strings and numbers cannot fail
	fmt.Fprintf(r.w, "data: %s\n\n", data)
	_ = http.NewResponseController(r.w).Flush()
}

// Refuse answers a call that cannot be served as it is.
func Refuse(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		status = http.StatusRequestEntityTooLarge
	}
	writeJSON(w, status, errorBody("invalid_request_error", err.Error()))
}

// RefuseBusy answers a call for which there is no room just now.
func RefuseBusy(w http.ResponseWriter) {
	writeJSON(w, http.StatusServiceUnavailable, errorBody("server_error", "too many requests are waiting"))
}

func errorBody(kind, message string) object {
	return object{"error": object{"message": message, "type": kind}}
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
