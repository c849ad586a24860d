package llmwire

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/klauspost/compress/zstd"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	sse    = "text/event-stream"
	ndjson = "application/x-ndjson"
	whole  = "application/json"

	chatPath = "/v1/chat/completions"
	token    = `{"choices":[{"index":0,"delta":{"content":"a"}}]}`
)

// decoded is all that a Decoder tells.
type decoded struct {
	Reply
	Problem Problem
}

var exportedOnly = cmp.Options{cmpopts.IgnoreUnexported(Reply{}, Choice{}), cmpopts.IgnoreFields(Reply{}, "InCall"), cmpopts.EquateEmpty()}

func newDecoder(path, contentType, encoding string) *Decoder {
	encoding, _, _ = strings.Cut(encoding, ",")
	header := http.Header{"Content-Type": {contentType}, "Content-Encoding": {encoding}}
	request := Request{API: Match(httptest.NewRequest(http.MethodPost, path, nil))}
	return request.NewDecoder(header, func(int, time.Time) {})
}

// decode writes body to d in pieces of the given size.
func decode(d *Decoder, body string, size int) decoded {
	for piece := range slices.Chunk([]byte(body), size) {
		d.Write(piece)
	}
	d.End(false)
	return decoded{d.Reply, d.Problem}
}

func events(docs ...string) string { return "data: " + strings.Join(docs, "\n\ndata: ") + "\n\n" }

// compressors has each encoding, as "name" or "name,variant".
var compressors = map[string]func(io.Writer) flusher{
	"gzip":        func(w io.Writer) flusher { return gzip.NewWriter(w) },
	"deflate":     func(w io.Writer) flusher { return zlib.NewWriter(w) },
	"deflate,raw": func(w io.Writer) flusher { f, _ := flate.NewWriter(w, 1); return f },
	"br": func(w io.Writer) flusher {
		return brotli.NewWriterOptions(w, brotli.WriterOptions{Quality: 2, LGWin: 18})
	},
	"zstd": func(w io.Writer) flusher {
		z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<18), zstd.WithEncoderLevel(zstd.SpeedFastest))
		return z
	},
}

type flusher interface {
	io.WriteCloser
	Flush() error
}

// TestMain holds that every test has given back the memory that it claimed.
func TestMain(m *testing.M) {
	code := m.Run()
	if n := held.Load(); n != 0 {
		fmt.Println(n, "bytes are still claimed")
		code = 1
	}
	os.Exit(code)
}

func gzipped(s string) string { return compressed(gzip.NewWriter, s) }

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, s string) string {
	var b bytes.Buffer
	w := newWriter(&b)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return b.String()
}

func chunks(n int) Reply { return Reply{Choices: []Choice{{Chunks: n}}} }

