package otelllm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// A history is a random run of a plausible scheduler, with up to depth steps in
// flight. It keeps a plain log of each request, to check the SDK against.
type history struct {
	*rig.Rig
	random   *rand.Rand
	now      float64
	all      []*simRequest
	inFlight []*simStep
	// short has the steps name only the requests that do more than decode one token.
	short bool
	// wild adds calls that expect knows nothing of, and ends steps in any order.
	wild bool
}

type simRequest struct {
	handle          *otelllm.Request
	id              string
	arrived, queued float64
	// left counts the prompt chunks and outputs still to be scheduled.
	chunksLeft, outputsLeft    int
	running, prefilling, ended bool
	log                        []simRow
}

type simStep struct {
	handle     otelllm.Step
	start, end float64
	rows       []simRow
}

type simRow struct {
	step                   *simStep
	request                *simRequest
	prefill, output        int
	evicted, last, unnamed bool
}

func (h *history) advance() otelllm.CallOption {
	h.now += float64(h.random.IntN(40)) / 1000
	return h.At(h.now)
}

func (h *history) arrive() {
	r := &simRequest{id: fmt.Sprint("r", len(h.all)), chunksLeft: 1 + h.random.IntN(3), outputsLeft: 1 + h.random.IntN(12), prefilling: true}
	h.advance()
	r.arrived = h.now
	r.handle = h.Start(otelllm.RequestInfo{ID: r.id, PromptTokens: 1 + h.random.IntN(900), Adapter: []string{"", "a", "b"}[h.random.IntN(3)]}, h.now)
	r.handle.Queued(h.advance())
	r.queued = h.now
	h.all = append(h.all, r)
}

func (h *history) startStep() {
	s := &simStep{handle: h.Engine.StartStep(h.advance()), start: h.now}
	for _, r := range h.all {
		row := simRow{step: s, request: r}
		switch dice := h.random.IntN(30); {
		case r.ended || r.outputsLeft == 0 || dice < 3:
			if h.short && r.running {
				s.handle.PassOver(r.handle)
			}
			continue
		case dice == 3 && r.running:
			s.handle.Preempt(r.handle)
			r.running, r.prefilling, r.chunksLeft, row.evicted = false, true, 1+h.random.IntN(2), true
		default:
			if r.prefilling {
				row.prefill = 1 + h.random.IntN(500)
				r.chunksLeft--
				s.handle.Cached(r.handle, h.random.IntN(100))
			}
			if r.running = true; r.chunksLeft == 0 {
				r.outputsLeft--
				r.prefilling, row.output, row.last = false, 1+h.random.IntN(3), r.outputsLeft == 0
			}
			row.unnamed = h.short && row.prefill == 0 && row.output == 1
			if !row.unnamed {
				s.handle.Schedule(r.handle, max(row.prefill, 1))
			}
		}
		s.rows = append(s.rows, row)
	}
	if h.short {
		s.handle.DecodeRest()
	}
	h.inFlight = append(h.inFlight, s)
}

func (h *history) endStep() {
	i := 0
	if h.wild && h.random.IntN(8) == 0 {
		i = h.random.IntN(len(h.inFlight))
	}
	s := h.inFlight[i]
	h.inFlight = slices.Delete(h.inFlight, i, i+1)
	reported := slices.Clone(s.rows)
	if h.random.IntN(4) == 0 {
		h.random.Shuffle(len(reported), func(i, j int) { reported[i], reported[j] = reported[j], reported[i] })
	}
	for _, row := range reported {
		if !row.unnamed {
			s.handle.Output(row.request.handle, row.output)
		}
		if row.last {
			s.handle.Finish(row.request.handle, otelllm.Stop)
		}
	}
	s.handle.End(h.advance())
	s.end = h.now
	for _, row := range s.rows {
		if r := row.request; !r.ended {
			r.log = append(r.log, row)
			if r.ended = row.last; r.ended {
				r.handle.End(otelllm.At(rig.Time(h.now + 0.002)))
			}
		}
	}
}

