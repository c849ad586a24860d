package findings

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

const ms = time.Millisecond

func at(seconds float64) time.Time { return time.Unix(1.7e9, 0).Add(analysis.Seconds(seconds)) }

// records are those of an engine in one minute. It is healthy until a test changes them.
type records struct {
	requests []*spans.Request
	steps    []*spans.Step
}

// newEngine has n requests at even times, and ten steps a second.
func newEngine(name string, n int) *records {
	e, info := new(records), &spans.Engine{Model: "m", Name: name, Run: name}
	for i := range n {
		start := at(59 * float64(i) / float64(n))
		e.requests = append(e.requests, &spans.Request{
			Engine: info, Export: spans.Export{Weight: 1}, ID: fmt.Sprint("r", i), Tenant: "chat", Outcome: spans.Stop,
			Arrived: start, Queued: start, Scheduled: start, FirstToken: start.Add(100 * ms), LastToken: start.Add(time.Second), Ended: start.Add(time.Second),
			PromptTokens: spans.Known(100), OutputTokens: spans.Known(10), Steps: []spans.StepRange{{First: 1, Last: 1}},
			Causes: []spans.Delay{{Cause: spans.CauseOwn, Time: 700 * ms}, {Cause: spans.CauseBatch, Time: 300 * ms}},
		})
	}
	for i := range 600 {
		e.steps = append(e.steps, &spans.Step{
			Engine: info, Export: spans.Export{Weight: 1}, Number: int64(i + 1), Start: at(float64(i) / 10), End: at(float64(i) / 10).Add(20 * ms),
			BatchSize: 4, DecodeTokens: 4, Tally: spans.Tally{OutputTokens: 4},
		})
	}
	return e
}

// delay makes some requests last longer. The part before the first token is in the queue.
func (e *records) delay(from, to int, d spans.Delay) {
	for _, r := range e.requests[from:to] {
		r.Causes = append(r.Causes, d)
		r.Scheduled, r.FirstToken = r.Scheduled.Add(d.ToFirstToken), r.FirstToken.Add(d.ToFirstToken)
		r.LastToken, r.Ended = r.LastToken.Add(d.Time), r.Ended.Add(d.Time)
	}
}

func wait(cause spans.Cause, d time.Duration) spans.Delay {
	return spans.Delay{Cause: cause, Time: d, ToFirstToken: d}
}

// accept gives the steps from one on drafts, of which a share is accepted.
func (e *records) accept(from int, share func() float64) {
	for _, s := range e.steps[from:] {
		accepted := int(20 * share())
		s.Speculation, s.Tally.OutputTokens = spans.Speculation{DraftTokens: 20, AcceptedAt: []int{accepted}}, 4+accepted
	}
}

// slow makes the steps longer and their batches larger, by factors.
func (e *records) slow(by float64, batch int) {
	for _, s := range e.steps {
		s.End, s.DecodeTokens = s.Start.Add(time.Duration(by*float64(s.Duration()))), batch*s.DecodeTokens
	}
}

type fleet []*records

func (f fleet) Read(_ context.Context, _ sources.Filter, _ tracefile.Observer, each func(tracefile.Entry)) error {
	for _, e := range f {
		for _, r := range e.requests {
			each(tracefile.Entry{Record: r})
		}
		for _, s := range e.steps {
			each(tracefile.Entry{Record: s})
		}
	}
	return nil
}