var replies = []struct {
	name, path, contentType, body string
	want                          Reply
	problem                       Problem
}{
	{"CRLF line ends", chatPath, sse, "data: " + token + "\r\n\r\ndata: " + token + "\r\n\r\n", chunks(2), ""},
	{"CR line ends", chatPath, sse, "data: " + token + "\r\rdata: " + token + "\r\r", chunks(2), ""},
	{"byte order mark", chatPath, sse, "\ufeff" + events(token), chunks(1), ""},
	{"no space after the colon", chatPath, "Text/Event-Stream; charset=utf-8", "data:" + token + "\n\n", chunks(1), ""},
	{"comments and other fields", chatPath, sse, ": ping\n\nid: 1\nretry: 5\nevent: x\nunknown: y\n" + events(token), chunks(1), ""},
	{"fields without a colon", chatPath, sse, "id\ndata\n\n" + events(token), chunks(1), ""},
	{"data on several lines", chatPath, sse, "data: {\"choices\":\r\ndata: [{\"text\":\"a\"}]}\r\n\r\n", chunks(1), ""},
	{"an unfinished event is dropped", chatPath, sse, events(token) + "data: " + token + "\n", chunks(1), ""},
	{"the end marker needs no blank line", chatPath, sse, "data: [DONE]\n", Reply{Done: true}, ""},
	{"or line end", chatPath, sse, "data: [DONE]", Reply{Done: true}, ""},
	{"choices without an index", chatPath, whole, `{"choices":[{"finish_reason":"stop"},{"finish_reason":"length"}]}`,
		Reply{Choices: []Choice{{Finish: spans.Stop, Reason: "stop"}, {Finish: spans.Length, Reason: "length"}}, Done: true}, ""},
	{"reading goes on after a bad event", chatPath, sse, events(token, `{"choices":[{"text":"a"}`, token), chunks(2), Malformed},
	{"a bad escape in a known shape", chatPath, sse, events(token, strings.Replace(token, `"a"`, `"\x"`, 1)), chunks(1), Malformed},
	{"empty text in a known shape", chatPath, sse, events(token, strings.Replace(token, `"a"`, `""`, 1)), chunks(1), ""},
	{"not an event stream", chatPath, sse, "<html>\n", Reply{}, Malformed},
	{"not JSON", chatPath, whole, "<html>", Reply{}, Malformed},
	{"nested too deeply", chatPath, whole, strings.Repeat("[", 20000) + strings.Repeat("]", 20000), Reply{}, Malformed},
	{"error event", "/v1/messages", sse, "event: error\ndata: {\"code\":500}\n\n", Reply{Failed: true}, ""},
	{"error field", chatPath, sse, "error: {\"code\":500}\n\n", Reply{Failed: true}, ""},
	{"error object of older vLLM", chatPath, sse, events(`{"object":"error","message":"x"}`), Reply{Failed: true}, ""},
	{"error line", "/api/chat", ndjson, `{"error":"x"}`, Reply{Choices: []Choice{{}}, Failed: true, LoadUnknown: true, Server: spans.ServerOllama}, ""},
	{"a line cut short", "/api/generate", ndjson, "{\"response\":\"a\",\"done\":false}\r\n\r\n{\"resp", Reply{Choices: []Choice{{Chunks: 1}}, Server: spans.ServerOllama}, ""},
	{
		"impossible numbers", chatPath, whole,
		`{"choices":[{"index":-1}],"usage":{"prompt_tokens":-3,"completion_tokens":1e99},"timings":{"prompt_ms":-1,"predicted_ms":1e99}}`,
		Reply{Choices: []Choice{{}}, Done: true}, "",
	},
	{
		"finish reasons", chatPath, whole,
		`{"choices":[{"index":1,"finish_reason":"abort"},{"index":0,"finish_reason":"tool_calls"},{"index":2,"finish_reason":"error"}]}`,
		Reply{Choices: []Choice{{Finish: spans.Stop, Reason: "tool_calls"}, {Finish: spans.Abort, Reason: "abort"}, {Finish: spans.Error, Reason: "error"}}, Done: true}, "",
	},
	{
		"Anthropic thinking, tools and cache", "/v1/messages", sse,
		events(
			`{"type":"message_start","message":{"id":"m","usage":{"input_tokens":2,"cache_read_input_tokens":10,"cache_creation_input_tokens":5,"output_tokens":1}}}`,
			`{"type":"ping"}`,
			`{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"a"}}`,
			`{"type":"content_block_delta","delta":{"type":"signature_delta","signature":"a"}}`,
			`{"type":"content_block_start","content_block":{"type":"tool_use","name":"f"}}`,
			`{"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":"{"}}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":9}}`,
		),
		Reply{ID: "m", Choices: []Choice{{Chunks: 3, Finish: spans.Stop, Reason: "tool_use"}}, Usage: Usage{Prompt: 17, Output: 9, Cached: spans.Known(10)}}, "",
	},
	{
		"an incomplete response", "/v1/responses", sse,
		events(
			`{"type":"response.reasoning_text.delta","delta":"a","sequence_number":9}`,
			`{"type":"response.reasoning_text.delta","delta":"b\n","sequence_number":10}`,
			`{"type":"response.incomplete","response":{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}}}`,
		),
		Reply{Choices: []Choice{{Chunks: 2, Finish: spans.Length, Reason: "max_output_tokens"}}}, "",
	},
	{
		"a failed response", "/v1/responses", sse,
		events(`{"type":"response.failed","response":{"status":"failed","error":{"code":"x"}}}`),
		Reply{Choices: []Choice{{Finish: spans.Error, Reason: "failed"}}}, "",
	},
	{
		"Ollama thinking and tools", "/api/chat", ndjson,
		`{"created_at":"1","message":{"content":"","thinking":"a"},"done":false}` + "\n" +
			`{"created_at":"2","message":{"content":"","tool_calls":[{}]},"done":false}` + "\n" +
			`{"done":true,"load_duration":3,"prompt_eval_count":4,"prompt_eval_duration":5,"eval_count":6,"eval_duration":7}`,
		Reply{Choices: []Choice{{Chunks: 2, Finish: spans.Stop, Timings: Timings{Prefill: 5, Decode: 7}}}, Usage: Usage{Prompt: 4, Output: 6}, Load: 3, Server: spans.ServerOllama}, "",
	},
	{
		"llama.cpp with two choices", "/completions", whole,
		`[{"index":0,"stop":true,"stop_type":"eos","timings":{"prompt_n":3,"predicted_n":1,"predicted_ms":2}},{"index":1,"stop":true,"stop_type":"limit"}]`,
		Reply{Choices: []Choice{
			{Finish: spans.Stop, Reason: "eos", Usage: Usage{Prompt: 3, Output: 1}, Timings: Timings{Decode: 2 * time.Millisecond}},
			{Finish: spans.Length, Reason: "limit"},
		}, Done: true}, "",
	},
	{
		"llama.cpp with timings that leave the cache out", "/completion", whole,
		`{"stop":true,"tokens_evaluated":47,"timings":{"prompt_n":1,"predicted_n":8}}`,
		Reply{Choices: []Choice{{Finish: spans.Stop, Usage: Usage{Prompt: 47, Output: 8}}}, Done: true}, "",
	},
	{
		"choices by turns, with running usage", chatPath, sse,
		events(
			`{"choices":[{"index":0,"text":"a"}],"usage":{"prompt_tokens":7,"completion_tokens":1}}`,
			`{"choices":[{"index":2,"text":"b"}],"usage":{"prompt_tokens":7,"completion_tokens":12}}`,
			`{"choices":[{"index":2,"text":"c"}],"usage":{"prompt_tokens":7,"completion_tokens":0}}`,
		),
		Reply{Choices: []Choice{{Chunks: 1}, {}, {Chunks: 2}}, Usage: Usage{Prompt: 7, Output: 12}}, "",
	},
	{"OpenAI without /v1", "/completions", sse, events(`{"choices":[{"text":"a"}]}`), chunks(1), ""},
}

