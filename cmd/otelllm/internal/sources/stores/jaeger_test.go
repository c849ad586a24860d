package stores

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// A busy tenant's short requests of the hour before would otherwise use up the limit.
func TestBeforeItsRangeASearchByTenantAsksOnlyForLongSpans(t *testing.T) {
	since := time.Unix(1.7e9, 0)
	searches := jaegerSearches(query{tenant: "acme", since: since, until: since.Add(time.Minute)})
	if first := searches[0]; first.Get("start") != fmt.Sprint(since.UnixMicro()) || !strings.Contains(first.Get("tags"), `"acme"`) {
		t.Errorf("the search of the range is %v", first)
	}
	for i, earlier := range searches[1:] {
		least, err := time.ParseDuration(earlier.Get("minDuration"))
		if end := earlier.Get("end"); err != nil || earlier.Has("tags") || end != searches[i].Get("start") || end != fmt.Sprint(since.Add(-least).UnixMicro()) {
			t.Errorf("%v follows %v", earlier, searches[i])
		}
	}
	if last := searches[len(searches)-1]; last.Get("start") != fmt.Sprint(since.Add(-longestSpan).UnixMicro()) {
		t.Errorf("the earliest search is %v", last)
	}
}
