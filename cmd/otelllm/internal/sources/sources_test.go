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

func TestParseTime(t *testing.T) {
	now := noon.Add(48 * time.Hour)
	for _, text := range []string{
		"2026-01-31T12:00:00Z", "2026-01-31t12:00:00.000z", " 2026-01-31 12:00:00 UTC", "2026-01-31 12:00", "2026/01/31 12:00",
		"2026-01-31T13:00:00+01:00", "2026-01-31 07:00:00 -0500", "1769860800", "48h", "-48h", "2d", "now-2d", "2880m ago",
		"2 days", "48 hours ago", "47 h 60 min",
	} {
		if got, err := ParseTime(text, now); err != nil || !got.Equal(noon) {
			t.Errorf("%q is %v, %v; want %v", text, got, err, noon)
		}
	}
	for text, want := range map[string]string{"2026-01-1 14:05": "2026-01-01 14:05:00", "2026-1-31  9:05": "2026-01-31 09:05:00", "2026-01-31 UTC": "2026-01-31 00:00:00"} {
		if got, err := ParseTime(text, now); err != nil || got.Format(time.DateTime) != want {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	inParis := noon.In(time.FixedZone("", 3600))
	for text, ago := range map[string]time.Duration{
		"12:55": 5 * time.Minute, "13:00:00": 0, "13:01": 24*time.Hour - time.Minute, "9:00": 4 * time.Hour,
		"11:55 UTC": 5 * time.Minute, "12:55 PM": 5 * time.Minute, "11am": 2 * time.Hour, "06:00-05:00": time.Hour,
	} {
		if got, err := ParseTime(text, inParis); err != nil || noon.Sub(got) != ago {
			t.Errorf("%q is %v, %v; want %v before %v", text, got, err, ago, inParis)
		}
	}
	for _, text := range []string{"", "15", "25:05", "utc", "01/02/2026", "2026-13-01", "yesterday", "1769860800000", "2026-01-31 12:00 CET", "nan"} {
		if got, err := ParseTime(text, now); err == nil {
			t.Errorf("%q is %v, want an error", text, got)
		}
	}
}
