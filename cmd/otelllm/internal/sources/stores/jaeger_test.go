package stores

import (
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/semconv"
)

// A busy tenant's short requests of the hour before would otherwise use up the limit.
func TestBeforeItsRangeASearchByTenantAsksOnlyForLongSpans(t *testing.T) {
	since := time.Unix(1.7e9, 0)
	searches := byStart(query{equal: attributes{semconv.Tenant: "acme"}, since: since, until: since.Add(time.Minute)})
	if first := searches[0]; first.since != since || len(first.equal) != 1 {
		t.Errorf("the search of the range is %v", first)
	}
	for i, earlier := range searches[1:] {
		if len(earlier.equal) > 0 || earlier.until != searches[i].since || earlier.until != since.Add(-earlier.least) {
			t.Errorf("%v follows %v", earlier, searches[i])
		}
	}
	if last := searches[len(searches)-1]; last.since != since.Add(-longestSpan) {
		t.Errorf("the earliest search is %v", last)
	}
}
