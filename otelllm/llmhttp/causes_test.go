package llmhttp_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/spans"
)

// The culprit is still open, and past its first output, when the victim ends.
func TestEachGapHasItsOwnCulprit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, mux := newRig(t), http.NewServeMux()
		mux.Handle("/victim/", stream(token, 10*ms, token, 10*ms, token, time.Second, token, 10*ms, token, 3*time.Second, token, stop))
		mux.Handle("/first/", stream(time.Second, token, stop))
		mux.Handle("/second/", stream(2*time.Second, token, time.Minute, stop))
		handler := llmhttp.Handler(mux, rig.engine("m"))
		var clients sync.WaitGroup
		clients.Go(func() { post(t.Context(), handler, "/first"+chatPath, `{"prompt":"`+strings.Repeat("a", 5000)+`"}`) })
		clients.Go(func() {
			time.Sleep(1500 * ms)
			post(t.Context(), handler, "/second"+chatPath, `{"prompt":"`+strings.Repeat("a", 500)+`"}`)
		})
		post(t.Context(), handler, "/victim"+chatPath, question)
		clients.Wait()

		victim, second := rig.requests[1], rig.requests[2]
		if got := victim.Causes[0]; got.Cause != spans.CausePrefill || got.Time != 3980*ms || got.By != second.ID || victim.WorstGap.By != second.ID {
			t.Errorf("got %+v and %+v, want both gaps as prefill, and the longer one by %s", got, victim.WorstGap, second.ID)
		}
	})
}

// A call is one request of a scene. It starts after a pause, and its handler plays a script.
type call struct {
	id      string
	after   time.Duration
	request string
	handler http.Handler
}

// play makes the calls side by side, and returns their records by id.
func play(t *testing.T, calls ...call) map[string]*spans.Request {
	rig, mux := newRig(t), http.NewServeMux()
	handler := llmhttp.HandlerByModel(mux, rig.engine)
	var clients sync.WaitGroup
	for _, c := range calls {
		mux.Handle("/"+c.id+"/", c.handler)
		clients.Go(func() {
			time.Sleep(c.after)
			request := httptest.NewRequest(http.MethodPost, "/"+c.id+chatPath, strings.NewReader(c.request))
			request.Header.Set("X-Request-Id", c.id)
			handler.ServeHTTP(httptest.NewRecorder(), request)
		})
	}
	clients.Wait()
	byID := map[string]*spans.Request{}
	for _, r := range rig.requests {
		byID[r.ID] = r
	}
	return byID
}

// words is a script of n tokens, each after 20 ms.
func words(n int, token string) []any { return slices.Repeat([]any{20 * ms, token}, n) }

func script(parts ...[]any) http.Handler { return stream(slices.Concat(parts...)...) }

