package cause

import (
	"strconv"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

const ms = time.Millisecond

// A rig drives a ledger as an engine does. On its device a step of one decoder takes
// 10 ms, each further decoder adds 2 ms, and a token of prefill adds 0.1 ms.
type rig struct {
	*Ledger
	t   *testing.T
	now time.Duration
	// pressure and upcoming go with every step, which starts overlap before the last one's end.
	pressure Pressure
	upcoming int
	overlap  time.Duration
}

func coldRig(t *testing.T, engine spans.Engine) *rig { return &rig{Ledger: NewLedger(&engine), t: t} }

// warmRig returns a rig whose model has seen batches of 1 to 4, and prompts.
func warmRig(t *testing.T, engine spans.Engine) *rig {
	g := coldRig(t, engine)
	g.warmUp(1, 2, 3, 4)
	return g
}

func (g *rig) warmUp(sizes ...int) {
	batch := []*Account{g.arrive("w1"), g.arrive("w2"), g.arrive("w3"), g.arrive("w4")}
	for i := range 3 * stepmodel.FirstSteps {
		members := decoders(batch[:sizes[i%len(sizes)]]...)
		if i%5 == 4 {
			members = append(members, prefiller(batch[3], 250*(1+i%4)))
			members = members[max(len(members)-4, 0):]
		}
		g.step(0, members...)
	}
	for _, a := range batch {
		g.finish(a)
	}
}

func (g *rig) arrive(id string) *Account {
	a := new(Account)
	a.Open(g.Ledger, &Suspect{ID: id, Tenant: "of " + id}, g.now)
	a.Queue(g.now, false)
	return a
}

func decoders(accounts ...*Account) (members []Member) {
	for _, a := range accounts {
		members = append(members, Member{Account: a, Decodes: true})
	}
	return members
}

func prefiller(a *Account, tokens int) Member {
	return Member{Account: a, Chunk: stepmodel.Chunk{Tokens: tokens}}
}

// step runs a step that takes so much longer than it should, and gives each member an output.
func (g *rig) step(extra time.Duration, members ...Member) {
	streak := g.meter.members
	s := Step{Start: g.now - g.overlap, Size: len(members) + streak, Others: members, Pressure: g.pressure}
	s.Load.Decoders, s.Upcoming.Tokens = streak, g.upcoming
	for _, m := range members {
		s.Load.Prefill.Tokens += m.Chunk.Tokens
		s.Load.Context += m.Context
		if m.Decodes {
			s.Load.Decoders++
		}
	}
	s.Load.DecodeTokens = s.Load.Decoders
	g.now += 10*ms + time.Duration(max(s.Load.Decoders-1, 0))*2*ms + time.Duration(s.Load.Prefill.Tokens)*ms/10 + extra
	s.End = g.now
	for i := range members {
		members[i].Until = g.now
	}
	g.Book(&s, new(spans.Step))
	for _, m := range members {
		m.Account.Output()
	}
}

func (g *rig) steps(n int, extra time.Duration, accounts ...*Account) {
	for range n {
		g.step(extra, decoders(accounts...)...)
	}
}

// evidence is given for a time that begins now.
func (g *rig) evidence(reason spans.Reason, length time.Duration) {
	g.AddEvidence(Evidence{From: g.now, To: g.now + length, Reason: reason})
}

func (g *rig) finish(a *Account) *spans.Request {
	rec := &spans.Request{ID: a.self.ID}
	a.Close(Present{Now: g.now}, false)
	a.Fill(rec, g.now)
	return rec
}

func near(got, want time.Duration) bool { return (got - want).Abs() <= want/20+ms }

// want checks some causes of a record, to a twentieth.
func (g *rig) want(rec *spans.Request, wanted ...spans.Delay) {
	g.t.Helper()
	for _, want := range wanted {
		got := spans.Delay{Cause: want.Cause}
		for _, delay := range rec.Causes {
			if delay.Cause == want.Cause {
				got = delay
			}
		}
		if !near(got.Time, want.Time) || !near(got.ByTime, want.ByTime) || got.By != want.By || got.Reason != want.Reason || got.Where != want.Where {
			g.t.Errorf("%s has %+v, want %+v; all are %v", rec.ID, got, want, rec.Causes)
		}
	}
}

func TestOthersDecodingIsBatch(t *testing.T) {
	for _, inStreak := range []bool{false, true} {
		g := warmRig(t, spans.Engine{})
		a, b, c := g.arrive("a"), g.arrive("b"), g.arrive("c")
		g.steps(1, 0, a, b, c)
		if inStreak && a.JoinStreak(0) {
			g.steps(99, 0, b, c)
			a.LeaveStreak()
		} else {
			g.steps(99, 0, a, b, c)
		}
		rec := g.finish(a)
		g.want(rec, spans.Delay{Cause: spans.CauseOwn, Time: 1000 * ms}, spans.Delay{Cause: spans.CauseBatch, Time: 400 * ms})
		// The three suffered alike, and so caused alike.
		if rec.CausesEstimated || !near(rec.EngineTime, 1400*ms/3) || !near(rec.DelayCaused.Value, 800*ms/3) {
			t.Errorf("estimated %v, engine time %v, delay caused %v", rec.CausesEstimated, rec.EngineTime, rec.DelayCaused)
		}
	}
}

func TestOwnIsAnEstimateIfTheBatchNeverVaries(t *testing.T) {
	for _, size := range []int{1, 2, 6} {
		g := coldRig(t, spans.Engine{})
		var batch []*Account
		for range size {
			batch = append(batch, g.arrive("r"))
		}
		g.steps(100, 0, batch...)
		if got := g.finish(batch[0]).CausesEstimated; got != (size > 1) {
			t.Errorf("in batches of %d, estimated is %v", size, got)
		}
	}
}

func TestCulpritIsOwedOnlyItsOwnPrefill(t *testing.T) {
	g := warmRig(t, spans.Engine{})
	victim, large := g.arrive("victim"), g.arrive("large")
	g.step(0, append(decoders(victim), prefiller(large, 1000))...)
	rec := g.finish(large)
	for range 4 {
		small := g.arrive("small" + g.now.String())
		g.step(0, append(decoders(victim), prefiller(small, 500))...)
		g.finish(small)
	}
	g.want(g.finish(victim), spans.Delay{Cause: spans.CausePrefill, Time: 300 * ms, By: "large", ByTime: 100 * ms})
	if !near(rec.DelayCaused.Value, 100*ms) {
		t.Errorf("the large prompt caused %v", rec.DelayCaused)
	}
}

func TestLongContextIsBlamedAcrossStepsWithoutIt(t *testing.T) {
	g := warmRig(t, spans.Engine{})
	short, long, other := g.arrive("short"), g.arrive("long"), g.arrive("other")
	for range 100 {
		g.step(20*ms, Member{Account: short, Decodes: true}, Member{Account: long, Decodes: true, Context: 200_000})
		g.step(0, prefiller(other, 250))
	}
	g.want(g.finish(short), spans.Delay{Cause: spans.CauseBatch, Time: 2200 * ms, By: "long", ByTime: 2000 * ms})
}

func TestWaitGoesToTheLimit(t *testing.T) {
	g := warmRig(t, spans.Engine{MaxSequences: 1})
	holder, waiter := g.arrive("holder"), g.arrive("waiter")
	g.pressure = Pressure{Running: 1, SlotHolder: *holder.self}
	g.steps(50, 0, holder)
	g.want(g.finish(waiter), spans.Delay{Cause: spans.CauseSlots, Time: 500 * ms, By: "holder"})
	if caused := g.finish(holder).DelayCaused; !near(caused.Value, 500*ms) {
		t.Errorf("the holder caused %v", caused)
	}
}

func TestEvidenceGivesAStallItsReason(t *testing.T) {
	stall := func(took time.Duration, reason spans.Reason) spans.Delay {
		return spans.Delay{Cause: spans.CauseStall, Time: took, Reason: reason}
	}
	for name, c := range map[string]struct {
		play func(g *rig, a *Account)
		want spans.Delay
	}{
		"none":    {func(g *rig, a *Account) { g.steps(1, 500*ms, a) }, stall(500*ms, "")},
		"as long": {func(g *rig, a *Account) { g.evidence("gc", 500*ms); g.steps(1, 500*ms, a) }, stall(500*ms, "gc")},
		"far shorter": {func(g *rig, a *Account) {
			g.evidence("gc", 10*ms)
			g.steps(1, 500*ms, a)
		}, stall(500*ms, "")},
		"the nearest of two": {func(g *rig, a *Account) {
			g.evidence("gc", 200*ms)
			g.evidence("compile", 490*ms)
			g.steps(1, 500*ms, a)
		}, stall(500*ms, "compile")},
		"told twice, and still too short": {func(g *rig, a *Account) {
			g.evidence("gc", 100*ms)
			g.evidence("gc", 100*ms)
			g.steps(1, 500*ms, a)
		}, stall(500*ms, "")},
		"after its step": {func(g *rig, a *Account) {
			g.steps(1, 500*ms, a)
			g.AddEvidence(Evidence{From: g.now - 600*ms, To: g.now, Reason: "cpu"})
		}, stall(500*ms, "cpu")},
		"without an excess": {func(g *rig, a *Account) {
			g.evidence("encoder", time.Second)
			g.step(0, append(decoders(a), prefiller(g.arrive("image"), 1000))...)
		}, stall(0, "")},
		"for an excess that the model would let pass": {func(g *rig, a *Account) {
			g.evidence("adapter_load", 30*ms)
			g.step(30*ms, append(decoders(a), prefiller(g.arrive("other"), 1000))...)
		}, stall(30*ms, "adapter_load")},
		"that is there all day": {func(g *rig, a *Account) {
			g.evidence(spans.ReasonDeviceThrottle, time.Hour)
			g.steps(20, 0, a)
			g.steps(1, 500*ms, a)
		}, stall(500*ms, "")},
		"a stack": {func(g *rig, a *Account) {
			g.AddEvidence(Evidence{From: g.now, To: g.now + 100*ms, Reason: ReasonStack, Where: "sleep (worker.py:3)"})
			g.steps(1, 500*ms, a)
		}, spans.Delay{Cause: spans.CauseStall, Time: 500 * ms, Where: "sleep (worker.py:3)"}},
		"for a request": {func(g *rig, a *Account) {
			g.AddEvidence(Evidence{From: g.now, To: g.now + 300*ms, Reason: "encoder", By: Suspect{ID: "image"}})
			g.steps(1, 500*ms, a)
		}, spans.Delay{Cause: spans.CauseStall, Time: 500 * ms, Reason: "encoder", By: "image", ByTime: 300 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			g := warmRig(t, spans.Engine{})
			a := g.arrive("a")
			c.play(g, a)
			g.steps(3, 0, a)
			g.want(g.finish(a), c.want)
		})
	}
}

func TestEngineWithEvidenceInEveryStepStillGetsAModel(t *testing.T) {
	for reason, want := range map[spans.Reason]spans.Delay{
		spans.ReasonGrammar: {Cause: spans.CauseStall, Time: 3 * time.Second, Reason: spans.ReasonGrammar},
		spans.ReasonCPU:     {Cause: spans.CauseOwn, Time: 4 * time.Second},
	} {
		g := coldRig(t, spans.Engine{})
		a := g.arrive("a")
		for range 100 {
			g.evidence(reason, 30*ms)
			g.steps(1, 30*ms, a)
		}
		g.want(g.finish(a), want)
		if !g.model.Ready() {
			t.Errorf("with %s in every step, the model is never ready", reason)
		}
	}
}

func TestHangShowsItsStackWhileItLasts(t *testing.T) {
	g := warmRig(t, spans.Engine{})
	a := g.arrive("a")
	g.steps(3, 0, a)
	const where = "wait (nccl.py:9)"
	g.AddEvidence(Evidence{From: g.now, To: g.now + 5*time.Second, Reason: ReasonStack, Where: where})
	now, rec, status := g.now+time.Minute, new(spans.Request), spans.Status{Stalled: time.Minute}
	booked, waitingFor := a.SoFar(Present{Now: now})
	booked.Fill(rec, now)
	g.want(rec, spans.Delay{Cause: spans.CauseStall, Time: time.Minute, Where: where})
	if g.FillStatus(&status, now); waitingFor != spans.CauseStall || status.Where != where || status.Reason != "" {
		t.Errorf("it waits for %q, and the status is %+v", waitingFor, status)
	}
}

func TestHangInTheFirstStepsKeepsItsStack(t *testing.T) {
	for where, want := range map[string]spans.Cause{"wait (nccl.py:9)": spans.CauseStall, "": spans.CauseUnknown} {
		g := coldRig(t, spans.Engine{})
		a := g.arrive("a")
		g.steps(3, 0, a)
		if where != "" {
			g.AddEvidence(Evidence{From: g.now, To: g.now + 5*time.Second, Reason: ReasonStack, Where: where})
		}
		now, rec := g.now+time.Minute, new(spans.Request)
		booked, _ := a.SoFar(Present{Now: now})
		booked.Fill(rec, now)
		if got := rec.Causes[0]; got.Cause != want || got.Where != where {
			t.Errorf("the largest cause is %+v, want %s in %q", got, want, where)
		}
	}
}

func TestLastingExcessIsASlowdown(t *testing.T) {
	g := warmRig(t, spans.Engine{})
	a, b := g.arrive("a"), g.arrive("b")
	g.evidence(spans.ReasonDeviceThrottle, time.Hour)
	g.steps(500, 12*ms, a, b)
	g.want(g.finish(a), spans.Delay{Cause: spans.CauseSlowdown, Time: 6 * time.Second, Reason: spans.ReasonDeviceThrottle},
		spans.Delay{Cause: spans.CauseOwn, Time: 5 * time.Second}, spans.Delay{Cause: spans.CauseBatch, Time: time.Second})
	var status spans.Status
	if g.FillStatus(&status, g.now); status.Speed.Value < 0.48 || status.Speed.Value > 0.52 {
		t.Errorf("the speed is %v, want a half", status.Speed)
	}
}

func TestLockstepRankWaitsForItsPeer(t *testing.T) {
	g := warmRig(t, spans.Engine{Lockstep: true, MaxStepTokens: 1000})
	a := g.arrive("a")
	g.steps(10, 8*ms, a)
	g.steps(2, 100*ms, a)
	g.evidence("gc", 100*ms)
	g.steps(1, 100*ms, a)
	g.want(g.finish(a), spans.Delay{Cause: spans.CausePeer, Time: 280 * ms}, spans.Delay{Cause: spans.CauseStall, Time: 100 * ms, Reason: "gc"})

	b := g.arrive("b")
	g.steps(1, 5*time.Second, b)
	g.want(g.finish(b), spans.Delay{Cause: spans.CauseStall, Time: 5 * time.Second})
}

func TestSlowLaunchIsSettledWithItsStep(t *testing.T) {
	for name, c := range map[string]struct{ first, second, stall time.Duration }{
		"a launch":           {80 * ms, -80 * ms, 0},
		"a stall before one": {2000 * ms, 0, 2000 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			g := warmRig(t, spans.Engine{})
			a := g.arrive("a")
			g.steps(2, 0, a)
			next := g.arrive("next")
			g.overlap, g.upcoming = 5*ms, 1000
			g.steps(1, c.first, a)
			g.upcoming = 0
			g.step(c.second, append(decoders(a), prefiller(next, 1000))...)
			g.want(g.finish(a), spans.Delay{Cause: spans.CauseStall, Time: c.stall})
			if rec := g.finish(next); c.stall == 0 {
				g.want(rec, spans.Delay{Cause: spans.CauseOwn, Time: 110 * ms})
			}
		})
	}
}

