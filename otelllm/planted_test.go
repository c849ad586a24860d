package otelllm_test

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// collector keeps every record.
type collector struct {
	requests []*spans.Request
	steps    []*spans.Step
}

func (c *collector) Request(r *spans.Request) { c.requests = append(c.requests, r.Clone()) }
func (c *collector) Step(s *spans.Step)       { c.steps = append(c.steps, s.Clone()) }

// An answer is what was planted in a run, and the seconds that each victim lost
// against the same run without it. A victim became at least 1.5 times as slow.
type answer struct {
	Cause   spans.Cause
	By      string
	Victims map[string]float64
}

// score returns the share of victims whose largest cause but own is the planted
// one, and how far off the seconds of each of those are.
func (a answer) score(requests []*spans.Request) (right float64, errors []float64) {
	for _, r := range requests {
		lost, isVictim := a.Victims[r.ID]
		i := slices.IndexFunc(r.Causes, func(d spans.Delay) bool { return d.Cause != spans.CauseOwn })
		if isVictim && i >= 0 && r.Causes[i].Cause == a.Cause && (a.By == "" || r.Causes[i].By == a.By) {
			errors = append(errors, math.Abs(r.Causes[i].Time.Seconds()-lost)/lost)
		}
	}
	return float64(len(errors)) / float64(len(a.Victims)), errors
}

// checkQuiet checks a run in which nothing was planted.
func checkQuiet(t *testing.T, requests []*spans.Request) {
	t.Helper()
	named := 0
	for _, r := range requests {
		var alarming time.Duration
		for _, delay := range r.Causes {
			if slices.Contains([]spans.Cause{spans.CauseStall, spans.CauseSlots, spans.CauseKV, spans.CauseAdapter}, delay.Cause) {
				alarming += delay.Time
			}
		}
		if alarming > r.Ended.Sub(r.Arrived)/10 {
			t.Errorf("false alarm for %s: %v", r.ID, r.Causes)
		}
		if _, found := r.MainCause(); found {
			named++
		}
	}
	t.Logf("%d of %d requests have a main cause", named, len(requests))
	if named > len(requests)/20 {
		t.Errorf("%d of %d requests have a main cause, want at most 5%%", named, len(requests))
	}
}

// checkEngineTime checks that the requests' engine times add up to the busy time.
func (c *collector) checkEngineTime(t *testing.T, tolerance float64) {
	t.Helper()
	var busy, charged time.Duration
	for _, s := range c.steps {
		if s.BatchSize > 0 {
			busy += s.Duration() - s.Overlap
		}
	}
	for _, r := range c.requests {
		charged += r.EngineTime
	}
	if math.Abs(float64(charged-busy)) > tolerance*float64(busy) {
		t.Errorf("the requests were charged %v of the engine's %v", charged, busy)
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func readAnswers[T any](t *testing.T, folder string) (answers map[string]T) {
	t.Helper()
	text, err := os.ReadFile(folder + "answers.json")
	if err == nil {
		err = json.Unmarshal(text, &answers)
	}
	if err != nil {
		t.Fatal(err)
	}
	return answers
}

func replayed(t *testing.T, recording string) *collector {
	t.Helper()
	got := new(collector)
	g := rig.New(t, setup.WithSinks(got), setup.WithSampleRatio(0))
	if _, err := replay.File(t.Context(), g.Tel, recording+".events.jsonl.gz", func(err error) { t.Error(err) }); err != nil {
		t.Fatal(err)
	}
	g.Shutdown()
	for _, r := range got.requests {
		checkSums(t, r)
	}
	return got
}

// The recordings are of real and modelled schedulers, on a simulated device.
func TestPlantedCausesAreNamed(t *testing.T) {
	const folder = "../testdata/causes/"
	answers := readAnswers[answer](t, folder)
	var shares, errors []float64
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		t.Run(name, func(t *testing.T) {
			got := replayed(t, folder+name)
			got.checkEngineTime(t, 1e-5)
			if answers[name].Cause == "" {
				checkQuiet(t, got.requests)
				return
			}
			right, off := answers[name].score(got.requests)
			if right < 0.9 {
				t.Fatalf("%.0f%% of the victims are right", 100*right)
			}
			t.Logf("%.0f%% right, seconds off by %.1f%%", 100*right, 100*median(off))
			shares, errors = append(shares, right), append(errors, off...)
		})
	}
	var sum float64
	for _, share := range shares {
		sum += share
	}
	score := sum / float64(len(shares))
	t.Logf("%.1f%% right over %d recordings, seconds off by %.1f%%", 100*score, len(shares), 100*median(errors))
	if score < 0.994 || median(errors) > 0.1 {
		t.Errorf("%.1f%% right, seconds off by %.1f%%", 100*score, 100*median(errors))
	}
}
