package analysis

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelllm/otelllm-go/spans"
)

func at(seconds float64) time.Time { return time.Unix(1.7e9, int64(seconds*1e9)) }

func runOf(requests []*spans.Request, steps ...*spans.Step) *Run {
	run := &Run{Engine: new(spans.Engine), Stats: new(Stats)}
	for _, r := range requests {
		run.addRequest(r)
	}
	for _, s := range steps {
		run.addStep(s, false)
	}
	run.finish()
	return run
}

// queued is a request that spent all its time in the queue.
func queued(seconds, weight float64) *spans.Request {
	r := &spans.Request{Outcome: spans.Stop, Arrived: at(0), Finished: at(seconds), Ended: at(seconds)}
	r.Weight, r.Budget[spans.PartQueue] = weight, r.Duration()
	return r
}

func near(got, want time.Duration) bool {
	return math.Abs(float64(got-want)) <= 2*accuracy*float64(want)
}

func TestQuantilesAreNearestRanks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var d Distribution
		var all []time.Duration
		for range 1 + random.IntN(30) {
			value, weight := time.Duration(random.Int64N(1e10)), 1+random.IntN(3)
			d.Add(value, float64(weight))
			all = append(all, slices.Repeat([]time.Duration{value}, weight)...)
		}
		slices.Sort(all)
		for _, percent := range []int{1, 50, 90, 99, 100} {
			want := all[(percent*len(all)+99)/100-1]
			if got := d.Quantile(float64(percent) / 100); !near(got, want) {
				t.Fatalf("p%d of %v = %v, want %v", percent, all, got, want)
			}
		}
	}
}

func TestKeptRequestsBiasNothing(t *testing.T) {
	s := NewGroup(runOf([]*spans.Request{queued(1, 100), queued(3, 100), queued(60, 0), queued(90, 0)}))
	if s.Requests.Value != 200 || s.Sampling.Kept != 2 || s.Sampling.OnlyKept() {
		t.Errorf("%v requests, sampling %+v; want 200, with 2 kept", s.Requests, s.Sampling)
	}
	for name, test := range map[string]struct{ got, want time.Duration }{
		"p50":          {s.EndToEnd.Quantile(0.5), time.Second},
		"p99":          {s.EndToEnd.Quantile(0.99), 3 * time.Second},
		"max":          {s.EndToEnd.Max, 90 * time.Second},
		"mean":         {s.Spent.Length(), 2 * time.Second},
		"slowest half": {s.band(Whole, 0.5).Length(), 3 * time.Second},
		"slowest 1%":   {s.Slowest(Whole).Length(), 3 * time.Second},
	} {
		if !near(test.got, test.want) {
			t.Errorf("%s = %v, want %v", name, test.got, test.want)
		}
	}
}

func TestOnlyKeptRequestsDescribeThemselves(t *testing.T) {
	s := runOf([]*spans.Request{queued(60, 0), queued(90, 0)}).Stats
	if !s.Sampling.OnlyKept() || s.Requests.Value != 2 || !near(s.Spent.Length(), 75*time.Second) {
		t.Errorf("sampling %+v, %v requests, mean %v; want only kept, 2 and 75s", s.Sampling, s.Requests, s.Spent.Length())
	}
}

func step(number int64, start, end float64, tokens int) *spans.Step {
	return &spans.Step{Export: spans.Export{Weight: 1}, Number: number, Start: at(start), End: at(end), BatchSize: 4, Tally: spans.Tally{OutputTokens: tokens}}
}