func TestFirstStepsAreBookedInHindsight(t *testing.T) {
	g := coldRig(t, spans.Engine{})
	first, stays, leaves := g.arrive("first"), g.arrive("stays"), g.arrive("leaves")
	g.step(3*time.Second, prefiller(first, 500))
	g.want(g.finish(leaves), spans.Delay{Cause: spans.CauseUnknown, Time: 3060 * ms}, spans.Delay{Cause: spans.CausePrefill})
	g.finish(first)
	stays.Wait(spans.CausePaused, g.now)
	g.warmUp(1, 2, 3)
	g.want(g.finish(stays), spans.Delay{Cause: spans.CauseStall, Time: 3 * time.Second})
}

func TestWorstGapAmongTheFirstStepsIsJudgedInHindsight(t *testing.T) {
	g := coldRig(t, spans.Engine{})
	a := g.arrive("a")
	g.steps(10, 0, a)
	from := g.now
	g.now += time.Second
	g.Book(&Step{Start: from, End: g.now, Size: 1, Load: stepmodel.Load{Decoders: 1, DecodeTokens: 1}, Others: []Member{{Account: a, Decodes: true, Until: g.now}}}, new(spans.Step))
	early := a.WorstGap(from, g.now)
	a.Output()
	g.steps(stepmodel.FirstSteps, 0, a)
	rec := &spans.Request{WorstGap: spans.WorstGap{Duration: time.Second}}
	a.Close(Present{Now: g.now}, false)
	if a.Fill(rec, g.now); early.Cause != spans.CauseUnknown || rec.WorstGap.Cause != spans.CauseStall {
		t.Errorf("the gap was %q at first, and is %q", early.Cause, rec.WorstGap.Cause)
	}
}