func TestRepliesReadTheSameHoweverSplitOrCompressed(t *testing.T) {
	for _, c := range replies {
		t.Run(c.name, func(t *testing.T) {
			bodies := map[string]string{"": c.body}
			for encoding, newWriter := range compressors {
				bodies[encoding] = compressed(newWriter, c.body)
			}
			for encoding, body := range bodies {
				for _, size := range []int{1, 2, 7, len(body)} {
					got := decode(newDecoder(c.path, c.contentType, encoding), body, size)
					if diff := cmp.Diff(decoded{c.want, c.problem}, got, exportedOnly); diff != "" {
						t.Fatalf("encoding %q, pieces of %d (-want +got):\n%s", encoding, size, diff)
					}
				}
			}
		})
	}
}

func TestRandomBodiesReadTheSameHoweverSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"data: ", "data: " + token, token, "\n", "\n", "\n\n", "\r", "\r\n", "event: error", ": ping", "[DONE]", "{", "}", `{"error":"x"}`}
	for range 3000 {
		var body strings.Builder
		for range random.IntN(12) {
			body.WriteString(parts[random.IntN(len(parts))])
		}
		label := []string{sse, ndjson, whole}[random.IntN(3)]
		want := decode(newDecoder(chatPath, label, ""), body.String(), body.Len()+1)
		if got := decode(newDecoder(chatPath, label, ""), body.String(), 1+random.IntN(9)); !cmp.Equal(want, got, exportedOnly) {
			t.Fatalf("%q as %s: got %+v in pieces, and %+v at once", &body, label, got, want)
		}
	}
}

