package sources

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

func TestRequestOpenAcrossARestartOfIngestCountsOnce(t *testing.T) {
	saw := func(run, id string, from, to time.Duration, outcome spans.Outcome) *spans.Request {
		return &spans.Request{Engine: &spans.Engine{Model: "m", Run: run}, ID: id, Arrived: at(from), Ended: at(to), Outcome: outcome}
	}
	left := func(id string) *spans.Request { return saw("1", id, 0, 10, spans.Abandoned) }
	restated := func(r *spans.Request) *spans.Request {
		r.Estimated, r.Arrived = true, r.Arrived.Add(time.Millisecond)
		return r
	}
	for name, test := range map[string]struct {
		source records
		want   string
	}{
		"resumed":                           {records{left("a"), restated(saw("2", "a", 0, 20, spans.Stop))}, "2a:stop"},
		"resumed twice":                     {records{left("a"), restated(saw("2", "a", 0, 20, spans.Abandoned)), restated(saw("3", "a", 0, 30, spans.Stop))}, "3a:stop"},
		"then a crash":                      {records{left("a"), restated(saw("2", "a", 0, 20, spans.Abandoned))}, "2a:abandoned"},
		"an ending lost":                    {records{left("a"), restated(saw("2", "b", 12, 20, spans.Stop))}, "1a:ingest_stopped 2b:stop"},
		"a crash, and the id is used again": {records{left("a"), restated(saw("2", "a", 60, 70, spans.Stop))}, "1a:abandoned 2a:stop"},
		"a crash beside another replica":    {records{left("a"), saw("2", "a", 0, 20, spans.Stop)}, "1a:abandoned 2a:stop"},
	} {
		for range 2 {
			slices.Reverse(test.source)
			var got []string
			err := Read(t.Context(), test.source, Filter{}, tracefile.Observer{}, func(entry tracefile.Entry) {
				r := entry.Record.(*spans.Request)
				got = append(got, r.Engine.Run+r.ID+":"+cmp.Or(r.FinishReason, string(r.Outcome)))
			})
			if slices.Sort(got); err != nil || strings.Join(got, " ") != test.want {
				t.Errorf("%s: got %v and %v, want %s", name, got, err, test.want)
			}
		}
	}
}