func TestHindsightIsTheSameForTheStreak(t *testing.T) {
	// The request decodes through a stall and another's prompt, and is left out after its last step.
	run := func(joins bool, last int) (rec *spans.Request, sinceOutput times) {
		g := coldRig(t, spans.Engine{})
		a, b := g.arrive("a"), g.arrive("b")
		rec = &spans.Request{}
		for i := range 2 * stepmodel.FirstSteps {
			from, extra, members := g.now, time.Duration(0), decoders(b)
			switch {
			case i == 10:
				extra = time.Second
			case i == 14:
				members = []Member{prefiller(g.arrive("long"), 1000)}
			case i%2 == 0 && i <= last:
				members = nil
			}
			if i == 0 || !joins && i <= last {
				members = append(members, decoders(a)...)
			}
			g.step(extra, members...)
			switch {
			case i == 10:
				rec.WorstGap.Duration = g.now - from
			case joins && i == 0 && !a.JoinStreak(0):
				t.Fatal("it cannot join the streak")
			case joins && i == last:
				a.LeaveStreak()
			}
		}
		a.Close(Present{Now: g.now}, false)
		a.Fill(rec, g.now)
		return rec, a.spent.since(&a.atLastOutput)
	}
	for _, last := range []int{20, stepmodel.FirstSteps + 8} {
		want, wantSinceOutput := run(false, last)
		got, sinceOutput := run(true, last)
		coldRig(t, spans.Engine{}).want(got, want.Causes...)
		if !near(got.DelayCaused.Value, want.DelayCaused.Value) || got.WorstGap.Cause != spans.CauseStall {
			t.Errorf("%d steps: it caused %v, not %v, and its worst gap is %+v", last, got.DelayCaused, want.DelayCaused, got.WorstGap)
		}
		if sinceOutput != wantSinceOutput {
			t.Errorf("%d steps: since its last output it has spent %v, not %v", last, sinceOutput, wantSinceOutput)
		}
	}
}

