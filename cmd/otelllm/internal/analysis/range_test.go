package analysis

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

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
		s := runs[0].Stats
		seconds := s.Period().Seconds()
		if rate, _, _ := s.Rate(s.Good); math.Abs(rate-10) > 0.25 || seconds != c.seconds {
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
		got += fmt.Sprintln(r.ID, IsOpen(r), r.Duration())
	}
	if want := "ends false 7s\nstays true 8s\nends true 1s\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestARangeCountsTheTokensThatWerePutOutInIt(t *testing.T) {
	long := lasting("long", 0, 100)
	long.FirstToken, long.LastToken, long.OutputTokens = at(0), at(100), spans.Known(1000)
	runs, err := Read(t.Context(), requestSource{long}, Options{Filter: sources.Filter{Since: at(10), Until: at(12)}})
	if err != nil {
		t.Fatal(err)
	}
	if rate, _, _ := runs[0].Stats.Rate(runs[0].Stats.Emitted); math.Abs(rate-10) > 1e-6 {
		t.Errorf("%v tokens a second, want 10", rate)
	}
}

func TestARequestThatAProxyAndItsEngineSawCountsOnce(t *testing.T) {
	seen := func(id, run, model string, traceID byte, from, to float64) *spans.Request {
		r := lasting(id, from, to)
		r.Engine, r.Span.TraceID[0] = &spans.Engine{Run: run, Model: model}, traceID
		if run == "proxy" {
			r.Server, r.InCallersTrace = spans.ServerUnknown, true
		}
		return r
	}
	source := requestSource{
		seen("twin", "proxy", "m", 1, 0, 2), seen("engine's", "engine", "m", 1, 0.1, 1.9),
		seen("twin", "proxy", "m", 2, 0, 1), seen("refused", "engine", "m", 2, -0.5, -0.4),
		seen("other model", "proxy", "embedder", 1, 0, 2), seen("later", "proxy", "m", 1, 9, 10), seen("other trace", "proxy", "m", 3, 0, 2),
	}
	for range 2 {
		slices.Reverse(source)
		runs, err := Read(t.Context(), source, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if all := NewGroup(runs...).Members; len(all) != 5 || slices.ContainsFunc(all, func(r *spans.Request) bool { return r.ID == "twin" }) {
			t.Errorf("%d requests are left, want the 5 that are no proxy's twin", len(all))
		}
	}
}

func TestAMistypedModelIsARejectedRequestOfTheServer(t *testing.T) {
	typo := lasting("typo", 0, 1)
	typo.Engine.Model, typo.Outcome = "lama", spans.Rejected
	runs, err := Read(t.Context(), requestSource{typo, lasting("a", 0, 1)}, Options{})
	if err != nil || len(runs) != 1 || runs[0].Stats.Outcomes[spans.Rejected].Value != 1 || runs[0].Engine.Model == "lama" {
		t.Errorf("got %d runs and error %v, want one with the rejected request", len(runs), err)
	}
}

// largeSource has 20,000 requests of three tenants, and 64,000 steps that take a quarter of the time.
func largeSource() (records []spans.Record) {
	for i := range 64_000 {
		s := step(int64(i+1), float64(i), float64(i)+0.25, 1)
		s.Engine = new(spans.Engine)
		records = append(records, s)
		if i < 20_000 {
			r := lasting(fmt.Sprint(i), float64(i), float64(i+1+i%7))
			r.Tenant, r.Finished, r.OutputTokens = fmt.Sprint(i%3), r.Ended, spans.Known(i%50)
			records = append(records, r)
		}
	}
	records[1001].(*spans.Request).Ended, records[9001].(*spans.Request).Outcome = at(509), spans.Error
	records[2*777].(*spans.Step).Stall = time.Second
	return records
}

func readAtMost(t *testing.T, requests int, records []spans.Record) *Run {
	return runsOf(t, requests, records)[0]
}

func runsOf(t *testing.T, requests int, records []spans.Record) []*Run {
	runs, err := Read(t.Context(), sources.Func(func(_ context.Context, _ sources.Filter, _ tracefile.Observer, each func(tracefile.Entry)) error {
		for _, record := range records {
			each(tracefile.Entry{Record: record})
		}
		return nil
	}), Options{MostRequests: requests})
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

func TestASourceThatIsTooLargeToHoldHasExactStats(t *testing.T) {
	whole, thinned := NewGroup(readAtMost(t, 0, largeSource())), NewGroup(readAtMost(t, 2000, largeSource()))
	but := cmpopts.IgnoreFields(Sampling{}, "Thinned")
	if diff := cmp.Diff(whole.Stats, thinned.Stats, sameStats, but); diff != "" || !thinned.Sampling.Thinned {
		t.Errorf("(-whole +thinned):\n%s", diff)
	}
	for i, tenant := range whole.Tenants() {
		if diff := cmp.Diff(tenant.Stats, thinned.Tenants()[i].Stats, sameStats, but); diff != "" {
			t.Errorf("tenant %s (-whole +thinned):\n%s", tenant.Key, diff)
		}
		if inner := thinned.Tenants()[i].Tenants(); len(inner) != 1 {
			t.Errorf("the requests of tenant %s have %d tenants", tenant.Key, len(inner))
		}
	}
}

func TestTheSampleOfALargeSourceStandsForAll(t *testing.T) {
	run := readAtMost(t, 2000, largeSource())
	s := run.Split(run.Stats.From, run.Stats.To, 1)[0]
	if len(run.Requests) > 2000 || math.Abs(s.Requests.Value-20_000) > s.Requests.Margin() || s.Requests.Margin() > 2000 {
		t.Errorf("%d requests stand for %v ±%v", len(run.Requests), s.Requests.Value, s.Requests.Margin())
	}
	if slowest := NewGroup(run).Worst(Whole)[0].ID; slowest != "500" || s.Failed.Value != 1 {
		t.Errorf("the slowest is %s, and %v failed; want 500 and 1", slowest, s.Failed.Value)
	}
	if len(run.Steps) > 6000 || run.Step(778) == nil || math.Abs(s.Steps.Count.Value-64_000) > s.Steps.Count.Margin() || math.Abs(s.Busy()-0.25) > 0.01 {
		t.Errorf("%d steps stand for %v ±%v, and are busy %v of the time", len(run.Steps), s.Steps.Count.Value, s.Steps.Count.Margin(), s.Busy())
	}
	records := largeSource()
	slices.Reverse(records)
	sameID := func(a, b *spans.Request) bool { return a.ID == b.ID && a.Weight == b.Weight }
	if !slices.EqualFunc(run.Requests, readAtMost(t, 2000, records).Requests, sameID) {
		t.Error("the same records in another order give another sample")
	}
}

func TestTheHalvesOfACutRunCountTheirOwnRequests(t *testing.T) {
	run := runOf([]*spans.Request{lasting("a", 0, 1), lasting("b", 2, 3), lasting("c", 6, 7)})
	before, after := Between([]*Run{run}, at(0), at(5))[0], Between([]*Run{run}, at(5), at(9))[0]
	if got := [2]int{before.Stats.Sampling.Records, after.Stats.Sampling.Records}; got != [2]int{2, 1} {
		t.Errorf("the halves have %v requests, want 2 and 1", got)
	}
}