func TestBodiesThatCannotBeInspected(t *testing.T) {
	const usage = `{"usage":{"prompt_tokens":12}}`
	huge := `{"pad":"` + strings.Repeat("x", MaxBody) + `"}`
	badChecksum := []byte(gzipped(usage))
	badChecksum[len(badChecksum)-5]++
	for _, c := range []struct {
		name, contentType, encoding, body string
		want                              decoded
	}{
		{"whole body", whole, "", huge, decoded{Problem: TooLarge}},
		{"event", sse, "", events(token, huge, token), decoded{chunks(2), TooLarge}},
		{"event of many lines", sse, "", strings.Repeat("data: "+huge[:1<<20]+"\n", 17) + "\n" + events(token), decoded{chunks(1), TooLarge}},
		{"line", ndjson, "", huge + "\n" + token + "\n", decoded{chunks(1), TooLarge}},
		{"gzip that expands", whole, "gzip", strings.Repeat(gzipped(huge[:1<<20]), 1000), decoded{Problem: TooLarge}},
		{"bad gzip checksum", whole, "gzip", string(badChecksum), decoded{Problem: BadEncoding}},
		{"not gzip", whole, "gzip", usage, decoded{Problem: BadEncoding}},
		{"not zstd", whole, "zstd", usage, decoded{Problem: BadEncoding}},
		{"another encoding", whole, "compress", usage, decoded{Problem: BadEncoding}},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := decode(newDecoder(chatPath, c.contentType, c.encoding), c.body, 1<<20)
			if diff := cmp.Diff(c.want, got, exportedOnly); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestCompressedChunksAreSeenAtOnce(t *testing.T) {
	for encoding, newWriter := range compressors {
		d := newDecoder(chatPath, sse, encoding)
		var sent bytes.Buffer
		w := newWriter(&sent)
		for want := 1; want <= 3; want++ {
			fmt.Fprint(w, events(token))
			_ = w.Flush()
			d.Write(sent.Next(sent.Len()))
			if diff := cmp.Diff(chunks(want), d.Reply, exportedOnly); diff != "" {
				t.Errorf("%s (-want +got):\n%s", encoding, diff)
			}
		}
		if d.End(false); d.EndUnread {
			t.Errorf("%s: the stream broke off, but its end is said to be unread", encoding)
		}
	}
}

func TestAStreamReadsTheSameUnderAnyLabel(t *testing.T) {
	for _, s := range streams {
		body := "\n \n" + fmt.Sprintf(s.chunk, 1) + fmt.Sprintf(s.chunk, 22) + fmt.Sprintf(s.chunk, 333)
		for _, label := range []string{sse, ndjson, whole, "text/plain", ""} {
			for _, size := range []int{1, 7, len(body)} {
				if got := decode(newDecoder(s.path, label, ""), body, size); got.Problem != "" || got.Done || got.Choices[0].Chunks != 3 {
					t.Errorf("%s as %q in pieces of %d: got %+v, want 3 chunks", s.name, label, size, got)
				}
			}
		}
	}
}

// streams holds a typical chunk of each server, with verbs for what changes.
var streams = []struct{ name, path, contentType, chunk string }{
	{"openai", chatPath, sse, events(`{"id":"chatcmpl-1f00","object":"chat.completion.chunk","created":1798194375,"model":"m","choices":[{"index":0,"delta":{"content":"t%d"},"logprobs":null,"finish_reason":null}]}`)},
	{"running usage", chatPath, sse, events(`{"choices":[{"index":0,"text":"t%d"}],"usage":{"prompt_tokens":7,"total_tokens":1%[1]d,"completion_tokens":%[1]d}}`)},
	{"responses", "/v1/responses", sse, events(`{"delta":"t%d","item_id":"msg_1","sequence_number":%[1]d,"type":"response.output_text.delta"}`)},
	{"anthropic", "/v1/messages", sse, "event: content_block_delta\n" + events(`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"t%d"}}`)},
	{"ollama", "/api/chat", ndjson, `{"model":"m","created_at":"2026-01-01T00:00:00.%dZ","message":{"role":"assistant","content":"t%[1]d"},"done":false}` + "\n"},
	{"llama.cpp", "/completion", sse, events(`{"index":0,"content":"t%d","tokens":[%[1]d],"stop":false,"id_slot":-1,"tokens_predicted":%[1]d,"tokens_evaluated":362}`)},
}

func TestTypicalChunksDoNotAllocate(t *testing.T) {
	for _, s := range streams {
		t.Run(s.name, func(t *testing.T) {
			d := newDecoder(s.path, s.contentType, "")
			two := fmt.Appendf(fmt.Appendf(nil, s.chunk, 1), s.chunk, 22)
			if got := testing.AllocsPerRun(9, func() { d.Write(two) }); got != 0 || d.Choices[0].Chunks != 20 {
				t.Errorf("got %v allocations a run and %d chunks, want 0 and 20", got, d.Choices[0].Chunks)
			}
		})
	}
}

func BenchmarkChunk(b *testing.B) {
	for _, s := range streams {
		for _, parsed := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/parsed=%v", s.name, parsed), func(b *testing.B) {
				d := newDecoder(s.path, s.contentType, "")
				chunk := fmt.Appendf(nil, s.chunk, 123)
				for b.Loop() {
					if parsed {
						d.shape.forget()
					}
					d.Write(chunk)
				}
			})
		}
	}
}

// FuzzDecoder holds that neither the split of a body nor the shortcut through
// shapes changes what is read from it.
func FuzzDecoder(f *testing.F) {
	contentTypes := []string{sse, ndjson, whole}
	add := func(path, contentType, body string) {
		api := slices.IndexFunc(apis, func(a API) bool { return strings.HasSuffix(path, a.path) })
		f.Add(uint8(api), uint8(slices.Index(contentTypes, contentType)), body)
	}
	for _, c := range replies {
		add(c.path, c.contentType, c.body[:min(len(c.body), 2000)])
	}
	for _, s := range streams {
		add(s.path, s.contentType, fmt.Sprintf(s.chunk, 1)+fmt.Sprintf(s.chunk, 22))
	}
	f.Fuzz(func(t *testing.T, api, contentType uint8, body string) {
		open := func(encoding string) *Decoder {
			return newDecoder(apis[int(api)%len(apis)].path, contentTypes[int(contentType)%3], encoding)
		}
		for encoding := range compressors {
			decode(open(encoding), body, 3)
		}
		shapeless := open("")
		for i := range len(body) {
			shapeless.shape.forget()
			shapeless.Write([]byte{body[i]})
		}
		shapeless.shape.forget()
		want, got := decode(shapeless, "", 1), decode(open(""), body, len(body)+1)
		if diff := cmp.Diff(want, got, exportedOnly); diff != "" {
			t.Errorf("(-bytewise +at once):\n%s", diff)
		}
	})
}
