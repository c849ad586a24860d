package sources

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func at(seconds time.Duration) time.Time { return noon.Add(seconds * time.Second) }

type records []spans.Record

func (rs records) Read(_ context.Context, _ Filter, _ tracefile.Observer, each func(tracefile.Entry)) error {
	for _, record := range rs {
		each(tracefile.Entry{Record: record})
	}
	return nil
}

func TestFilter(t *testing.T) {
	source := records{
		&spans.Request{Engine: new(spans.Engine), ID: "early", Tenant: "a", Arrived: at(0), Ended: at(10)},
		&spans.Request{Engine: new(spans.Engine), ID: "late", Tenant: "b", Arrived: at(20), Ended: at(30)},
		&spans.Step{Start: at(21), End: at(22)},
	}
	for want, filter := range map[string]Filter{
		"early late step":               {},
		"late step":                     {Since: at(11)},
		"early":                         {Until: at(19)},
		"early late":                    {Since: at(9), Until: at(20)},
		"early step":                    {Tenant: "a"},
		`no request has the tenant "c"`: {Tenant: "c"},
		`no request since 2026-01-31 12:00:11 UTC has the tenant "a"`: {Tenant: "a", Since: at(11)},
		"nothing was under way since 2026-01-31 12:00:11 UTC until 2026-01-31 12:00:19 UTC; " +
			"the input runs from 2026-01-31 12:00:00 UTC to 2026-01-31 12:00:30 UTC": {Since: at(11), Until: at(19)},
	} {
		var passed []string
		err := Read(t.Context(), source, filter, tracefile.Observer{}, func(entry tracefile.Entry) {
			name := "step"
			if r, ok := entry.Record.(*spans.Request); ok {
				name = r.ID
			}
			passed = append(passed, name)
		})
		got := strings.Join(passed, " ")
		if err != nil {
			got = fmt.Sprint(err)
		}
		if got != want {
			t.Errorf("%+v gives %q, want %q", filter, got, want)
		}
	}
}
