package openai

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestStreamKeepsCharactersWhole(t *testing.T) {
	w := httptest.NewRecorder()
	out := NewReply(w, &Call{Stream: true}, "m", 1)
	for _, b := range []byte("é😀") {
		out.Add([]byte{b})
	}
	if got := w.Body.String(); strings.Count(got, "data:") != 2 || !strings.Contains(got, `"é"`) || !strings.Contains(got, `"😀"`) {
		t.Errorf("got %s, want an event for each character", got)
	}
}