// disturb makes a call that a handler might, at any point of the steps.
func (h *history) disturb(r *simRequest) {
	at := h.advance()
	h.Set(h.now)
	switch h.random.IntN(12) {
	case 0:
		r.handle.End(at)
		r.ended = true
	case 1:
		r.handle.Finish(otelllm.Length, at)
		r.ended = true
	case 2:
		r.handle.Fail("oom", at)
		r.ended = true
	case 3:
		r.handle.Waiting(spans.CauseGrammar, at)
	case 4:
		r.handle.Update(otelllm.Facts{MissedTokens: 2})
	case 5:
		if r.running {
			r.handle.Output(1, at)
		}
	default:
		r.handle.Stats()
	}
}

func (h *history) play(depth int) {
	for range 300 {
		switch dice := h.random.IntN(20); {
		case dice < 3:
			h.arrive()
		case dice == 3 && len(h.all) > 0:
			r := h.all[max(0, len(h.all)-1-h.random.IntN(4))]
			r.handle.Abort(h.advance())
			r.ended = true
		case dice < 7 && h.wild && len(h.all) > 0:
			h.disturb(h.all[max(0, len(h.all)-1-h.random.IntN(4))])
		case len(h.inFlight) < depth:
			h.startStep()
		default:
			h.endStep()
		}
	}
	for len(h.inFlight) > 0 {
		h.endStep()
	}
}

type books struct {
	Budget         spans.Budget
	WorstGap       time.Duration
	Heaviest       string
	Token, Outputs int
}

// expect works out a finished request's budget and worst gap from the definitions.
func (r *simRequest) expect() books {
	want := books{WorstGap: -1}
	reached := r.arrived
	spend := func(part spans.Part, until float64) {
		want.Budget[part] += max(rig.Seconds(until)-rig.Seconds(reached), 0)
		reached = max(reached, until)
	}
	spend(spans.PartFrontend, r.queued)
	waitingAs, evicted, lastOutput, tokens := spans.PartQueue, false, -1.0, 0
	for _, row := range r.log {
		spend(waitingAs, row.step.start)
		if row.evicted {
			waitingAs, evicted = spans.PartPreempted, true
			continue
		}
		var heaviest simRow
		for _, other := range row.step.rows {
			if other.request != r && other.prefill > heaviest.prefill {
				heaviest = other
			}
		}
		switch waitingAs = spans.PartBetweenSteps; {
		case evicted:
			spend(spans.PartRecompute, row.step.end)
		case lastOutput < 0:
			spend(spans.PartPrefill, row.step.end)
		case heaviest.prefill > 0:
			spend(spans.PartDecodeShared, row.step.end)
		default:
			spend(spans.PartDecode, row.step.end)
		}
		if row.output == 0 {
			continue
		}
		if gap := rig.Seconds(row.step.end) - rig.Seconds(lastOutput); lastOutput >= 0 && gap > want.WorstGap {
			if want.WorstGap, want.Token, want.Heaviest = gap, tokens+1, ""; heaviest.prefill > 0 {
				want.Heaviest = heaviest.request.id
			}
		}
		lastOutput, evicted, tokens = row.step.end, false, tokens+row.output
		want.Outputs++
	}
	spend(spans.PartFrontend, reached+0.002)
	want.WorstGap = max(want.WorstGap, 0)
	return want
}

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(18) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			slo := setup.WithEngineOptions(otelllm.WithSLO(otelllm.SLO{TTFT: 200 * time.Millisecond}))
			h := &history{Rig: rig.New(t, slo), random: rand.New(rand.NewPCG(seed, 0))}
			h.play(1 + int(seed%3))
			h.CheckInvariant()
			checkTrees(t, h.Spans(""))
			finished := 0
			for _, r := range h.all {
				stats := r.handle.Stats()
				checkSums(t, stats)
				if stats.Outcome != spans.Stop {
					continue
				}
				finished++
				if diff := cmp.Diff(r.expect(), books{stats.Budget, stats.WorstGap.Duration, stats.WorstGap.Step.Heaviest.ID, stats.WorstGap.Token, stats.Outputs}); diff != "" {
					t.Errorf("%s (-want +got):\n%s", r.id, diff)
				}
			}
			if finished < 10 {
				t.Errorf("only %d requests finished", finished)
			}
		})
	}
}