func TestPileUpIsTheStallsDoingOnlyIfOthersCameMeanwhile(t *testing.T) {
	for _, othersCome := range []bool{true, false} {
		g := warmRig(t, spans.Engine{})
		victim, others := g.arrive("victim"), make([]*Account, 8)
		for i := range others {
			if othersCome {
				g.now += 100 * ms
			}
			others[i] = g.arrive("other" + strconv.Itoa(i))
		}
		g.now = victim.arrived
		g.steps(1, time.Second, victim)
		for _, other := range others {
			g.step(0, append(decoders(victim), prefiller(other, 500))...)
			g.finish(other)
		}
		rec := g.finish(victim)
		if stalled := rec.Causes[0]; stalled.Cause != spans.CauseStall || othersCome != (stalled.Time > 1250*ms) || stalled.Time > 1400*ms {
			t.Errorf("othersCome=%v gives %v", othersCome, rec.Causes)
		}
	}
}

func TestFirstDecodingIsNoLaunch(t *testing.T) {
	g := coldRig(t, spans.Engine{})
	a, b, c := g.arrive("a"), g.arrive("b"), g.arrive("c")
	g.step(0, prefiller(a, 55))
	g.overlap, g.upcoming = 5*ms, 129
	g.steps(1, 0, a)
	g.upcoming = 0
	g.step(0, append(decoders(a), prefiller(b, 129))...)
	g.steps(50, 0, a, b)
	g.steps(50, 0, a, b, c)
	if alone := g.model.Predict(stepmodel.Load{DecodeTokens: 1}); !near(alone.Floor, 10*ms) {
		t.Errorf("one decoder is said to take %+v", alone)
	}
}