func asking(model string, promptBytes int) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"content":%q}]}`, model, strings.Repeat("a", promptBytes))
}

func delay(r *spans.Request, cause spans.Cause) spans.Delay {
	for _, d := range r.Causes {
		if d.Cause == cause {
			return d
		}
	}
	return spans.Delay{}
}

func TestWhoIsBlamedForAGap(t *testing.T) {
	as := func(model string) string { return `{"model":"` + model + `",` + token[1:] }
	paused := func(token string) http.Handler {
		return script(words(10, token), []any{time.Second}, words(10, token), []any{stop})
	}
	blocker := func(id, request, token string) call {
		return call{id, 210 * ms, request, stream(990*ms, token, time.Minute, stop)}
	}
	linking := func(part string) string { return `{"model":"m","messages":[{"content":[` + part + `]}]}` }
	long := blocker("long", asking("m", 9000), token)
	for _, c := range []struct {
		name   string
		victim http.Handler
		others []call
		want   string
	}{
		{"the largest body", paused(token), []call{blocker("short", asking("m", 500), token), long}, "prefill long"},
		{"Ollama's other name", paused(token), []call{blocker("b", asking("library/M:latest", 9000), token)}, "prefill b"},
		{"a name that is answered as the same", paused(as("real")), []call{blocker("b", asking("gpt-4", 9000), as("real"))}, "prefill b"},
		{"another model", paused(token), []call{blocker("b", asking("n", 9000), token)}, "unknown "},
		{"a linked video", paused(token), []call{blocker("b", linking(`{"type":"video_url","video_url":{"url":"a"}}`), token)}, "prefill b"},
		{"a stored file", paused(token), []call{blocker("b", linking(`{"type":"input_file","file_id":"a"}`), token)}, "prefill b"},
		{"a short text", paused(token), []call{blocker("b", linking(`{"type":"text","text":"a video"}`), token)}, "unknown "},
		{"while another stream flows", paused(token), []call{long, {"even", 0, question, script(words(80, token), []any{stop})}}, "unknown "},
		{"while another pauses too", paused(token), []call{long, {"other", 5 * ms, question, paused(token)}}, "prefill long"},
		{"a parser holds a call", script(words(10, token), []any{time.Second, toolCall, withUsage(stop, 9, 60)}), []call{long}, " "},
		{"and no usage shows it", script(words(10, token), []any{time.Second, toolCall, stop}), []call{long}, "unknown "},
		{"a buffer makes bursts", script(slices.Repeat([]any{200 * ms, token, token, token, token, token, token, 800 * ms}, 5), []any{stop}), []call{long}, " "},
		{"with a moment between its tokens", script(slices.Repeat([]any{200 * ms, token, ms, token, ms, token, ms, token, 800 * ms}, 5), []any{stop}), []call{long}, " "},
		{"or pairs", script(slices.Repeat([]any{200 * ms, token, token}, 9), []any{stop}), []call{long}, " "},
	} {
		synctest.Test(t, func(t *testing.T) {
			victim := play(t, append(c.others, call{"victim", 0, question, c.victim})...)["victim"]
			var got spans.Delay
			for _, d := range victim.Causes {
				if d.Cause != spans.CauseOwn && d.Cause != spans.CauseFrontend && d.Time-d.ToFirstToken > 100*ms {
					got = d
				}
			}
			if string(got.Cause)+" "+got.By != c.want {
				t.Errorf("%s: got %+v, want %q", c.name, victim.Causes, c.want)
			}
		})
	}
}

func TestAWaitThatEndsWithAnotherRequestIsForItsSlot(t *testing.T) {
	const ollama = `{"system_fingerprint":"fp_ollama",`
	timings := func(tokens int) string {
		return fmt.Sprintf(`{"choices":[{"finish_reason":"stop"}],"timings":{"cache_n":0,"prompt_n":9,"prompt_ms":20,"predicted_n":%d,"predicted_ms":%d}}`, tokens, 20*(tokens-1))
	}
	whole := func(tokens int, body string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Duration(tokens) * 20 * ms)
			answer(200, body)(w, r)
		})
	}
	for name, c := range map[string]struct {
		reply     func(tokens int) http.Handler
		mostSlots int // with more, the reply shows too little
		setting   string
	}{
		"llama.cpp, unstreamed": {func(n int) http.Handler { return whole(n, timings(n)) }, 3, "--parallel"},
		"llama.cpp, streamed":   {func(n int) http.Handler { return script(words(n, token), []any{timings(n)}) }, 3, "--parallel"},
		"Ollama, streamed":      {func(n int) http.Handler { return script(words(n, ollama+token[1:]), []any{stop}) }, 3, "OLLAMA_NUM_PARALLEL"},
		"Ollama, unstreamed":    {func(n int) http.Handler { return whole(n, withUsage(ollama+stop[1:], 9, n)) }, 1, "OLLAMA_NUM_PARALLEL"},
		"another, streamed":     {func(n int) http.Handler { return script(words(n, token), []any{stop}) }, 1, ""},
	} {
		for _, slots := range []int{1, c.mostSlots, 100} {
			synctest.Test(t, func(t *testing.T) {
				random, taken := rand.New(rand.NewPCG(1, uint64(slots))), make(chan struct{}, slots)
				calls, waits := make([]call, 12), make([]time.Duration, 12)
				for i := range calls {
					reply := c.reply(15 + random.IntN(60))
					calls[i] = call{fmt.Sprint(i), time.Duration(i) * 110 * ms, question, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						arrived := time.Now()
						taken <- struct{}{}
						waits[i] = time.Since(arrived)
						reply.ServeHTTP(w, r)
						time.AfterFunc(ms, func() { <-taken })
					})}
				}
				got := play(t, calls...)
				for i, wait := range waits {
					r := got[fmt.Sprint(i)]
					if d := delay(r, spans.CauseSlots); (d.Time - wait).Abs() > 50*ms {
						t.Errorf("%s with %d slots: request %d waited %v, and has %+v", name, slots, i, wait, r.Causes)
					}
					if wait > time.Second && !strings.Contains(r.Summary(), c.setting) {
						t.Errorf("%s: %q does not name %s", name, r.Summary(), c.setting)
					}
				}
			})
		}
	}
}

func TestVLLMsAdaptersHoldEachOtherUp(t *testing.T) {
	for config, want := range map[string]string{"vllm-0.36.0-1f00": "long", "vllm-0.36.0-2e11": ""} {
		synctest.Test(t, func(t *testing.T) {
			end := func(config string) string { return `{"system_fingerprint":"` + config + `",` + stop[1:] }
			base := end("vllm-0.36.0-1f00")
			got := play(t,
				call{"base", 0, question, stream(token, base)},
				call{"adapter", ms, asking("sql", 9), stream(token, end(config))},
				call{"victim", time.Second, question, script(words(10, token), []any{time.Second}, words(10, token), []any{base})},
				call{"long", 1210 * ms, asking("sql", 9000), stream(990*ms, token, time.Minute, end(config))},
			)["victim"]
			if delay(got, spans.CausePrefill).By != want {
				t.Errorf("beside %s: got %+v, want %q blamed", config, got.Causes, want)
			}
		})
	}
}

func TestUnstreamedOllamaIsSeenToTakeTurnsOrNot(t *testing.T) {
	for _, c := range []struct {
		name string
		// Each request makes 50 tokens.
		arrivals, ends, waits []time.Duration
	}{
		{"staggered, side by side", []time.Duration{0, 500, 1000, 1500}, []time.Duration{1200, 1700, 2200, 2700}, []time.Duration{0, 0, 0, 0}},
		{"together, side by side", []time.Duration{0, 1, 2}, []time.Duration{2000, 2040, 2080}, []time.Duration{0, 0, 0}},
		{"by turns, after a load", []time.Duration{0, 10, 6000, 7000}, []time.Duration{6000, 7000, 8000, 9000}, []time.Duration{0, 5990, 1000, 1000}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var calls []call
			for i, arrival := range c.arrivals {
				calls = append(calls, call{fmt.Sprint(i), arrival * ms, question, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep((c.ends[i] - arrival) * ms)
					answer(200, withUsage(`{"system_fingerprint":"fp_ollama",`+stop[1:], 9, 50))(w, r)
				})})
			}
			got := play(t, calls...)
			for i, wait := range c.waits {
				if r := got[fmt.Sprint(i)]; delay(r, spans.CauseSlots).Time != wait*ms {
					t.Errorf("%s: request %d has %+v, want a wait of %v", c.name, i, r.Causes, wait*ms)
				}
			}
		})
	}
}

func TestAClientGivesUpInOllamasQueue(t *testing.T) {
	for first, want := range map[string]time.Duration{`{"system_fingerprint":"fp_ollama",` + token[1:]: time.Second, token: 0} {
		synctest.Test(t, func(t *testing.T) {
			rig, mux := newRig(t), http.NewServeMux()
			mux.Handle("/holder/", script(words(100, first), []any{stop}))
			mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
			handler := llmhttp.HandlerByModel(mux, rig.engine)
			var holder sync.WaitGroup
			holder.Go(func() { post(t.Context(), handler, "/holder"+chatPath, question) })
			time.Sleep(100 * ms)
			impatient, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			post(impatient, handler, chatPath, question)
			holder.Wait()
			if got := rig.requests[0]; got.Outcome != "abort" || delay(got, spans.CauseSlots).Time != want {
				t.Errorf("behind %s: got %s with %+v, want a wait of %v", first, got.Outcome, got.Causes, want)
			}
		})
	}
}

func TestOwnTimeIsNoMoreThanTheSizeExplains(t *testing.T) {
	timings := func(uncached, prefillMS, tokens, decodeMS int) string {
		return fmt.Sprintf(`{"choices":[{"finish_reason":"stop"}],"timings":{"cache_n":30,"prompt_n":%d,"prompt_ms":%d,"predicted_n":%d,"predicted_ms":%d}}`,
			uncached, prefillMS, tokens, decodeMS)
	}
	after := func(d time.Duration, body string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(d)
			answer(200, body)(w, r)
		})
	}
	inOneBatch := script([]any{7 * time.Second, token}, words(4, token), []any{timings(17, 7000, 5, 80)})
	streamed := call{"long", 0, asking("m", 9000), stream(7*time.Second, token, time.Minute, token, timings(2000, 7000, 2, 60_000))}
	whole := call{"long", 0, asking("m", 9000), after(time.Minute, timings(2000, 7000, 200, 53_000))}
	for _, c := range []struct {
		name   string
		short  http.Handler
		others []call
		by     string
	}{
		{"in the long prompt's batch", inOneBatch, []call{streamed}, "long"},
		{"which is not streamed", inOneBatch, []call{whole}, "long"},
		{"or did not pass the proxy", inOneBatch, nil, ""},
		{"decoding beside it, unstreamed", after(7*time.Second, timings(17, 40, 4, 6960)), []call{streamed}, "long"},
		{"with every gap long", script(slices.Repeat([]any{1750 * ms, token}, 4), []any{timings(17, 1750, 4, 5250)}), []call{streamed}, "long"},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := play(t, append(c.others, call{"short", ms, question, c.short})...)
			if short := got["short"]; delay(short, spans.CauseOwn).Time > 1500*ms || delay(short, spans.CausePrefill).By != c.by {
				t.Errorf("%s: got %+v", c.name, short.Causes)
			}
			if long := got["long"]; long != nil && delay(long, spans.CauseOwn).Time < time.Minute-ms {
				t.Errorf("%s: the long one has %+v", c.name, long.Causes)
			}
		})
	}
}

// A blockedWriter's client reads nothing for a second at its fifth flush.
type blockedWriter struct {
	*httptest.ResponseRecorder
	flushes int
}

func (w *blockedWriter) Flush() {
	w.flushes++
	if w.flushes == 5 {
		time.Sleep(time.Second)
	}
}

func TestASlowReaderIsItsOwnCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t)
		llmhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for range 10 {
				stream(20*ms, token)(w, r)
				_ = http.NewResponseController(w).Flush()
			}
			stream(stop)(w, r)
		}), rig.engine("m")).ServeHTTP(&blockedWriter{ResponseRecorder: httptest.NewRecorder()}, httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(question)))
		if got := rig.requests[0]; delay(got, spans.CauseClient).Time != time.Second || got.WorstGap.Cause != spans.CauseClient {
			t.Errorf("got %+v and %+v", got.Causes, got.WorstGap)
		}
	})
}