func FuzzDecodeRestIsTheSameAsNamingEachMember(f *testing.F) {
	for seed := range uint64(36) {
		f.Add(seed)
	}
	f.Add(uint64(341)) // two chunks of one size
	f.Fuzz(func(t *testing.T, seed uint64) {
		var records [2]collector
		for i := range records {
			g := rig.New(t, setup.WithSinks(&records[i]), setup.WithSampleRatio(0))
			h := &history{Rig: g, random: rand.New(rand.NewPCG(seed, 0)), short: i == 1, wild: seed%4 > 0}
			h.play(1 + int(seed%3))
			g.Shutdown()
		}
		// Who is blamed can depend on the order of the members.
		options := cmp.Options{
			cmpopts.IgnoreFields(spans.Share{}, "ID"), cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(spans.Ref{}, new(spans.Engine)),
			cmpopts.IgnoreFields(spans.Delay{}, "By", "ByTime"), cmpopts.IgnoreFields(spans.WorstGap{}, "By"),
			cmpopts.SortSlices(func(a, b spans.Gaps) bool { return a.Total*time.Duration(b.Count) < b.Total*time.Duration(a.Count) }),
		}
		sameRecords(t, records[0].steps, records[1].steps, options)
		sameRecords(t, records[0].requests, records[1].requests, options)
	})
}

func sameRecords[R any](t *testing.T, first, second []R, options cmp.Options) {
	t.Helper()
	if len(first) != len(second) {
		t.Fatalf("%d records in the first run, and %d in the second", len(first), len(second))
	}
	for i := range first {
		if diff := cmp.Diff(first[i], second[i], options); diff != "" {
			t.Fatalf("record %d (-first +second):\n%s", i, diff)
		}
	}
}

func callAtRandom(t *testing.T, seed uint64, opts ...setup.Option) (_ *rig.Rig, all []*otelllm.Request) {
	info := otelllm.EngineInfo{Model: "m", PipelineStages: int(seed % 3), Lockstep: seed%2 == 1}
	g, random := rig.NewEngine(t, info, opts...), rand.New(rand.NewPCG(seed, 1))
	requests, steps := make([]*otelllm.Request, 6), make([]otelllm.Step, 3)
	var parent *otelllm.Parent
	ctx, now := t.Context(), 0.0
	for range 1500 {
		now += random.Float64() / 10
		g.Set(now)
		i, j, n := random.IntN(len(requests)), random.IntN(len(steps)), random.IntN(9)-1
		r, s, when := requests[i], steps[j], rig.Time(now-random.Float64()*float64(random.IntN(2)))
		at := otelllm.At(when)
		calls := []func(){
			func() {
				info := otelllm.RequestInfo{PromptTokens: n, PriorTokens: n / 7, Provisional: n%3 == 0, Adapter: "a"}
				if n%4 == 0 {
					info.Parent = parent
				}
				next, r := g.Engine.StartRequest(ctx, info, at)
				if ctx, requests[i], all = t.Context(), r, append(all, r); info.Provisional {
					ctx = next
				}
			},
			func() { _, parent = g.Engine.StartParent(ctx, otelllm.RequestInfo{N: n}, at) },
			func() { s.End(at); steps[j] = g.Engine.StartStep(at) },
			func() { s.End(at); steps[j] = g.Engine.StartStep() },
			func() { s.Schedule(r, n) }, func() { s.Output(r, n) }, func() { s.Schedule(r, 1); s.Output(r, 1) },
			func() { s.DecodeRest() }, func() { s.PassOver(r) },
			func() {
				g.Engine.Evidence(otelllm.Evidence{Start: when, End: rig.Time(now), Reason: spans.ReasonGC, Request: r})
			},
			func() { s.Preempt(r) }, func() { s.Cached(r, n) }, func() { s.Transferred(r, n) },
			func() { s.StartPhase("forward", at).OnRank(n).End() },
			func() { r.Queued(at) }, func() { r.Scheduled(at) }, func() { r.Preempted(at) },
			func() { r.Waiting([]spans.Cause{"", spans.CauseSlots, spans.CauseClient}[j], at) },
			func() { checkOpen(t, r.Stats(), rig.Time(now)) },
			func() { r.Output(n, at) }, func() { r.Chunk(at) }, func() { r.StartStage("encode", at).End() },
			func() {
				r.Update([]otelllm.Facts{
					{PromptTokens: n}, {OutputTokens: spans.Known(n)}, {CachedTokens: spans.Known(n)}, {MissedTokens: n},
					{Queued: when}, {Scheduled: when}, {FirstToken: when}, {FirstToken: when, LastToken: rig.Time(now)},
				}[random.IntN(8)])
			},
			[]func(){
				func() { s.Finish(r, otelllm.Stop) }, func() { r.Finish(otelllm.Length, at) },
				func() { r.End(at) }, func() { r.Abort(at) }, func() { parent.End(at) },
			}[random.IntN(5)],
		}
		calls[random.IntN(len(calls))]()
	}
	return g, all
}

