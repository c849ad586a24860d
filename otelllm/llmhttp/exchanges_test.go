package llmhttp_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/spans"
)

// A scripted exchange is one in testdata/exchanges.json, where each has its
// reason and its right result.
type scripted struct {
	Name    string
	Request struct {
		Method, Path, Body string
		Headers            map[string]string
		Base64             []byte
	}
	Reply struct {
		Status  int
		Headers map[string]string
		Chunks  []struct {
			After  int `json:"after_ms"`
			Text   string
			Base64 []byte
		}
	}
	Right map[string]any
}

func TestScriptedExchanges(t *testing.T) {
	var exchanges []scripted
	if err := json.Unmarshal(must(os.ReadFile("testdata/exchanges.json")), &exchanges); err != nil {
		t.Fatal(err)
	}
	for _, c := range exchanges {
		t.Run(c.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got := results(c.play(t))
				delete(c.Right, "note")
				for key, want := range c.Right {
					if !isRight(key, got[key], want) {
						t.Errorf("%s: got %v, want %v", key, got[key], want)
					}
				}
			})
		})
	}
}

// play checks that both bodies pass unchanged.
func (c *scripted) play(t *testing.T) *rig {
	sent := append([]byte(c.Request.Body), c.Request.Base64...)
	request := httptest.NewRequest(c.Request.Method, c.Request.Path, bytes.NewReader(sent))
	for key, value := range c.Request.Headers {
		request.Header.Set(key, value)
	}
	var written bytes.Buffer
	rig, w := newRig(t), httptest.NewRecorder()
	llmhttp.HandlerByModel(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := must(io.ReadAll(r.Body)); !bytes.Equal(got, sent) {
			t.Errorf("the handler got %q, want %q", got, sent)
		}
		for key, value := range c.Reply.Headers {
			w.Header().Set(key, value)
		}
		w.WriteHeader(c.Reply.Status)
		for _, chunk := range c.Reply.Chunks {
			time.Sleep(time.Duration(chunk.After) * ms)
			must(io.MultiWriter(w, &written).Write(append([]byte(chunk.Text), chunk.Base64...)))
		}
	}), rig.engine).ServeHTTP(w, request)
	if w.Body.String() != written.String() {
		t.Errorf("the client got %q, want %q", w.Body, &written)
	}
	return rig
}

// results gives what is known, under the keys of a right result.
func results(rig *rig) map[string]any {
	got := map[string]any{"counted": len(rig.requests) == 1, "has_e2e": false, "dropped": float64(len(rig.faults))}
	for _, r := range rig.requests {
		got["outcome"], got["model"], got["server_reason"] = string(r.Outcome), r.Engine.Model, r.FinishReason
		got["has_e2e"], got["gaps"] = r.Outcome.Success(), float64(r.Outputs-1)
		_, got["has_ttft"] = r.TimeToFirstToken()
		for key, n := range map[string]spans.Optional[int]{
			"prompt_tokens": r.PromptTokens, "cached_tokens": r.CachedTokens, "output_tokens": r.OutputTokens, "max_tokens": r.MaxTokens,
		} {
			if n.Known {
				got[key] = float64(n.Value)
			}
		}
		for key, get := range map[string]func() (time.Duration, bool){
			"queue_ms": r.QueueTime, "prefill_ms": r.PrefillTime, "decode_ms": r.DecodeTime, "time_per_token_ms": r.TimePerToken,
		} {
			if d, known := get(); known {
				got[key] = float64(d / ms)
			}
		}
		queue, _ := r.QueueTime()
		got["max_queue_ms"] = float64(max(queue, r.Budget[spans.PartQueue]) / ms)
	}
	return got
}

func isRight(key string, got, want any) bool {
	n, isNumber := got.(float64)
	if limits, ok := want.([]any); ok {
		return isNumber && limits[0].(float64) <= n && n <= limits[1].(float64)
	}
	return got == want || key == "max_queue_ms" && isNumber && n <= want.(float64)
}
