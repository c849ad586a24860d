package llmwire

import (
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMatch(t *testing.T) {
	for target, want := range map[string]string{
		"POST /v1/chat/completions?x=1":               chat,
		"POST /openai/deployments/m/chat/completions": chat,
		"POST /v1/messages":                           chat,
		"POST /infill":                                completion,
		"POST /api/embeddings":                        embeddings,
		"OPTIONS /v1/chat/completions":                "",
		"GET /v1/chat/completions":                    "",
		"POST /v1/messages/count_tokens":              "",
		"POST /v1/threads/1/messages":                 "",
		"POST /v1/responses/1/cancel":                 "",
		"POST /api/pull":                              "",
	} {
		method, path, _ := strings.Cut(target, " ")
		got := ""
		if api := Match(httptest.NewRequest(method, path, nil)); api != nil {
			got = api.Operation
		}
		if got != want {
			t.Errorf("%s: got operation %q, want %q", target, got, want)
		}
	}
}

var requests = []struct {
	name, body string
	want       Request
	ok         bool
}{
	{"OpenAI", `{"messages":[{"model":"no"}],"model":"a\/b","max_completion_tokens":8,"max_tokens":null,"n":2}`, Request{"a/b", 8, 2}, true},
	{"Ollama", `{"model":"m","options":{"num_predict":8}}`, Request{"m", 8, 0}, true},
	{"no limit", `{"n_predict":-1}`, Request{}, true},
	{"saved on Windows", "\ufeff{\r\n\"model\": \"m\"\r\n}\r\n", Request{Model: "m"}, true},
	{"wrong types", `{"model":1,"max_tokens":"8","n":[2]}`, Request{}, true},
	{"too many choices", `{"n":1000000}`, Request{N: maxChoices}, true},
	{"long name", `{"model":"` + strings.Repeat("m", maxName+1) + `"}`, Request{}, true},
	{"control character", `{"model":"a\u001bb"}`, Request{}, true},
	{"not UTF-8", "{\"model\":\"\xff\"}", Request{}, true},
	{"cut short", `{"model":"m","prompt":"Once`, Request{Model: "m"}, false},
	{"not JSON", `model=m`, Request{}, false},
}

func TestReadRequest(t *testing.T) {
	for _, c := range requests {
		t.Run(c.name, func(t *testing.T) {
			if got, ok := ReadRequest(c.body); got != c.want || ok != c.ok {
				t.Errorf("ReadRequest(%q) = %+v, %v; want %+v, %v", c.body, got, ok, c.want, c.ok)
			}
		})
	}
}

func FuzzReadRequest(f *testing.F) {
	for _, c := range requests {
		f.Add(c.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, _ := ReadRequest(body)
		if len(got.Model) > maxName || !utf8.ValidString(got.Model) || got.MaxTokens < 0 || got.N < 0 || got.N > maxChoices {
			t.Errorf("got %+v, which is out of bounds", got)
		}
	})
}
