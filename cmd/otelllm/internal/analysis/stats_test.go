package analysis

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelllm/otelllm-go/spans"
)

// randomRun has something of every kind that stats count.
func randomRun(random *rand.Rand) *Run {
	var requests []*spans.Request
	var steps []*spans.Step
	for i := range 60 {
		from, length := 50*random.Float64(), 1+9*random.Float64()
		r := lasting(fmt.Sprint(i), from, from+length)
		r.Queued, r.Scheduled, r.FirstToken, r.LastToken, r.Finished = r.Arrived, at(from+0.1), at(from+0.5), r.Ended, r.Ended
		r.Outcome, r.Verdict.Result, r.Tenant = spans.Outcomes()[i%4], spans.SLOMet, fmt.Sprint(i%4)
		r.PromptTokens, r.CachedTokens, r.OutputTokens = spans.Known(100+i), spans.Known(i), spans.Known(2+i)
		r.Preemptions, r.EngineTime, r.Budget[spans.PartDecode] = i%2, time.Second, r.Duration()
		r.DelayCaused, r.Cache = spans.Known(time.Second), spans.Cache{MissedTokens: spans.Known(i % 5), Reason: spans.ReasonEvicted}
		r.WorstGap = spans.WorstGap{Token: 2, Duration: time.Duration(i+1) * time.Millisecond, Ended: r.Ended, Cause: spans.CauseOwn, CauseTime: 1}
		r.Causes = append(r.Causes, spans.Delay{Cause: spans.CauseSlots, Time: 1e8, ToFirstToken: 1e8, ByTenant: "0", ByTime: 1e7})
		if i < 6 {
			r.Ended, r.Outcome, r.WaitingFor = time.Time{}, "", spans.CauseKV
			r.State = []spans.State{spans.StateRunning, spans.StateWaiting}[i%2]
		}
		s := step(int64(i+1), float64(i), float64(i)+random.Float64(), i)
		s.KVUsage, s.Waiting, s.RecomputeTokens, s.Speculation.DraftTokens = spans.Known(random.Float64()), i, i, i
		s.Tally.Gaps = []spans.Gaps{{Count: 2, Total: time.Duration(i) * time.Millisecond}}
		requests, steps = append(requests, r), append(steps, s)
	}
	return runOf(requests, steps...)
}

func figuresOf[T time.Duration | float64](d DistributionOf[T]) [4]float64 {
	return [4]float64{float64(d.Mean()), float64(d.Quantile(0.9)), float64(d.Max), d.Count()}
}

var sameStats = cmp.Options{
	cmp.AllowUnexported(Total{}, Flow{}, Breakdown{}), cmpopts.IgnoreFields(Flow{}, "Held", "Running", "Waiting", "KVUsage"), cmpopts.EquateApprox(1e-6, 1e-9),
	cmp.Transformer("times", figuresOf[time.Duration]), cmp.Transformer("sizes", figuresOf[float64]),
}

func TestMergedPeriodsAreTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for periods := 1; periods < 20; periods++ {
		run := randomRun(random)
		var merged Stats
		for _, s := range run.Split(run.Stats.From, run.Stats.To, periods) {
			merged.Merge(s)
		}
		if diff := cmp.Diff(run.Stats, &merged, sameStats); diff != "" {
			t.Fatalf("in %d periods (-whole +merged):\n%s", periods, diff)
		}
	}
}

// This makes the test above notice a new field that Merge lacks.
func TestTheRandomRunFillsEveryStat(t *testing.T) {
	var check func(v reflect.Value)
	check = func(v reflect.Value) {
		for field, value := range v.Fields() {
			if field.Name == "Held" || !field.IsExported() {
				continue
			}
			if value.IsZero() {
				t.Errorf("%s is zero", field.Name)
			}
			switch value.Interface().(type) {
			case OpenStats, StepStats, Flow:
				check(value)
			}
		}
	}
	check(reflect.ValueOf(*randomRun(rand.New(rand.NewPCG(1, 2))).Stats))
}

func TestTenantsAddUpToTheirEngine(t *testing.T) {
	g := NewGroup(randomRun(rand.New(rand.NewPCG(3, 4))))
	var merged Stats
	for _, tenant := range g.Tenants() {
		merged.Merge(tenant.Stats)
	}
	ofSteps := cmpopts.IgnoreFields(Stats{}, "Steps", "Gap", "Recomputed", "RejectedDrafts",
		"Flow.Emitted", "Flow.emittedInSteps", "Sampling.Steps", "Flow.busy", "Flow.idle")
	if diff := cmp.Diff(g.Stats, &merged, sameStats, ofSteps); diff != "" {
		t.Errorf("(-engine +tenants):\n%s", diff)
	}
}

func TestFleetsAreOfOneModelAndOneTime(t *testing.T) {
	var runs []*Run
	for i, r := range []struct {
		model    string
		from, to float64
	}{{"a", 0, 10}, {"b", 0, 10}, {"a", 40, 50}, {"a", 15, 30}, {"a", 9, 16}} {
		runs = append(runs, runOf([]*spans.Request{lasting("r", r.from, r.to)}))
		runs[i].Engine.Model, runs[i].Label = r.model, fmt.Sprint(i)
	}
	var got string
	for _, fleet := range Fleets(runs) {
		for _, run := range fleet.Runs {
			got += run.Label
		}
		got += " "
	}
	if want := "034 1 2 "; got != want {
		t.Errorf("fleets %q, want %q", got, want)
	}
}
