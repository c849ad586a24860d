package llmhttp_test

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/spans"
)

// captured gives the right result, as rig.summary writes it, of each exchange in
// testdata/captures.zip. Those are raw bytes from llama.cpp build 9222, Ollama
// 0.24.0 and vLLM 0.10.2: NAME.request, NAME.response, and NAME.reads.json with
// the time and size of each read from the socket.
var captured = map[string]string{
	"llama/chat":                          "length 47/0/8 x0 ~",
	"llama/chat_n2_stream_usage":          "length 47/46/8 x8 ~, length 47/46/8 x8 ~",
	"llama/chat_stop_stream_usage":        "stop 47/46/31 x30 ~",
	"llama/chat_stream":                   "length 47/46/8 x8 ~",
	"llama/chat_stream_return_progress":   "length 829/2/8 x8 ~",
	"llama/chat_stream_timings_per_token": "length 47/46/8 x8 ~",
	"llama/chat_stream_usage":             "length 47/46/8 x8 ~",
	"llama/completions":                   "length 18/2/8 x0 ~",
	"llama/completions_stream":            "length 18/17/8 x8 ~",
	"llama/completions_stream_usage":      "length 18/17/8 x8 ~",
	"llama/crowd_0":                       "length 162/0/200 x200 ~",
	"llama/crowd_7":                       "length 162/2/200 x200 ~",
	"llama/embeddings":                    "stop 16/?/? x0",
	"llama/embeddings_on_chat_model":      "error ?/?/? x0 501",
	"llama/error_bad_json":                "error ?/?/? x0 500, request_body_malformed",
	"llama/error_no_messages":             "rejected ?/?/? x0 400",
	"llama/messages":                      "length 47/46/8 x0 ~",
	"llama/messages_stream":               "length 47/46/8 x8",
	"llama/native_completion":             "length 6/2/8 x0 ~",
	"llama/native_completion_stream":      "length 362/0/8 x8 ~",
	"llama/native_embedding":              "stop ?/?/? x0",
	"llama/responses":                     "length 30/8/8 x0 ~",
	"llama/too_long":                      "rejected ?/?/? x0 400",
	"llama/too_long_stream":               "rejected ?/?/? x0 400",
	"llama/unknown_model":                 "length 47/46/8 x0 ~",

	"ollama/chat":                        "length 47/?/8 x0 ~",
	"ollama/chat_n2_stream_usage":        "length 47/?/8 x8",
	"ollama/chat_stop_stream_usage":      "stop 47/?/6 x5",
	"ollama/chat_stream":                 "length ?/?/8 x8 ~",
	"ollama/chat_stream_usage":           "length 47/?/8 x8",
	"ollama/completions":                 "length 35/?/8 x0 ~",
	"ollama/completions_n2_stream_usage": "length 35/?/8 x8",
	"ollama/completions_stream":          "length ?/?/8 x8 ~",
	"ollama/crowd_0":                     "length 179/?/200 x200 ~",
	"ollama/crowd_7":                     "length 179/?/200 x200 ~",
	"ollama/embeddings":                  "stop 16/?/? x0",
	"ollama/embeddings_on_chat_model":    "stop 16/?/? x0",
	"ollama/error_bad_json":              "rejected ?/?/? x0 400, request_body_malformed",
	"ollama/error_no_messages":           "rejected ?/?/? x0 400",
	"ollama/messages":                    "length 47/?/8 x0 ~",
	"ollama/native_chat":                 "length 47/?/8 x0 ~",
	"ollama/native_chat_stream":          "length 47/?/8 x8 ~",
	"ollama/native_embed":                "stop 16/?/? x0",
	"ollama/native_error_unknown_model":  "rejected ?/?/? x0 404",
	"ollama/native_generate":             "length 35/?/8 x0 ~",
	"ollama/native_generate_cold":        "length 23/?/8 x0 ~",
	"ollama/native_generate_stream":      "length 35/?/8 x8 ~",
	"ollama/responses":                   "length 30/?/8 x0 ~",
	"ollama/responses_stream":            "length 30/?/8 x8",
	"ollama/too_long":                    "length 1024/?/8 x0 ~",
	"ollama/too_long_stream":             "length 1024/?/8 x8",
	"ollama/unknown_model":               "rejected ?/?/? x0 404",

	"vllm/chat":                        "length 46/?/8 x0 ~",
	"vllm/chat_n2_stream_usage":        "length 46/?/8 x8 ~, length 46/?/8 x8 ~",
	"vllm/chat_stop_stream_usage":      "stop 46/?/10 x9",
	"vllm/chat_stream":                 "length ?/?/8 x8 ~",
	"vllm/chat_stream_usage":           "length 46/?/8 x8",
	"vllm/completions":                 "length 16/?/8 x0 ~",
	"vllm/completions_n2_stream_usage": "length 16/?/8 x8 ~, length 16/?/8 x8 ~",
	"vllm/completions_stream":          "length ?/?/8 x8 ~",
	"vllm/completions_stream_usage":    "length 16/?/8 x8",
	"vllm/embeddings_on_chat_model":    "error ?/?/? x0 error_in_reply",
	"vllm/messages":                    "rejected ?/?/? x0 404",
	"vllm/messages_stream":             "rejected ?/?/? x0 404",
	"vllm/responses":                   "length 29/0/8 x0 ~",
	"vllm/responses_stream":            "length 29/16/8 x4",
	"vllm/too_long":                    "rejected ?/?/? x0 400",
	"vllm/too_long_stream":             "rejected ?/?/? x0 400",
	"vllm/unknown_model":               "rejected ?/?/? x0 404",
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openCaptures(t *testing.T) fs.FS {
	archive := must(zip.OpenReader("testdata/captures.zip"))
	t.Cleanup(func() { archive.Close() })
	return archive
}

// replay sends a captured request to a handler that answers with response, which
// it writes in pieces of the given sizes. It checks that both bodies pass as they
// are.
func replay(t *testing.T, captures fs.FS, name string, response io.Reader, size func() int) *rig {
	request := must(http.ReadRequest(bufio.NewReader(bytes.NewReader(must(fs.ReadFile(captures, name+".request"))))))
	sent := must(io.ReadAll(request.Body))
	request.Body = io.NopCloser(bytes.NewReader(sent))

	var written bytes.Buffer
	server := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := must(io.ReadAll(r.Body)); !bytes.Equal(got, sent) {
			t.Errorf("the handler got %q, want %q", got, sent)
		}
		reply, err := http.ReadResponse(bufio.NewReader(response), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		maps.Copy(w.Header(), reply.Header)
		w.WriteHeader(reply.StatusCode)
		for body := io.TeeReader(reply.Body, &written); err == nil; {
			_, err = io.CopyN(w, body, int64(size()))
		}
	})
	rig, w := newRig(t), httptest.NewRecorder()
	llmhttp.Handler(server, rig.engine("m")).ServeHTTP(w, request)
	if w.Body.String() != written.String() {
		t.Errorf("the client got %q, want %q", w.Body, &written)
	}
	return rig
}

