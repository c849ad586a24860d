package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/examples/internal/workload"
)

func TestPromptsShareWordsOnlyWhereTheyShareIDs(t *testing.T) {
	request := workload.Request{PromptTokens: 600, Prefix: []int64{7}, BlockTokens: 512}
	first := strings.Fields(prompt(0, request))
	second := strings.Fields(prompt(1, request))
	request.Prefix = []int64{8, 9}
	other := strings.Fields(prompt(2, request))
	if len(first) != 600 || len(other) != 600 || !slices.Equal(first[:512], second[:512]) || first[512] == second[512] || first[0] == other[0] {
		t.Errorf("want 600 words, and only the first two prompts to share 512; got\n%v\n%v\n%v", first, second, other)
	}
}

func TestRefusalsAndCutStreamsAreFailures(t *testing.T) {
	const whole, refused, cut = 1, 2, 3 // as max_tokens
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			Prompt    string
			MaxTokens int `json:"max_tokens"`
		}
		switch err := json.NewDecoder(r.Body).Decode(&call); {
		case err != nil || r.URL.Path != "/v1/completions" || call.Prompt == "" || call.MaxTokens == refused:
			http.Error(w, "no room", http.StatusBadRequest)
		case call.MaxTokens == whole:
			fmt.Fprint(w, "data: {}\n\ndata:[DONE]\r\n\r\n")
		case call.MaxTokens == cut:
			fmt.Fprint(w, "data: {}\n\n")
		}
	}))
	defer web.Close()
	*url = web.URL + "/"
	for tokens, want := range map[int]string{
		0:       "<nil>", // A count of 0 is run as 1.
		refused: `2 of 3 requests failed, the first with: status 400: "no room"`,
		cut:     "2 of 3 requests failed, the first with: the stream ended before [DONE]",
	} {
		requests := []workload.Request{{OutputTokens: tokens}, {OutputTokens: whole}, {OutputTokens: tokens}}
		if got := fmt.Sprint(play(requests, len(requests))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