// Any calls in any order, at any times, must leave the books in order.
func TestRandomCalls(t *testing.T) {
	for seed := range uint64(15) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g, all := callAtRandom(t, seed)
			g.CheckInvariant()
			g.Want(rig.Samples{"vllm:num_requests_running": 0, "vllm:num_requests_waiting": 0, "otelllm_sdk_misuse_total{reason=sink_panic}": rig.Absent})
			checkRoundTrip(t, g, all)
			for _, r := range all {
				stats := r.Stats()
				milestones := slices.DeleteFunc([]time.Time{stats.Arrived, stats.Queued, stats.Scheduled, stats.FirstToken, stats.LastToken, stats.Finished, stats.Ended}, time.Time.IsZero)
				if stats.Ended.IsZero() || !slices.IsSortedFunc(milestones, time.Time.Compare) {
					t.Errorf("%s has not ended, or its milestones are out of order: %v", stats.ID, milestones)
				}
				checkSums(t, stats)
			}
		})
	}
}

// A request that is not exported gives up its parts at its end, to be used by others.
func TestLateCallsAndStatsAreTheSameWhetherARequestIsExportedOrNot(t *testing.T) {
	for seed := range uint64(4) {
		var records [2]collector
		var stats [2][]*spans.Request
		for ratio := range records {
			g, all := callAtRandom(t, seed, setup.WithSinks(&records[ratio]), setup.WithSampleRatio(float64(ratio)),
				setup.WithEngineOptions(otelllm.WithTailKeep(0, 0)))
			g.Shutdown()
			for _, r := range all {
				stats[ratio] = append(stats[ratio], r.Stats())
			}
		}
		options := cmp.Options{
			cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(spans.Export{}, spans.Ref{}, new(spans.Engine)),
			cmpopts.IgnoreFields(spans.Step{}, "LinksOmitted"),
		}
		sameRecords(t, records[0].steps, records[1].steps, options)
		sameRecords(t, stats[0], stats[1], options)
	}
}