func TestCapturesHoweverSplit(t *testing.T) {
	captures := openCaptures(t)
	files := must(fs.Glob(captures, "*/*.response"))
	if len(files) != len(captured) {
		t.Errorf("got %d captures, want %d", len(files), len(captured))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, file := range files {
		name := strings.TrimSuffix(file, ".response")
		t.Run(name, func(t *testing.T) {
			for _, longest := range []int{1, 10, 300, 1 << 20} {
				response := bytes.NewReader(must(fs.ReadFile(captures, file)))
				rig := replay(t, captures, name, response, func() int { return 1 + random.IntN(longest) })
				rig.want(captured[name])
				for _, parent := range rig.parents {
					if parent.Outcome != spans.Length {
						t.Errorf("the parent's outcome is %s, want length", parent.Outcome)
					}
				}
			}
		})
	}
}

// A pacedReader gives a capture's bytes at the times that they came.
type pacedReader struct {
	start time.Time
	data  []byte
	reads [][2]float64 // seconds, bytes
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if len(r.reads) == 0 {
		return 0, io.EOF
	}
	read := &r.reads[0]
	time.Sleep(time.Until(r.start.Add(time.Duration(read[0] * 1e9))))
	n := copy(p, r.data[:int(read[1])])
	r.data = r.data[n:]
	if read[1] -= float64(n); read[1] == 0 {
		r.reads = r.reads[1:]
	}
	return n, nil
}

func TestPhasesOfCaptures(t *testing.T) {
	captures := openCaptures(t)
	for name, want := range map[string]string{
		// Prefill, model_load and an unstreamed decode are the server's figures. A
		// stream's first and last outputs are at the times of their reads.
		"llama/crowd_7":               "queue 670.878ms, prefill 9.527ms, ttft 680.405ms, decode 641.532ms",
		"llama/chat":                  "queue 2.701ms, prefill 65.752ms, ttft 68.453ms, decode 6.102ms",
		"ollama/crowd_7":              "model_load 20.755ms, queue 332.981ms, prefill 27.819ms, ttft 381.555ms, decode 428.329ms",
		"ollama/native_generate_cold": "model_load 391.61ms, queue 3.108ms, prefill 1.549ms, ttft 396.267ms, decode 1.303ms",
		"vllm/chat_stream_usage":      "ttft 22.196ms, decode 58.344ms",
		"vllm/chat":                   "",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				response := &pacedReader{start: time.Now(), data: must(fs.ReadFile(captures, name+".response"))}
				if err := json.Unmarshal(must(fs.ReadFile(captures, name+".reads.json")), &response.reads); err != nil {
					t.Fatal(err)
				}
				rig := replay(t, captures, name, response, func() int { return 1 << 20 })
				if got := phases(rig.requests[0]); got != want {
					t.Errorf("got  %s\nwant %s", got, want)
				}
			})
		})
	}
}

// phases lists the times that are known of a request.
func phases(r *spans.Request) string {
	var known []string
	add := func(name string, get func() (time.Duration, bool)) {
		if d, ok := get(); ok {
			known = append(known, name+" "+d.Round(time.Microsecond).String())
		}
	}
	for _, stage := range r.Stages {
		add(stage.Name, func() (time.Duration, bool) { return stage.Duration, true })
	}
	add("queue", r.QueueTime)
	add("prefill", r.PrefillTime)
	add("ttft", r.TimeToFirstToken)
	add("decode", r.DecodeTime)
	return strings.Join(known, ", ")
}
