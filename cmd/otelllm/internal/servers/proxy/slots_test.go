package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyLlamaCppIsAskedForItsSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked int
		var props string
		slots := &llamaSlots{upstream: must(ParseUpstream("upstream.invalid/a")), transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.String() == "http://upstream.invalid/a/props" {
				asked++
			}
			return &http.Response{Body: io.NopCloser(strings.NewReader(props))}, nil
		})}
		for i, c := range []struct {
			after         time.Duration
			server, props string
			asked, total  int
		}{
			{0, "uvicorn", `{"total_slots":4}`, 0, 0},
			{0, "llama.cpp", `{"total_slots":4}`, 1, 4},
			{time.Second, "llama.cpp", `{"total_slots":8}`, 1, 4},
			{slotsInterval, "llama.cpp", `{"total_slots":8}`, 2, 8},
			{2 * slotsInterval, "llama.cpp", `{"error":{"code":401}}`, 3, 0},
		} {
			time.Sleep(c.after)
			props = c.props
			_ = slots.sawReply(&http.Response{StatusCode: http.StatusOK, Header: http.Header{"Server": {c.server}}})
			if synctest.Wait(); asked != c.asked || slots.total() != c.total {
				t.Errorf("reply %d: got %d questions and %d slots, want %d and %d", i, asked, slots.total(), c.asked, c.total)
			}
		}
	})
}