func TestBriefStatsChangeNoRecord(t *testing.T) {
	var late collector
	g := rig.NewEngine(t, otelllm.EngineInfo{Model: "m"}, setup.WithSinks(&late), setup.WithSampleRatio(0),
		setup.WithEngineOptions(otelllm.WithTailKeep(0, 0), otelllm.WithBriefStats()))
	_, r := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{PromptTokens: 10})
	for range 2 { // The second step was planned before the first had finished the request.
		s := g.Engine.StartStep()
		s.Schedule(r, 1)
		s.Output(r, 1)
		s.Finish(r, otelllm.Stop)
		s.End()
		r.End()
	}
	if stats, context := r.Stats(), late.steps[1].ContextTokens; stats.Outcome != otelllm.Stop || stats.PromptTokens.Known || context != 11 {
		t.Errorf("the late step's context is %d, and the stats are %+v", context, stats)
	}
	for seed := range uint64(4) {
		var records [2]collector
		for i, option := range []otelllm.Option{nil, otelllm.WithBriefStats()} {
			g, _ := callAtRandom(t, seed, setup.WithSinks(&records[i]), setup.WithSampleRatio(0), setup.WithEngineOptions(otelllm.WithTailKeep(0, 0), option))
			g.Shutdown()
		}
		options := cmp.Options{cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(spans.Export{}, spans.Ref{}, new(spans.Engine))}
		sameRecords(t, records[0].steps, records[1].steps, options)
		sameRecords(t, records[0].requests, records[1].requests, options)
	}
}

// checkRoundTrip checks that each request's span decodes to its record.
func checkRoundTrip(t *testing.T, g *rig.Rig, requests []*otelllm.Request) {
	t.Helper()
	decoded := map[spans.Ref]spans.Record{}
	for _, stub := range g.Spans("llm_request") {
		span := spans.Span{
			Ref:  spans.Ref{TraceID: stub.SpanContext.TraceID(), SpanID: stub.SpanContext.SpanID()},
			Name: stub.Name, Start: stub.StartTime, End: stub.EndTime, Attributes: stub.Attributes,
		}
		for _, event := range stub.Events {
			span.Events = append(span.Events, spans.Event{Name: event.Name, Time: event.Time, Attributes: event.Attributes})
		}
		record, err := spans.Decode(&span)
		if err != nil {
			t.Fatal(err)
		}
		decoded[span.Ref] = record
	}
	for _, r := range requests {
		live := r.Stats()
		if diff := cmp.Diff(spans.Record(live), decoded[live.Span], cmpopts.EquateEmpty(), cmpopts.IgnoreFields(spans.KeyStep{}, "Span")); diff != "" {
			t.Fatalf("%s (-live +decoded):\n%s", live.ID, diff)
		}
	}
}

// checkSums checks that an ended request's budget and its causes each add up to its span.
func checkSums(t *testing.T, r *spans.Request) {
	t.Helper()
	if r.Role == spans.Parent {
		return
	}
	span := r.Ended.Sub(r.Arrived)
	if r.Budget.Total() != span {
		t.Errorf("%s (%s): the budget %v does not add up to %v", r.ID, r.Outcome, r.Budget, span)
	}
	checkCauses(t, r, span)
}

// checkOpen checks that an open request's causes add up to its age.
func checkOpen(t *testing.T, r *spans.Request, now time.Time) {
	t.Helper()
	if r.ID != "" && r.State != spans.StateDone && !r.LastToken.After(now) {
		checkCauses(t, r, now.Sub(r.Arrived))
	}
}

func checkCauses(t *testing.T, r *spans.Request, want time.Duration) {
	t.Helper()
	var sum, early time.Duration
	for i, delay := range r.Causes {
		if delay.Time <= 0 || delay.ToFirstToken < 0 || delay.ToFirstToken > delay.Time || i > 0 && delay.Time > r.Causes[i-1].Time || delay.By == r.ID {
			t.Errorf("%s: the causes %v are out of range or order, or blame the request itself", r.ID, r.Causes)
		}
		sum, early = sum+delay.Time, early+delay.ToFirstToken
	}
	if ttft, _ := r.TimeToFirstToken(); sum != want || early != ttft {
		t.Errorf("%s (%s): the causes %v add up to %v, and %v to the first token; want %v and %v", r.ID, r.Outcome, r.Causes, sum, early, want, ttft)
	}
}
