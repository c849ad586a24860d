package llmwire

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/otelllm/otelllm-go/otelllm"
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

func readRequest(body string, header ...string) *Request {
	r := httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return Match(r).ReadRequest(r)
}

// summarize returns what is read of a request, as "model/max tokens/n problem".
func summarize(body string, header ...string) string {
	req := readRequest(body, header...)
	defer req.Free()
	if again, _ := io.ReadAll(req.Body); string(again) != body {
		return "the body has changed"
	}
	return strings.TrimSpace(fmt.Sprintf("%s/%d/%d %s", req.Model, req.MaxTokens, req.N, req.Problem))
}

var requests = []struct{ name, body, want string }{
	{"OpenAI", `{"messages":[{"model":"no"}],"model":"a\/b","max_completion_tokens":8,"max_tokens":null,"n":2}`, "a/b/8/2"},
	{"Ollama", `{"model":"m","options":{"num_predict":8}}`, "m/8/0"},
	{"SGLang", `{"sampling_params":{"max_new_tokens":8,"n":3}}`, "/8/3"},
	{"TGI", `{"parameters":{"max_new_tokens":8}}`, "/8/0"},
	{"no limit", `{"n_predict":-1}`, "/0/0"},
	{"saved on Windows", "\ufeff{\r\n\"model\": \"m\"\r\n}\r\n", "m/0/0"},
	{"wrong types", `{"model":1,"max_tokens":"8","n":[2]}`, "/0/0"},
	{"too many choices", `{"n":1000000}`, "/0/1024"},
	{"long name", `{"model":"` + strings.Repeat("m", maxName+1) + `"}`, "/0/0"},
	{"control character", `{"model":"a\u001bb"}`, "/0/0"},
	{"not UTF-8", "{\"model\":\"\xff\"}", "/0/0"},
	{"cut short", `{"model":"m","prompt":"Once`, "m/0/0 body_malformed"},
	{"not JSON", `model=m`, "/0/0 body_malformed"},
}

func TestReadRequestHoweverCompressed(t *testing.T) {
	for _, c := range requests {
		t.Run(c.name, func(t *testing.T) {
			if got := summarize(c.body); got != c.want {
				t.Errorf("%q: got %s, want %s", c.body, got, c.want)
			}
			for name, newWriter := range compressors {
				encoding, _, _ := strings.Cut(name, ",")
				if got := summarize(compressed(newWriter, c.body), "Content-Encoding", strings.ToUpper(encoding)); got != c.want {
					t.Errorf("%q in %s: got %s, want %s", c.body, name, got, c.want)
				}
			}
		})
	}
}

func TestReadForm(t *testing.T) {
	field := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + value + "\r\n"
	}
	form := field("file", strings.Repeat("x", 1<<16)) + field("model", "m") + field("max_completion_tokens", "8")
	for body, want := range map[string]string{form + "--b--\r\n": "m/8/0", form[:1000]: "/0/0 body_malformed"} {
		if got := summarize(body, "Content-Type", "multipart/form-data; boundary=b"); got != want {
			t.Errorf("a form of %d bytes: got %s, want %s", len(body), got, want)
		}
	}
}

func withPrompt(size int) string {
	const start, end = `{"model":"m","prompt":"`, `"}`
	return start + strings.Repeat("x", size-len(start+end)) + end
}

func TestRequestsAtTheSizeLimit(t *testing.T) {
	const tooLarge = "m/0/0 body_too_large"
	if at, past := summarize(withPrompt(MaxBody)), summarize(withPrompt(MaxBody+1)); at != "m/0/0" || past != tooLarge {
		t.Errorf("got %s at the limit and %s past it", at, past)
	}
	// These would each expand to a gigabyte.
	for _, encoding := range []string{"gzip", "zstd"} {
		body := strings.Repeat(compressed(compressors[encoding], withPrompt(1<<20)), 1000)
		if got := summarize(body, "Content-Encoding", encoding); got != tooLarge {
			t.Errorf("%s: got %s, want %s", encoding, got, tooLarge)
		}
	}
	const hugeWindow = "\x28\xb5\x2f\xfd\x00\xa0\x09\x00\x00{"
	if got, want := summarize(hugeWindow, "Content-Encoding", "zstd"), "/0/0 body_encoding"; got != want {
		t.Errorf("a zstd window of a gigabyte: got %s, want %s", got, want)
	}
}

func TestLargeBodiesShareABoundAndLeaveRoomForOrdinaryOnes(t *testing.T) {
	large, inspected := withPrompt(15<<20), 0
	for range 12 {
		req := readRequest(large)
		defer req.Free()
		if req.Problem == "" {
			inspected++
		} else if req.Problem != NoMemory || req.Model != "m" {
			t.Errorf("got %+v, want the model and %s", req, NoMemory)
		}
	}
	if inspected != 4 || held.Load() > maxHeld {
		t.Errorf("got %d inspected and %d bytes held, want 4 and at most %d", inspected, held.Load(), maxHeld)
	}
	if got, want := summarize(large), "m/0/0 body_memory_limit"; got != want {
		t.Errorf("another large one: got %s, want %s", got, want)
	}
	if got := decode(newDecoder(chatPath, whole, ""), large, 1<<20); got.Problem != NoMemory {
		t.Errorf("a large reply: got %+v, want %s", got, NoMemory)
	}
	if got, want := summarize(withPrompt(500<<10)), "m/0/0"; got != want {
		t.Errorf("an ordinary one: got %s, want %s", got, want)
	}
}

func TestWhatIsKeptOfBodiesLeavesRoomToInspectOthers(t *testing.T) {
	for range 2 * maxHeld / largeBody {
		req := readRequest("{}")
		defer req.Free()
		req.keep(make(otelllm.Fingerprint, 1, largeBody/64))
	}
	if got, want := summarize(withPrompt(500<<10)), "m/0/0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzReadRequest(f *testing.F) {
	for _, c := range requests {
		f.Add(c.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got := readRequest(body)
		got.Free()
		if len(got.Model) > maxName || !utf8.ValidString(got.Model) || got.MaxTokens < 0 || got.N < 0 || got.N > maxChoices {
			t.Errorf("got %+v, which is out of bounds", got)
		}
	})
}

func TestUploadsThatStallDoNotHoldWhatTheyAnnounced(t *testing.T) {
	for range 4 {
		stalled := io.MultiReader(strings.NewReader(withPrompt(2*keptBuffer)), iotest.ErrReader(io.ErrNoProgress))
		body, _ := readAhead(io.NopCloser(stalled), MaxBody)
		defer body.release()
	}
	if got, want := summarize(withPrompt(2<<20)), "m/0/0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
