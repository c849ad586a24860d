package stores

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

// A busy tenant's short requests of the hour before would otherwise use up the limit.
func TestBeforeItsRangeASearchByTenantAsksOnlyForLongSpans(t *testing.T) {
	since := time.Unix(1.7e9, 0)
	searches := jaegerSearches(query{tenant: "acme", since: since, until: since.Add(time.Minute)})
	if first := searches[0]; first.from != since || len(first.tags) != 1 {
		t.Errorf("the search of the range is %v", first)
	}
	for i, earlier := range searches[1:] {
		if len(earlier.tags) > 0 || earlier.to != searches[i].from || earlier.to != since.Add(-earlier.least) {
			t.Errorf("%v follows %v", earlier, searches[i])
		}
	}
	if last := searches[len(searches)-1]; last.from != since.Add(-longestSpan) {
		t.Errorf("the earliest search is %v", last)
	}
}

func TestABusyStoreIsAskedAgainButNotForever(t *testing.T) {
	for refusals, wantAnswer := range map[int32]bool{2: true, 100: false} {
		var asked atomic.Int32
		store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if n := asked.Add(1); n <= refusals {
				w.Header().Set("Retry-After", "0")
				w.WriteHeader([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable}[n%2])
			}
			fmt.Fprint(w, "{}")
		}))
		root, _ := url.Parse(store.URL)
		_, err := newClient(root, http.Header{}).get(t.Context(), "/api/search", nil)
		if (err == nil) != wantAnswer || asked.Load() != min(refusals+1, maxAttempts) {
			t.Errorf("after %d refusals: asked %d times, and got %v", refusals, asked.Load(), err)
		}
		store.Close()
	}
}
