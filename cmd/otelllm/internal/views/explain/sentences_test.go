package explain

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

func moment(ms int) time.Time { return time.Unix(1.7e9, 0).Add(time.Duration(ms) * time.Millisecond) }

const ms = time.Millisecond

type records []spans.Record

func (rs records) Read(_ context.Context, _ sources.Filter, _ tracefile.Observer, each func(tracefile.Entry)) error {
	for _, record := range rs {
		each(tracefile.Entry{Record: record})
	}
	return nil
}

var someEngine = &spans.Engine{Model: "m", Run: "run"}

func (rs records) runs(t *testing.T) []*analysis.Run {
	runs, err := analysis.Read(t.Context(), rs, analysis.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

// answer joins the words of the output, so that it reads the same however it wraps.
func (rs records) answer(t *testing.T, q Query) string {
	var out strings.Builder
	if err := q.Answer(&out, rs.runs(t)); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func expect(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

// victim waited for a slot, and then sat through a long prompt.
func victim() *spans.Request {
	return &spans.Request{
		Engine: someEngine, Export: spans.Export{Weight: 1}, ID: "victim", Tenant: "small", Outcome: spans.Stop, EngineTime: 90 * ms,
		Arrived: moment(0), Scheduled: moment(290), FirstToken: moment(310), Finished: moment(1000), Ended: moment(1000),
		Causes: []spans.Delay{
			{Cause: spans.CausePrefill, Time: 600 * ms, ToFirstToken: 90 * ms, By: "long\n", ByTenant: "big", ByTime: 400 * ms},
			{Cause: spans.CauseSlots, Time: 200 * ms, ToFirstToken: 200 * ms, By: "holder", ByTenant: "small"},
			{Cause: spans.CauseOwn, Time: 200 * ms, ToFirstToken: 20 * ms},
		},
		WorstGap: spans.WorstGap{
			Token: 2, Duration: 520 * ms, Ended: moment(830), Step: spans.KeyStep{Number: 7, Heaviest: spans.Share{ID: "bystander", Tokens: 5}},
			Cause: spans.CausePrefill, CauseTime: 510 * ms, By: "long\n", ByTenant: "big",
		},
	}
}

func TestARequestIsExplainedByItsCauses(t *testing.T) {
	r := victim()
	run := records{r, &spans.Step{Engine: someEngine, Number: 7, Start: moment(310), End: moment(830), Profiled: true}}.runs(t)[0]
	want := []string{
		strings.ReplaceAll(r.Summary(), "long\n", `"long\n"`),
		"310 ms to the first token: 200 ms went to waiting for a free slot (above all holder of tenant small), 90 ms to other requests' prefill.",
		`520 ms gap at token 2, ended by step 7, which was profiled: 510 ms went to other requests' prefill (above all "long\n" of tenant big).`,
	}
	if diff := cmp.Diff(want, Sentences(run, r)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	expect(t, records{r}.answer(t, Query{JSON: true}), `"culprit_id":"long\n","ttft_s":0.31,"tenant":"small","cause":"prefill",`+
		`"causes":[{"cause":"prefill","seconds":0.6,"by":"long\n","by_tenant":"big","ttft_s":0.09,"by_s":0.4},`, `{"cause":"own","seconds":0.2,"by":null,`)
}

func TestNobodyIsNamedForAFirstTokenThatCameBeforeIt(t *testing.T) {
	holder := &spans.Request{Engine: someEngine, ID: "holder", Outcome: spans.Stop, Arrived: moment(100), Scheduled: moment(400), Ended: moment(900)}
	expect(t, records{victim(), holder}.answer(t, Query{Request: "victim"}), "200 ms went to waiting for a free slot, 90 ms")
}

func TestDetailsSayWhoDelayedWhom(t *testing.T) {
	expect(t, records{victim()}.answer(t, Query{Details: true}),
		"prefill 90 ms 29% 510 ms 98% 600 ms 60%", "Tokens unknown prompt, unknown output", "small 1 unknown 90 ms 200 ms 800 ms big",
		`Worst culprits "long\n" Of tenant big, and named by 1 request for other requests' prefill; it cost them 400 ms in all.`)
}

func TestAStallSaysWhatTheEngineWasDoing(t *testing.T) {
	r := victim()
	r.Causes = []spans.Delay{{Cause: spans.CauseStall, Time: time.Second, ToFirstToken: 310 * ms, Reason: spans.ReasonGC, Where: "f (a.py:1)\n"}}
	expect(t, records{r}.answer(t, Query{Request: "victim"}),
		"310 ms went to a stall of the engine: the garbage collector.", `During its stall the engine was in "f (a.py:1)\n".`)
	expect(t, records{r}.answer(t, Query{JSON: true}), `"reason":"gc","where":"f (a.py:1)\n"`)
	expect(t, records{r}.answer(t, Query{}), "1. stall (gc)", "see victim", spans.ReasonGC.Info().Remedy)
}

func TestTheDiagnosisFitsOnAScreen(t *testing.T) {
	for _, models := range []int{1, 40} {
		var source records
		for i := range 400 {
			r := victim()
			r.Engine = &spans.Engine{Model: fmt.Sprint("m", i%models), Run: fmt.Sprint(i % 80)}
			r.Causes[1].Cause, r.Causes[1].Time = spans.Causes()[i%spans.NumCauses], time.Second
			if i%3 == 0 {
				r.Outcome, r.ErrorType = spans.Rejected, fmt.Sprint("type", i)
			}
			source = append(source, r, &spans.Loss{Reason: spans.LossReason(fmt.Sprint(i)), Count: 1, Start: r.Arrived, End: r.Ended})
		}
		var out strings.Builder
		if err := new(Query).Answer(&out, source.runs(t)); err != nil {
			t.Fatal(err)
		}
		if lines := strings.Count(out.String(), "\n"); lines > screenLines || !strings.Contains(out.String(), "Requests lost") {
			t.Errorf("with %d models, want %d lines, and room for more than failures; got %d:\n%s", models, screenLines, lines, &out)
		}
	}
}

func TestGroupsAsJSON(t *testing.T) {
	other := victim()
	other.Tenant, other.Engine, other.EngineTime = "big", &spans.Engine{Model: "m", Name: "1", Run: "other"}, 270*ms
	source := records{victim(), other}
	expect(t, source.answer(t, Query{JSON: true, Summary: true}), `"engine":"1","run":"other"`, `"findings":[{"kind":"slots"`,
		`"output_tokens":null`, `"goodput_per_s":1,`, `"itl_s":null`, `"ttft":[{"cause":"slots"`)
	expect(t, source.answer(t, Query{JSON: true, By: "all"}), `"model":"m","engine":null,"run":null`, `"requests":2,"open`, `"engines":["m","m · engine 1"]`)
	expect(t, source.answer(t, Query{JSON: true, By: "tenant"}), `"tenant":"big","start"`, `"engine_share":0.75`)
	expect(t, source.answer(t, Query{By: "tenant"}), "big 1 0 310 ms 310 ms 520 ms 1 s – 75%")
}

func TestDetailsAndSessionsAsJSON(t *testing.T) {
	first, second := victim(), victim()
	second.ID, second.Arrived, second.Ended = "next", moment(3000), moment(3500)
	first.Session, second.Session, first.Budget[spans.PartQueue] = "s", "s", 300*ms
	source := records{first, second}
	expect(t, source.answer(t, Query{JSON: true, Summary: true, Details: true}),
		`"queue":0.15`, `"worst":{"e2e":["victim","next"]`, `"culprits":[{"id":"long\n","tenant":"big","cause":"prefill","victims":2,"cost_s":0.8}]`)
	expect(t, source.answer(t, Query{JSON: true, By: "session"}), `"session":"s","in_engine_s":1.5,"between_turns_s":2,`)
}

func TestAHolderOfASlotDidNotCostTheWholeWait(t *testing.T) {
	r := victim()
	r.DelayCaused = spans.Known(time.Duration(0))
	expect(t, records{r}.answer(t, Query{JSON: true, Summary: true}), `"delay_suffered_from_s":{"big":0.4}`)
}

func TestWhatIsUnknownOfATenantIsNotZero(t *testing.T) {
	proxied, counted := victim(), victim()
	proxied.EngineTime = 0
	counted.ID, counted.Tenant, counted.PromptTokens, counted.OutputTokens = "other", "counted", spans.Known(7), spans.Known(3)
	expect(t, records{proxied, counted}.answer(t, Query{Details: true}), "small 1 unknown unknown", "counted 1 3 90 ms")
	expect(t, records{proxied, counted}.answer(t, Query{JSON: true, Summary: true}),
		`"small","requests":1,"prompt_tokens":null,"output_tokens":null,"engine_s":null`, `"prompt_tokens":7,"output_tokens":3,"engine_s":0.09`)
}

func TestAnOpenRequestIsExplainedAsFarAsItHasCome(t *testing.T) {
	source := records{victim(), &spans.Request{
		Engine: someEngine, ID: "stuck", State: spans.StateWaiting, WaitingFor: spans.CauseKV, Arrived: moment(0), Queued: moment(0),
		Causes: []spans.Delay{{Cause: spans.CauseKV, Time: 45 * time.Second}},
	}}
	expect(t, source.answer(t, Query{Request: "slowest"}), "Request stuck on m open Open for 45.0 s",
		"It is waiting; at present its time goes to a shortage of KV cache.", "queue 0 s 45 s")
	expect(t, source.answer(t, Query{Request: "stuck", JSON: true}), `"e2e_s":45,`, `"state":"waiting","waiting_for":"kv"`)
	expect(t, source.answer(t, Query{Details: true}), "Requests 1 · all ended as stop", "It has 1 open request", "Slowest requests stuck")
}

func TestARequestThatDidNotRunToItsEndSaysHowFarItCame(t *testing.T) {
	var never time.Time
	for want, change := range map[string]func(*spans.Request){
		" and 3 tokens, with no output for the last 600 ms.": func(r *spans.Request) { r.LastToken, r.OutputTokens = moment(400), spans.Known(3) },

		".": func(r *spans.Request) { r.LastToken = moment(990) },
		", while preempted.": func(r *spans.Request) {
			r.LastToken, r.Evictions = moment(400), []spans.Eviction{{Preempted: moment(400)}}
		},
		", during its prefill.": func(r *spans.Request) { r.FirstToken = never },
		", still in the queue.": func(r *spans.Request) { r.Queued, r.Scheduled, r.FirstToken = moment(1), never, never },
		", before any output.":  func(r *spans.Request) { r.Scheduled, r.FirstToken = never, never },
	} {
		r := victim()
		r.Outcome, r.ErrorType = spans.Error, "oom"
		change(r)
		expect(t, records{r}.answer(t, Query{Request: "victim"}), "Failed (oom) after 1 s"+want)
	}
}

func TestMissedObjectivesAreNamedInWords(t *testing.T) {
	r := victim()
	r.Verdict.Missed = []spans.Objective{spans.ObjectiveTTFT, spans.ObjectiveWorstGap}
	expect(t, records{r}.answer(t, Query{Request: "victim"}), "It missed its SLO on time to first token and worst gap.")
}

func TestInsideAStep(t *testing.T) {
	phase := func(name string, from, to, rank int) spans.Interval {
		return spans.Interval{Name: name, Start: moment(from), Duration: moment(to).Sub(moment(from)), Rank: spans.Known(rank)}
	}
	expect(t, records{
		&spans.Step{Engine: someEngine, Number: 1, Start: moment(0), End: moment(10), Phases: []spans.Interval{
			phase("schedule", 0, 2, 0), phase("forward", 2, 6, 0), phase("forward", 2, 7, 1), phase("sample", 7, 9, 0),
		}},
		&spans.Step{
			Engine: someEngine, Number: 2, Start: moment(10), End: moment(900), Profiled: true,
			Phases:    []spans.Interval{phase("forward", 10, 900, 0), phase("forward", 10, 20, 1)},
			Operators: []spans.Operator{{Name: "aten::softmax", Time: 2 * ms}, {Name: "aten::mm", Time: 6 * ms}},
		},
		&spans.Step{Engine: someEngine, Number: 3, Start: moment(800), End: moment(910), Profiled: true},
	}.answer(t, Query{Details: true}),
		"The mean step took 10 ms: 2 ms (20%) in the scheduler and 7 ms (70%) in the model.",
		"Rank 1 is the slowest of 2: its forward pass took 5 ms against 4 ms on rank 0, and was the longest in 100% of steps.",
		"A profiler slowed 2 steps", "forward 5 ms 50%", "profiled step aten::mm 6 ms 75%")
}

func TestAParentsAliasFindsItsSequences(t *testing.T) {
	parent, sequence := victim(), victim()
	parent.ID, parent.Role, parent.Aliases = "pair", spans.Parent, []string{"gateway-7"}
	sequence.ID, sequence.Role, sequence.ParentID = "0_pair", spans.Sequence, "pair"
	expect(t, records{sequence, parent}.answer(t, Query{Request: "gateway-7"}), "Request 0_pair", "also known as gateway-7")
}

// cutShort is a source that has more than it gives.
type cutShort struct{ records }

func (s cutShort) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	for range 2 {
		observer.Warn(sources.Incomplete("the search stopped"))
	}
	return s.records.Read(ctx, filter, observer, each)
}

func TestWhatWasLeftOutIsNotTakenForNothing(t *testing.T) {
	request := victim()
	runs, err := analysis.Read(t.Context(), cutShort{records{request}}, analysis.Options{Filter: sources.Filter{Tenant: request.Tenant}})
	if err != nil {
		t.Fatal(err)
	}
	o := Overview{analysis.NewGroup(runs...)}
	if notes := strings.Join(o.Notes(), " "); strings.Count(notes, "The input is incomplete: the search stopped.") != 1 {
		t.Errorf("want it said once that the search stopped, got %q", notes)
	}
}

func TestOverlappingStepsAreNotMoreThanAllInTheModel(t *testing.T) {
	forward := spans.Interval{Name: "forward", Start: moment(0), Duration: 20 * ms}
	step := &spans.Step{Engine: someEngine, Number: 2, Start: moment(0), End: moment(20), Overlap: 10 * ms, Phases: []spans.Interval{forward}}
	expect(t, records{step}.answer(t, Query{Details: true}), "The mean step took 10 ms: 10 ms (100%) in the model.")
}

func TestASampleKeepsWhatItCanTellOfWasteAndOfTheCache(t *testing.T) {
	var source records
	for i := range 400 {
		r := victim()
		r.ID, r.Outcome, r.PrefillTokens, r.OutputTokens = fmt.Sprint(i), spans.Abort, 9, spans.Known(1)
		r.PromptTokens, r.CachedTokens, r.Cache.MissedTokens = spans.Known(100), spans.Known(50), spans.Known(25)
		r.Weight, r.Steps = 1.01, []spans.StepRange{{First: 1, Last: 9}}
		source = append(source, r)
	}
	expect(t, source.answer(t, Query{}), "Wasted tokens ≥ ~4,040", "; ~75% possible)")
}
