package llmhttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/spans"
)

func TestTenants(t *testing.T) {
	const hashOfA = "sha256:ca978112ca1b" // printf a | sha256sum
	for _, c := range []struct{ header, value, want string }{
		{"x-tenant", "Équipe 7", "Équipe 7"},
		{"X-Auth-Request-User", "a", "a"},
		{"X-Tenant", "", ""},
		{"Authorization", "", ""},
		{"Host", "", "example.com"},
		{"authorization", "a", hashOfA},
		{"Proxy-Authorization", "a", hashOfA},
		{"X-Goog-Api-Key", "a", hashOfA},
		{"X-Auth", "a", hashOfA},
		{"Cookie", "a", hashOfA},
		{"X-Tenant", "Bearer a", "sha256:"},
		{"X-Tenant", "sk-a", "sha256:"},
		{"X-Tenant", "a\x1bb", "sha256:"},
		{"X-Tenant", "\xff", "sha256:"},
		{"X-Tenant", strings.Repeat("a", 129), "sha256:"},
	} {
		rig := newRig(t)
		request := httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(`{"n":2}`))
		request.Header.Set(c.header, c.value)
		handler := stream(choice(0, `"text":"a"`), choice(1, `"text":"a"`))
		llmhttp.Options{TenantHeader: c.header}.Handler(handler, rig.engine("m")).ServeHTTP(httptest.NewRecorder(), request)
		for _, sequence := range rig.requests[:2] {
			if got := sequence.Tenant; got != c.want && (c.want != "sha256:" || !strings.HasPrefix(got, c.want)) {
				t.Errorf("%s: %q: got tenant %q, want %q", c.header, c.value, got, c.want)
			}
		}
	}
}

func TestRequestsBeyondTheSlotsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slots atomic.Int64
		rig, events := newRig(t), make([]chan string, 5)
		handler := llmhttp.Options{Slots: func() int { return int(slots.Load()) }}.Handler(
			http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				for event := range events[r.URL.RawQuery[0]-'0'] {
					stream(event)(w, r)
				}
			}), rig.engine("m"))
		wantRunning := func(want int, when string) {
			t.Helper()
			if synctest.Wait(); rig.running() != want {
				t.Errorf("%s: got %d running, want %d", when, rig.running(), want)
			}
		}
		finish := func(i int) {
			events[i] <- withUsage(stop, 9, 1)
			close(events[i])
		}
		for i := range events {
			events[i] = make(chan string)
			go post(t.Context(), handler, fmt.Sprint(chatPath, "?", i), question)
			wantRunning(i+1, "while the slots are unknown")
		}
		slots.Store(2)
		events[0] <- token
		wantRunning(2, "once they are known")
		events[4] <- token
		wantRunning(2, "after an output out of turn")
		for i, want := range []int{2, 2, 2, 1, 0} {
			finish(i)
			wantRunning(want, fmt.Sprint("after the end of ", i))
		}
		rig.want("stop 9/?/1 x1, " + strings.Repeat("stop 9/?/1 x0 ~, ", 3) + "stop 9/?/1 x1")
	})
}

// A slowWriter takes a moment over each write.
type slowWriter struct{ http.ResponseWriter }

func (w slowWriter) Write(p []byte) (int, error) {
	time.Sleep(ms)
	return w.ResponseWriter.Write(p)
}

func TestChunksThatEndAWaitForASlotAreAllCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, mux := newRig(t), http.NewServeMux()
		mux.Handle("/holder/", stream(token, time.Minute, stop))
		mux.Handle("/", lines("", strings.Repeat("data: "+token+"\n\n", 3), "data: "+stop+"\n"))
		handler := llmhttp.Options{Slots: func() int { return 1 }}.Handler(mux, rig.engine("m"))
		var holder sync.WaitGroup
		holder.Go(func() { post(t.Context(), handler, "/holder"+chatPath, question) })
		synctest.Wait()
		handler.ServeHTTP(slowWriter{httptest.NewRecorder()}, httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(question)))
		holder.Wait()
		rig.want("stop ?/?/3 x3 ~, stop ?/?/1 x1 ~")
	})
}

func TestTheServersTimesCorrectTheOrderOfTheQueue(t *testing.T) {
	const timed = `{"choices":[{"finish_reason":"stop"}],"timings":{"cache_n":0,"prompt_n":9,"prompt_ms":100,"predicted_n":9,"predicted_ms":900}}`
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t)
		handler := llmhttp.Options{Slots: func() int { return 1 }}.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(must(time.ParseDuration(r.URL.RawQuery)))
			answer(200, timed)(w, r)
		}), rig.engine("m"))
		var clients sync.WaitGroup
		for _, took := range []string{"3s", "2s", "1s"} {
			clients.Go(func() { post(t.Context(), handler, chatPath+"?"+took, question) })
			synctest.Wait()
		}
		clients.Wait()
		for i, r := range rig.requests {
			if delay(r, spans.CauseSlots).Time != time.Duration(i)*time.Second || delay(r, spans.CauseOwn).Time != time.Second {
				t.Errorf("request %d to end has %+v", i, r.Causes)
			}
		}
	})
}