func (f fleet) runs(t testing.TB) []*analysis.Run {
	runs, err := analysis.Read(t.Context(), f, analysis.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

func TestSlowReplicasDoNotExcuseEachOther(t *testing.T) {
	for _, factors := range [][]float64{{1, 1, 1.67, 1.67}, {1, 1, 1, 1, 1.3, 1.3, 1.3, 1.3}, {1, 1, 1.5, 4}, {0.6, 1, 1, 1}, {1, 1, 2, 2, 2, 3}} {
		var f fleet
		for i, factor := range factors {
			f = append(f, newEngine(fmt.Sprint(i), 118))
			f[i].slow(factor, 1)
		}
		runs := f.runs(t)
		for i, got := range slownesses(Diagnose(runs).engines[runs[0]].replicas) {
			if want := factors[i]; want > 1 && (got < want-0.01 || got > want+0.01) || want <= 1 && got >= slowRatio {
				t.Errorf("of %v, replica %d is said to take %.2f times as long", factors, i, got)
			}
		}
	}
}

func TestTheLuckiestReplicaDoesNotMakeTheOthersSlow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{3, 8, 64} {
		f := fleet{newEngine("nearly idle", 118)}
		f[0].slow(0.75, 1)
		f[0].steps = f[0].steps[:50]
		for i := 1; i < n; i++ {
			f = append(f, newEngine(fmt.Sprint(i), 118))
			f[i].slow(0.9+0.2*random.Float64(), 1)
		}
		if got := brief(reportOn(f.runs(t))); got != "" {
			t.Errorf("a healthy fleet of %d has %s", n, got)
		}
	}
}

func (f fleet) thinned(t *testing.T, requests int) []*analysis.Run {
	runs, err := analysis.Read(t.Context(), f, analysis.Options{MostRequests: requests})
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

func TestAFailureThatTheSampleLacksIsStillFound(t *testing.T) {
	for requests, want := range map[int]string{200: "errors/rejected@a", 2: "errors@a"} {
		e := newEngine("a", 2000)
		e.requests[7].Outcome, e.requests[7].Ended = spans.Rejected, e.requests[7].Arrived
		report := reportOn(fleet{e}.thinned(t, requests))
		if got := brief(report); !strings.HasPrefix(got, want) || report.Findings[0].Requests != 1 {
			t.Errorf("holding %d requests finds %q, want %q", requests, got, want)
		}
	}
}

func TestTooManyStepsLeaveTheFindingsOfRequestsExact(t *testing.T) {
	e := newEngine("a", 118)
	e.delay(0, 6, wait(spans.CauseSlots, 2*time.Second))
	e.delay(70, 118, wait(spans.CauseSlots, 2*time.Second))
	runs, want := fleet{e}.thinned(t, 150), brief(reportOn(fleet{e}.runs(t)))
	if got := brief(reportOn(runs)); got != want || !strings.Contains(got, "since") || !runs[0].StepsThinned() || !runs[0].Stats.Sampling.Complete() {
		t.Errorf("found %q, want %q, in %+v", got, want, runs[0].Stats.Sampling)
	}
}

func reportOn(runs []*analysis.Run) *Report { return Diagnose(runs).Of(runs...) }

// brief writes each finding as kind/reason@engine, with its second if it has one.
func brief(report *Report) string {
	var words []string
	for _, f := range report.Findings {
		word := strings.TrimSuffix(string(f.Kind)+"/"+f.Reason, "/")
		for _, run := range f.Runs {
			word += "@" + run.Engine.Name
		}
		if !f.Since.IsZero() {
			word += fmt.Sprintf(" since %.0f", f.Since.Sub(at(0)).Seconds())
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func TestRules(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, test := range map[string]struct {
		// change has three healthy replicas, a, b and c, of 118 requests each.
		change     func(a, b *records)
		want, says string
	}{
		"healthy": {change: func(_, _ *records) {}},
		"errors come first, by type": {func(a, _ *records) {
			a.delay(20, 60, wait(spans.CauseSlots, 300*ms))
			a.requests[80].Outcome, a.requests[80].ErrorType = spans.Error, "oom"
			a.requests[0].Outcome, a.requests[1].Outcome = spans.Rejected, spans.Rejected
		}, "errors/rejected@a since 1, errors/oom@a since 41, slots@a since 10", "2 requests got a refusal, 100% of them from tenant chat."},
		"a client that leaves is no failure": {change: func(a, _ *records) { a.requests[5].Outcome = spans.Abort }},
		"crash": {func(a, _ *records) {
			for _, r := range a.requests[115:] {
				r.Outcome, r.Ended = spans.Abandoned, at(60)
			}
		}, "crash@a since 60", "with 3 requests unfinished"},
		"a last error is no crash": {change: func(a, _ *records) { a.requests[117].Outcome = spans.Error }, want: "errors/error@a since 60"},
		"stalls, on two engines": {func(a, b *records) {
			gc := spans.Delay{Cause: spans.CauseStall, Reason: spans.ReasonGC, Time: 400 * ms, Where: "collect (gc.py:1)"}
			a.delay(0, 118, gc)
			b.delay(0, 118, gc)
		}, "stall/gc@a@b", "a stall of the engine: the garbage collector, in collect (gc.py:1)."},
		"a restart of ingest is no finding": {change: func(a, _ *records) {
			a.delay(0, 20, spans.Delay{Cause: spans.CauseUnknown, Time: 4 * time.Second})
			for _, r := range a.requests[:20] {
				r.Estimated, r.PriorTokens = true, 5
			}
		}},
		"one hiccup is no finding": {change: func(a, _ *records) { a.delay(9, 12, spans.Delay{Cause: spans.CauseStall, Time: 200 * ms}) }},
		"a slowdown is dated by its steps": {change: func(a, _ *records) {
			a.delay(58, 118, spans.Delay{Cause: spans.CauseSlowdown, Time: time.Second})
			for _, s := range a.steps[300:] {
				s.Slowdown, s.End = 20*ms, s.End.Add(20*ms)
			}
		}, want: "slowdown@a since 30"},
		"the queue behind a stall is the stall's": {func(a, _ *records) {
			a.steps[200].Stall, a.steps[200].End = 4*time.Second, at(24)
			a.delay(39, 44, wait(spans.CauseStall, 3*time.Second))
			a.delay(44, 70, wait(spans.CauseSlots, 3*time.Second))
		}, "stall@a since 20", "is the queue that this built up"},
		"a queue long after a stall is not": {change: func(a, _ *records) {
			a.steps[50].Stall = 4 * time.Second
			a.delay(44, 70, wait(spans.CauseSlots, 3*time.Second))
		}, want: "slots@a since 22"},
		"an ordinary prompt, however much it costs": {change: func(a, _ *records) {
			a.delay(40, 50, spans.Delay{Cause: spans.CausePrefill, Time: time.Second, By: "r41", ByTime: 900 * ms})
		}},
		"a culprit that the source lacks, at a large cost": {change: func(a, _ *records) {
			a.delay(40, 50, spans.Delay{Cause: spans.CausePrefill, Time: time.Second, By: "absent", ByTime: 900 * ms})
		}, want: "prefill@a since 20"},
		"and where any first token takes as long": {change: func(a, _ *records) {
			for _, r := range a.requests {
				r.FirstToken = r.Arrived.Add(600 * ms)
			}
			a.delay(40, 50, spans.Delay{Cause: spans.CausePrefill, Time: time.Second, By: "absent", ByTime: 900 * ms})
		}},
		"an outsized prompt": {func(a, _ *records) {
			a.requests[41].PromptTokens.Value = 9000
			a.delay(40, 50, spans.Delay{Cause: spans.CausePrefill, Time: time.Second, By: "r41", ByTenant: "big", ByTime: 900 * ms})
		}, "prefill@a since 20", "is owed to request r41, with 9,000 prompt tokens, of tenant big."},
		"many small prompts are ordinary sharing": {change: func(a, _ *records) {
			a.delay(0, 118, spans.Delay{Cause: spans.CausePrefill, Time: time.Second, By: "r41", ByTime: 60 * ms})
		}},
		"unless they fill the queue": {change: func(a, _ *records) { a.delay(0, 118, wait(spans.CausePrefill, 2*time.Second)) }, want: "prefill@a"},
		"speculation": {func(a, _ *records) {
			a.accept(0, func() float64 { return 0.8 })
			a.accept(400, func() float64 { return 0.3 })
		}, "speculation@a since 40", "fell from 80% to 30%"},
		"noisy acceptance is no fall": {change: func(a, _ *records) { a.accept(0, random.Float64) }},
		"nor is a rise": {change: func(a, _ *records) {
			a.accept(0, func() float64 { return 0.3 })
			a.accept(300, func() float64 { return 0.8 })
		}},
		"imbalance explains its queue": {func(_, b *records) {
			*b = *newEngine("b", 472)
			b.delay(0, 472, wait(spans.CauseSlots, time.Second))
		}, "imbalance@b", "times as many requests"},
		"more traffic that does no harm": {change: func(_, b *records) { *b = *newEngine("b", 472) }},
		"a slow replica":                 {func(_, b *records) { b.slow(2, 1) }, "slow_replica@b", "2 times as long"},
		"a slow majority": {func(a, b *records) {
			a.slow(1.3, 1)
			b.slow(1.3, 1)
		}, "slow_replica@a@b", "1.3 times as long"},
		"larger steps may take longer": {change: func(_, b *records) { b.slow(2, 4) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := fleet{newEngine("a", 118), newEngine("b", 118), newEngine("c", 118)}
			test.change(f[0], f[1])
			report := reportOn(f.runs(t))
			if got := brief(report); got != test.want {
				t.Fatalf("found %q, want %q", got, test.want)
			}
			if test.says != "" && !strings.Contains(report.Findings[0].Summary, test.says) {
				t.Errorf("%q does not say %q", report.Findings[0].Summary, test.says)
			}
			for _, finding := range report.Findings {
				if finding.Lost <= 0 || finding.Requests == 0 || len(finding.Examples) == 0 || finding.Remedy == "" {
					t.Errorf("%+v lacks a cost, an example or a remedy", finding)
				}
			}
		})
	}
}

func TestOnlyASilentEngineWithWorkHangs(t *testing.T) {
	for _, test := range []struct {
		open   bool
		silent time.Duration
		want   string
	}{{true, 30 * time.Second, "hang@a since 60"}, {true, time.Second, ""}, {false, time.Hour, ""}} {
		e := newEngine("a", 100)
		if test.open {
			e.requests[99].Outcome, e.requests[99].Ended = "", time.Time{}
		}
		runs := fleet{e}.runs(t)
		runs[0].Status = spans.Known(tracefile.Status{Now: at(90), Steps: 600, Stalled: test.silent})
		if got := brief(reportOn(runs)); got != test.want {
			t.Errorf("%+v: found %q", test, got)
		}
	}
}

func TestWhatWasNotCheckedIsNotCalledFine(t *testing.T) {
	proxied := newEngine("a", 100)
	proxied.steps = nil
	for _, r := range proxied.requests {
		r.Steps = nil
	}
	report := reportOn(fleet{proxied}.runs(t))
	if fine, unchecked := fmt.Sprint(report.Fine), fmt.Sprint(report.Unchecked); fine != "[errors crash batch]" || !strings.Contains(unchecked, "{stall the engine's steps}") {
		t.Errorf("fine: %s; unchecked: %s", fine, unchecked)
	}
}

func TestBehindTheProxyARemedyIsForTheServer(t *testing.T) {
	for cause, want := range map[spans.Cause]string{spans.CauseSlots: "OLLAMA_NUM_PARALLEL", spans.CauseUnknown: "From outside the server"} {
		e := newEngine("a", 100)
		e.delay(0, 100, wait(cause, time.Second))
		for _, r := range e.requests {
			r.Server = spans.ServerOllama
		}
		if remedy := reportOn(fleet{e}.runs(t)).Findings[0].Remedy; !strings.Contains(remedy, want) {
			t.Errorf("the remedy for %s is %q", cause, remedy)
		}
	}
}

func TestABacklogIsNotCuredBySmallerSteps(t *testing.T) {
	e := newEngine("a", 100)
	e.delay(0, 100, wait(spans.CausePrefill, 2*time.Second))
	if f := reportOn(fleet{e}.runs(t)).Findings[0]; f.trial != moreReplicas || !strings.Contains(f.Remedy, "Add replicas") {
		t.Errorf("the remedy is %q, tried as %+v", f.Remedy, f.trial)
	}
}

func TestALongRunIsReplayedAroundItsExample(t *testing.T) {
	e := newEngine("a", 100)
	e.delay(90, 100, wait(spans.CauseSlots, time.Second))
	runs := fleet{e}.runs(t)
	runs[0].Steps = nil
	for i := range 3 * mostReplayedSteps {
		runs[0].Steps = append(runs[0].Steps, &analysis.Step{Number: int64(i + 1), Start: at(float64(i) / 1000), Duration: ms, Weight: 1, Unusual: analysis.Usual})
	}
	f := reportOn(runs).Findings[0]
	parts, where := Diagnose(runs).engines[runs[0]].stretch(&f)
	if n := len(parts[0].Steps); n > mostReplayedSteps || n < mostReplayedSteps/2 || !slices.Contains(parts[0].Requests, f.Examples[0]) || where == "" {
		t.Errorf("%d steps from %v are replayed%s", n, parts[0].Stats.From, where)
	}
}

func TestASampleDatesOnlyAClearChange(t *testing.T) {
	stall := spans.Delay{Cause: spans.CauseStall, Time: 400 * ms}
	for earlier, want := range map[int]string{0: "stall@a since 40", 8: "stall@a"} {
		e := newEngine("a", 118)
		e.steps = nil
		for _, r := range e.requests {
			r.Weight = 10
		}
		e.delay(80, 100, stall)
		for i := range earlier {
			e.delay(10*i, 10*i+1, stall)
		}
		if got := brief(reportOn(fleet{e}.runs(t))); got != want {
			t.Errorf("after %d others: found %q, want %q", earlier, got, want)
		}
	}
}

func TestOnset(t *testing.T) {
	every := func(period, from, to, amount float64) (points []point) {
		for s := from; s < to; s += period {
			points = append(points, point{at(s), amount})
		}
		return points
	}
	for name, test := range map[string]struct {
		points []point
		want   time.Time
	}{
		"nothing":                 {},
		"all along":               {points: every(7, 6, 100, 1)},
		"once":                    {every(1, 40, 41, 1), at(40)},
		"from then on":            {every(1, 40, 100, 1), at(40)},
		"the first of two spells": {append(every(1, 10, 15, 1), every(1, 90, 95, 1)...), at(10)},
		"over a background":       {append(every(3, 0, 100, 1), every(1, 80, 90, 8)...), at(80)},
	} {
		if got := onset(test.points, at(0), at(100), 4); !got.Equal(test.want) {
			t.Errorf("%s: %v, want %v", name, got, test.want)
		}
	}
}

// The time for each engine and request should not grow with their numbers.
func BenchmarkDiagnose(b *testing.B) {
	for _, size := range [][2]int{{10, 1000}, {100, 1000}, {10, 10000}} {
		b.Run(fmt.Sprintf("engines=%d/requests=%d", size[0], size[1]), func(b *testing.B) {
			var f fleet
			for i := range size[0] {
				f = append(f, newEngine(fmt.Sprint(i), size[1]))
				f[i].delay(0, size[1], wait(spans.CauseSlots, 30*time.Second))
			}
			for b.Loop() {
				reportOn(f.runs(b))
			}
		})
	}
}
