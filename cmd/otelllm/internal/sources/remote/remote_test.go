package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestABusyServerIsAskedAgainButNotForever(t *testing.T) {
	for refusals, wantAnswer := range map[int32]bool{2: true, 100: false} {
		var asked atomic.Int32
		store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if n := asked.Add(1); n <= refusals {
				w.Header().Set("Retry-After", "0")
				w.WriteHeader([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable}[n%2])
			}
			fmt.Fprint(w, "{}")
		}))
		server, _ := At(store.URL, time.Minute)
		reply, err := server.Get(t.Context(), "/api/search", nil)
		if err != nil {
			t.Fatal(err)
		}
		reply.Body.Close()
		if (reply.StatusCode == http.StatusOK) != wantAnswer || asked.Load() != min(refusals+1, maxAttempts) {
			t.Errorf("after %d refusals: asked %d times, and got %v", refusals, asked.Load(), reply.Status)
		}
		store.Close()
	}
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/midway" {
			fmt.Fprint(w, "{")
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}))
	defer silent.Close()
	server, _ := At(silent.URL, 200*time.Millisecond)
	for _, path := range []string{"/first", "/midway"} {
		reply, err := server.Get(t.Context(), path, nil)
		if err == nil {
			_, _ = io.ReadAll(reply.Body)
			_, err = io.ReadAll(reply.Body) // It must repeat why.
			reply.Body.Close()
		}
		if !strings.Contains(fmt.Sprint(err), "it has sent nothing for 200ms") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