// wantSeries checks a figure of each of the equal periods of a run.
func wantSeries(t *testing.T, name string, run *Run, of func(*Stats) float64, want ...float64) {
	t.Helper()
	var got []float64
	for _, s := range run.Split(run.Start, run.End, len(want)) {
		got = append(got, of(s))
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateNaNs(), cmpopts.EquateApprox(0, 1e-3)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func emitted(s *Stats) float64 { return s.Emitted.Value }
func running(s *Stats) float64 { return s.Running.Mean() }
func busy(s *Stats) float64    { return s.Busy() }

func TestIdleIsZeroAndUnsampledIsUnknown(t *testing.T) {
	nan := math.NaN()
	wantSeries(t, "tokens", runOf(nil, step(1, 0, 1, 10), step(2, 2, 3, 20)), emitted, 10, 0, 20)
	run := runOf(nil, step(1, 0, 1, 10), step(2, 2, 3, 20), step(9, 5.5, 6, 5))
	wantSeries(t, "busy", run, busy, 1, 0, 1, nan, nan, 1)
	wantSeries(t, "batch", run, running, 4, 0, 4, nan, nan, 4)
	wantSeries(t, "batch, through a stall", runOf(nil, step(1, 0, 3, 10)), running, 4, 4, 4)
	if missing := run.Stats.Sampling.MissingSteps; missing != 6 {
		t.Errorf("%d steps missing, want 6", missing)
	}
}

func TestOverlappingStepsAddUpToTheBusyTime(t *testing.T) {
	steps := []*spans.Step{step(1, 0, 1, 1)}
	for i := range 9 {
		steps = append(steps, step(int64(i+2), float64(i), float64(i+2), 1))
		steps[i+1].Overlap = time.Second
	}
	if s := runOf(nil, steps...).Stats; s.Steps.Time.Mean() != time.Second || s.Busy() != 1 {
		t.Errorf("the mean step is %v, and the engine %v busy; want 1s and 1", s.Steps.Time.Mean(), s.Busy())
	}
}

func TestWithoutStepsTheFlowComesFromRequests(t *testing.T) {
	r := queued(4, 1)
	r.FirstToken, r.LastToken, r.OutputTokens = at(2), at(4), spans.Known(6)
	run := runOf([]*spans.Request{r})
	wantSeries(t, "tokens", run, emitted, 0, 6)
	wantSeries(t, "busy", run, busy, math.NaN())
	wantSeries(t, "running", run, running, 1, 1)
	wantSeries(t, "waiting", run, func(s *Stats) float64 { return s.Waiting.Mean() }, math.NaN())
	wantSeries(t, "running, from a sample", runOf([]*spans.Request{queued(4, 10)}), running, math.NaN())
}

func TestTheGroupOfOneRunDoesNotCopyItsStats(t *testing.T) {
	if run := runOf(nil, step(1, 0, 1, 10)); NewGroup(run).Stats != run.Stats {
		t.Error("the group has stats of its own")
	}
}

func TestAnOrdinaryStepIsSmall(t *testing.T) {
	if size := reflect.TypeFor[Step]().Size(); size > 160 || runOf(nil, step(1, 0, 1, 10)).Steps[0].Unusual != Usual {
		t.Errorf("a step takes %d bytes, want at most 160 and no Unusual of its own", size)
	}
}

func TestDelaysAreChartedWhereTheyFell(t *testing.T) {
	r := queued(4, 1)
	r.FirstToken = at(1)
	r.WorstGap = spans.WorstGap{Token: 2, Duration: time.Second, Ended: at(3), Cause: spans.CauseStall, CauseTime: time.Second}
	r.Causes = []spans.Delay{
		{Cause: spans.CauseOwn, Time: 2 * time.Second}, {Cause: spans.CauseStall, Time: time.Second},
		{Cause: spans.CauseSlots, Time: time.Second, ToFirstToken: time.Second},
	}
	run := runOf([]*spans.Request{r})
	wantSeries(t, "slots", run, func(s *Stats) float64 { return s.Held[spans.CauseSlots].Value }, 1, 0, 0, 0)
	wantSeries(t, "stall", run, func(s *Stats) float64 { return s.Held[spans.CauseStall].Value }, 0, 0, 1, 0)
}

func TestSegments(t *testing.T) {
	r := &spans.Request{
		Outcome: spans.Stop, Arrived: at(0), Queued: at(1), Scheduled: at(2), FirstToken: at(3),
		Evictions: []spans.Eviction{{Preempted: at(4), Resumed: at(5)}}, LastToken: at(6), Finished: at(6), Ended: at(7),
	}
	var want []Segment
	for i, part := range []spans.Part{
		spans.PartFrontend, spans.PartQueue, spans.PartPrefill, spans.PartDecode, spans.PartPreempted, spans.PartDecode, spans.PartFrontend,
	} {
		want = append(want, Segment{part, at(float64(i)), at(float64(i + 1))})
	}
	if diff := cmp.Diff(want, Segments(r)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLabelsSayWhatDiffers(t *testing.T) {
	run := func(file, process, engine string) *Run {
		return &Run{Engine: &spans.Engine{Model: "m", Name: engine}, file: file, Host: process}
	}
	for name, test := range map[string]struct {
		runs []*Run
		want []string
	}{
		"one":      {[]*Run{run("a", "p", "0")}, []string{"m"}},
		"files":    {[]*Run{run("a.traces.jsonl", "p", "0"), run("b/traces.jsonl.gz", "p", "0")}, []string{"m · a", "m · b"}},
		"folders":  {[]*Run{run("old/a.json", "p", "0"), run("new/a.json", "p", "0")}, []string{"m · old/a.json", "m · new/a.json"}},
		"replicas": {[]*Run{run("a", "p", "0"), run("a", "q\x1b", "0")}, []string{"m · p", `m · "q\x1b"`}},
		"engines":  {[]*Run{run("a", "p", "0"), run("a", "p", "1")}, []string{"m · engine 0", "m · engine 1"}},
		"restarts": {[]*Run{run("a", "p", "0"), run("a", "p", "0")}, []string{"m", "m (2)"}},
	} {
		label(test.runs, nil)
		for i, run := range test.runs {
			if run.Label != test.want[i] {
				t.Errorf("%s: label %q, want %q", name, run.Label, test.want[i])
			}
		}
	}
}
