package analysis

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

type requestSource []*spans.Request

func (all requestSource) Read(_ context.Context, _ sources.Filter, _ tracefile.Observer, each func(tracefile.Entry)) error {
	for _, r := range all {
		each(tracefile.Entry{Record: r.Clone()})
	}
	return nil
}

func lasting(id string, from, to float64) *spans.Request {
	return &spans.Request{
		Engine: new(spans.Engine), Export: spans.Export{Weight: 1}, ID: id, Outcome: spans.Stop, Arrived: at(from), Ended: at(to),
		Causes: []spans.Delay{{Cause: spans.CauseOwn, Time: at(to).Sub(at(from))}},
	}
}

func TestALongRequestDistortsNoRateOfARange(t *testing.T) {
	source := requestSource{lasting("long", 0, 600)}
	for i := range 5980 {
		source = append(source, lasting(fmt.Sprint(i), float64(i)/10, float64(i)/10+2))
	}
	for _, c := range []struct {
		filter  sources.Filter
		seconds float64
	}{
		{sources.Filter{}, 600},
		{sources.Filter{Since: at(500)}, 100},
		{sources.Filter{Until: at(100)}, 100},
		{sources.Filter{Since: at(300), Until: at(310)}, 10},
	} {
		runs, err := Read(t.Context(), source, Options{Filter: c.filter})
		if err != nil {
			t.Fatal(err)
		}
		summary, seconds := runs[0].Summarize(), runs[0].Until().Sub(runs[0].Since()).Seconds()
		if rate, _, _ := summary.Rate(summary.Requests); math.Abs(rate-10) > 0.25 || seconds != c.seconds {
			t.Errorf("%q gives %.2f requests a second for %v s, want 10 for %v s", c.filter.Period(), rate, seconds, c.seconds)
		}
	}
}

func TestJoinedReadingsHaveEachRequestOnce(t *testing.T) {
	open := func(id string, from, to float64) *spans.Request {
		r := lasting(id, from, to)
		r.Outcome, r.Ended = "", time.Time{}
		return r
	}
	runs, err := Read(t.Context(), requestSource{
		open("ends", 0, 5), open("stays", 1, 5),
		lasting("ends", 0, 7), open("stays", 1, 9), open("ends", 8, 9),
	}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, r := range runs[0].All() {
		got += fmt.Sprintln(r.ID, IsOpen(r), Duration(r))
	}
	if want := "ends false 7s\nstays true 8s\nends true 1s\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