func TestHealthyFirstStepsAreNotUnknown(t *testing.T) {
	g := coldRig(t, spans.Engine{})
	a := g.arrive("a")
	for range 20 {
		g.step(0, append(decoders(a), prefiller(g.arrive("other"), 30))...)
	}
	g.want(g.finish(a), spans.Delay{Cause: spans.CauseUnknown})
}

// BenchmarkRequest books a request of one prefill and some decoding, beside a steady one.
func BenchmarkRequest(b *testing.B) {
	for _, steps := range []int{1, 100} {
		b.Run(strconv.Itoa(steps), func(b *testing.B) {
			g, rec, step := warmRig(nil, spans.Engine{}), new(spans.Request), new(spans.Step)
			steady, a, self := g.arrive("steady"), new(Account), &Suspect{ID: "a"}
			g.steps(1, 0, steady)
			steady.JoinStreak(0)
			book := func(s *Step, took time.Duration) {
				s.Start, s.End, g.now = g.now, g.now+took, g.now+took
				g.Book(s, step)
			}
			first := Step{Size: 2, Others: []Member{prefiller(a, 500)}, Load: stepmodel.Load{Decoders: 1, DecodeTokens: 1, Prefill: stepmodel.Chunk{Tokens: 500}}}
			next := Step{Size: 2, Load: stepmodel.Load{Decoders: 2, DecodeTokens: 2}}
			for b.Loop() {
				a.Open(g.Ledger, self, g.now)
				a.Queue(g.now, false)
				first.Others[0].Until = g.now + 60*ms
				book(&first, 60*ms)
				a.Output()
				a.JoinStreak(0)
				for range steps {
					book(&next, 12*ms)
				}
				a.LeaveStreak()
				a.Close(Present{Now: g.now}, true)
				a.Fill(rec, g.now)
				a.Release()
			}
		})
	}
}
