package llmhttp_test

import (
	"net/http"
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

func TestAGapIsBlamedOnTheLargestBodyInPrefill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, mux := newRig(t), http.NewServeMux()
		mux.Handle("/victim/", stream(token, 10*ms, token, 10*ms, token, 10*ms, token, 2*time.Second, token, stop))
		mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Request-Id", r.URL.RawQuery)
			stream(2*time.Second, token, stop)(w, r)
		})
		handler := llmhttp.Handler(mux, rig.engine("m"))
		var clients sync.WaitGroup
		for name, size := range map[string]int{"short": 500, "long": 5000, "medium": 1000} {
			clients.Go(func() { post(t.Context(), handler, chatPath+"?"+name, `{"prompt":"`+strings.Repeat("a", size)+`"}`) })
		}
		post(t.Context(), handler, "/victim"+chatPath, question)
		clients.Wait()

		names := map[string]string{}
		for _, other := range rig.requests[:3] {
			names[other.ID] = other.Aliases[0]
		}
		if got := rig.requests[3].Causes[0]; got.Cause != spans.CausePrefill || names[got.By] != "long" || !rig.requests[3].CausesEstimated {
			t.Errorf("got %+v among %v, want an estimate that names the long one", got, names)
		}
	})
}
