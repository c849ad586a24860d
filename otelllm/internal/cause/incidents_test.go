package cause_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/bits"
	"slices"
	"testing"

	"github.com/otelllm/otelllm-go/spans"
)

var sweep = flag.Int("sweep", 0, "play the incidents on each device and scheduler, with this many seeds")

// An incident is a fault, or one more request, with the causes that are true of its victims.
type incident struct {
	name string
	// fault returns a function that is called for each step.
	fault func() func(*moment)
	extra *sequence
	// peerSlows is the factor of another rank's time from the onset on.
	peerSlows float64
	// allDay is evidence that is always there, and explains nothing.
	allDay  spans.Reason
	reasons []spans.Reason
	// cause is a stall or a slowdown, unless it is given.
	cause spans.Cause
}

const onset = 10

func (in *incident) slowPeer(now float64) float64 {
	if now < onset {
		return 1
	}
	return in.peerSlows
}

func stateless(strike func(*moment)) func() func(*moment) {
	return func() func(*moment) { return strike }
}

func collector() func(*moment) {
	next := 2.0
	return func(m *moment) {
		if m.now > next {
			next = m.now + 1
			m.lose(0.2+0.2*float64(m.number%7)/6, spans.ReasonGC, nil)
		}
	}
}

func compiler() func(*moment) {
	seen := map[int]bool{}
	return func(m *moment) {
		if shape := bits.Len(uint(m.prefill)); m.prefill > 0 && m.number > 1 && !seen[shape] {
			seen[shape] = true
			m.lose(1.8, spans.ReasonCompile, nil)
		}
	}
}

func coldStart(m *moment) {
	if m.number <= 4 {
		m.lose(3/float64(min(m.number*m.number, 5)), spans.ReasonCompile, nil)
	}
}

// admitting holds up the step that admits every so many requests.
func admitting(every int, seconds float64, reason spans.Reason) func() func(*moment) {
	return stateless(func(m *moment) {
		for _, q := range m.admitted {
			if q.number%every == every-1 {
				m.lose(seconds, reason, q)
			}
		}
	})
}

// grammar slows the steps of the first request to decode after the onset.
func grammar(seconds float64, steps int) func() func(*moment) {
	return func() func(*moment) {
		var culprit *sequence
		left := steps
		return func(m *moment) {
			if culprit == nil && m.now > onset && len(m.decoders) > 0 {
				culprit = m.decoders[len(m.decoders)-1]
			}
			if left > 0 && slices.Contains(m.decoders, culprit) {
				left--
				m.lose(seconds, spans.ReasonGrammar, culprit)
			}
		}
	}
}

// slower multiplies the steps' time between two moments, by a factor that it reaches over a ramp.
func slower(factor, from, to, ramp float64) func(*moment) {
	return func(m *moment) {
		if m.now > from && m.now < to {
			m.lose(m.took*(factor-1)*min((m.now-from)/ramp, 1), spans.ReasonDeviceThrottle, nil)
		}
	}
}

func slowerFromARecord() func(*moment) {
	record, began := 0.0, false
	return func(m *moment) {
		began = began || m.now > 3 && m.decode > record
		record = max(record, m.decode)
		if began {
			slower(2, 0, 1000, 0)(m)
		}
	}
}

func quota(m *moment) {
	if m.now > onset && m.now < onset+5 {
		m.lose(0.084, spans.ReasonCPU, nil)
	}
}

// burstyQuota is used up early in each of the kernel's periods.
func burstyQuota(m *moment) {
	const period, allowed = 0.1, 0.035
	if into := m.now - period*float64(int(m.now/period)); m.now > onset && m.now < onset+6 && into > allowed {
		m.lose(period-into, spans.ReasonCPU, nil)
	}
}

func both() func(*moment) {
	collect, slow := collector(), slower(2, onset, 1000, 0)
	return func(m *moment) { collect(m); slow(m) }
}

func because(reasons ...spans.Reason) []spans.Reason { return reasons }

var incidents = []incident{
	{name: "gc", fault: collector, reasons: because(spans.ReasonGC)},
	{name: "gc on a hot device", fault: collector, allDay: spans.ReasonDeviceThrottle, reasons: because(spans.ReasonGC)},
	{name: "compile", fault: compiler, reasons: because(spans.ReasonCompile)},
	{name: "cold start", fault: stateless(coldStart), reasons: because(spans.ReasonCompile)},
	{name: "encoder", fault: admitting(10, 0.4, spans.ReasonEncoder), reasons: because(spans.ReasonEncoder)},
	{name: "adapters", fault: admitting(3, 0.08, spans.ReasonAdapterLoad), reasons: because(spans.ReasonAdapterLoad)},
	{name: "grammar", fault: grammar(0.3, 30), reasons: because(spans.ReasonGrammar)},
	{name: "light grammar", fault: grammar(0.015, 500), reasons: because(spans.ReasonGrammar)},
	{name: "quota", fault: stateless(quota), reasons: because(spans.ReasonCPU)},
	{name: "bursty quota", fault: stateless(burstyQuota), reasons: because(spans.ReasonCPU)},
	{name: "slow", fault: stateless(slower(2, onset, 1000, 0)), reasons: because(spans.ReasonDeviceThrottle)},
	{name: "a little slow", fault: stateless(slower(1.55, onset, 1000, 0)), reasons: because(spans.ReasonDeviceThrottle)},
	{name: "slow for a while", fault: stateless(slower(3, onset, onset+4, 0)), reasons: because(spans.ReasonDeviceThrottle)},
	{name: "ever slower", fault: stateless(slower(2.2, 4, 1000, 16)), reasons: because(spans.ReasonDeviceThrottle)},
	{name: "slow from a record batch", fault: slowerFromARecord, reasons: because(spans.ReasonDeviceThrottle)},
	{name: "gc and slow", fault: both, reasons: because(spans.ReasonGC, spans.ReasonDeviceThrottle)},
	{name: "slow peer", peerSlows: 3, cause: spans.CausePeer},
	{name: "long context", extra: &sequence{id: "long", arrives: onset, prompt: 400_000, cached: 399_990, computed: 399_990, outputs: 300}, cause: spans.CauseBatch},
	{name: "long prompt", extra: &sequence{id: "long", arrives: onset, prompt: 40_000, outputs: 2}, cause: spans.CausePrefill},
}

func seconds(r *spans.Request, causes ...spans.Cause) (sum float64) {
	for _, delay := range r.Causes {
		if len(causes) == 0 || slices.Contains(causes, delay.Cause) {
			sum += delay.Time.Seconds()
		}
	}
	return sum
}

// A score counts victims: those that became 1.5 times as slow, mostly by the fault itself.
// One is right if a true cause gained most, and misled if others' work got a third of its loss.
type score struct{ victims, right, misled float64 }

func (s score) String() string {
	return fmt.Sprintf("%.0f%% of %.0f right, %.0f%% misled", 100*s.right/s.victims, s.victims, 100*s.misled/s.victims)
}

func (in *incident) score(s site, got, healthy *outcome, told bool) (sum score) {
	for _, q := range got.sequences {
		r, twin := got.records[q.id], healthy.records[q.id]
		if twin == nil {
			continue
		}
		lost := seconds(r) - seconds(twin)
		if lost < seconds(twin)/2 || in.extra == nil && q.hit/s.speed < lost/2 || in.extra != nil && (q.arrives > onset+1.5 || r.Ended.Before(got.records["long"].Arrived)) {
			continue
		}
		gain := func(c spans.Cause) float64 { return seconds(r, c) - seconds(twin, c) }
		top := slices.MaxFunc(r.Causes, func(a, b spans.Delay) int { return cmp.Compare(gain(a.Cause), gain(b.Cause)) })
		right := top.Cause == spans.CauseStall || top.Cause == spans.CauseSlowdown
		switch {
		case in.cause != "":
			right = top.Cause == in.cause && (in.extra == nil || top.By == "long")
		case told:
			right = right && slices.Contains(in.reasons, top.Reason)
		default:
			// A rank cannot tell a short stall of its own from a peer's long step.
			right = right || top.Cause == spans.CauseUnknown || top.Cause == spans.CausePeer && in.reasons[0] != spans.ReasonDeviceThrottle
		}
		sum.victims++
		if right {
			sum.right++
		}
		if in.extra == nil && max(gain(spans.CausePrefill), gain(spans.CauseBatch)) > lost/3 {
			sum.misled++
		}
	}
	return sum
}

func sites() (all []site) {
	schedulers, rates := []string{"chunked", "prefill-first", "overlapping", "speculating", "lockstep"}, []float64{1.5, 6, 14}
	for seed := range max(*sweep, 1) {
		for i, d := range devices {
			for j, scheduler := range schedulers {
				if *sweep > 0 || j == i%len(schedulers) {
					all = append(all, site{d, rates[(i+2*j+seed+1)%len(rates)], scheduler, uint64(100*seed + 10*i + j)})
				}
			}
		}
	}
	return all
}

// play scores each incident on a site, told and untold.
func play(t *testing.T, s site, incidents []incident) (scores []score) {
	t.Helper()
	healthy := s.run(t, incident{}, true)
	for _, in := range incidents {
		for _, told := range []bool{false, true} {
			if told && in.fault == nil || !told && in.allDay != "" || in.peerSlows > 0 && s.scheduler != "lockstep" {
				continue
			}
			t.Run(fmt.Sprint(s, "/", in.name, ",told=", told), func(t *testing.T) {
				got := in.score(s, s.run(t, in, told), healthy, told)
				if got.victims < 5 {
					return
				}
				scores = append(scores, got)
				if got.poor() {
					t.Log(got)
				}
			})
		}
	}
	return scores
}

func (s score) poor() bool { return s.right < 0.7*s.victims || s.misled > 0.2*s.victims }

func TestHealthyEngineRaisesNoAlarmAndKnowsItsOwn(t *testing.T) {
	// The first meets its cliff while it launches a prefill, and the second is seldom alone.
	for _, s := range append(sites(), site{devices[5], 14, "overlapping", 452}, site{devices[4], 14, "chunked", 640}) {
		var alarm, all, own, alone float64
		healthy := s.run(t, incident{}, true)
		for _, q := range healthy.sequences {
			r := healthy.records[q.id]
			alarm, all = alarm+seconds(r, spans.CauseStall, spans.CauseSlowdown, spans.CauseUnknown), all+seconds(r)
			// A rank is never alone.
			if !r.CausesEstimated && s.scheduler != "lockstep" {
				own, alone = own+seconds(r, spans.CauseOwn), alone+q.alone/s.speed
			}
		}
		if alarm > all/50 || own < 0.85*alone || own > 1.15*alone {
			t.Errorf("%v: %.1f%% of the time is an excess, and own is %.2f of the truth", s, 100*alarm/all, own/alone)
		}
	}
}

func TestIncidentsOnOtherDevicesLoadsAndSchedulers(t *testing.T) {
	var runs, right, misled, under float64
	for _, s := range sites() {
		for _, got := range play(t, s, incidents) {
			runs, right, misled = runs+1, right+got.right/got.victims, misled+got.misled/got.victims
			if got.right < 0.7*got.victims {
				under++
			}
		}
	}
	t.Logf("in %.0f runs, %.1f%% are right and %.1f%% misled; %.0f runs are under 70%%", runs, 100*right/runs, 100*misled/runs, under)
	if right < 0.95*runs || misled > 0.025*runs {
		t.Error("want 95% right, and at most 2.5% misled")
	}
}

func TestIncidentsThatEachNeedARule(t *testing.T) {
	for _, c := range []struct {
		site
		incident string
	}{
		{site{devices[5], 14, "prefill-first", 51}, "gc"},
		{site{devices[5], 14, "prefill-first", 51}, "grammar"},
		{site{devices[1], 6, "prefill-first", 11}, "quota"},
		{site{devices[0], 6, "chunked", 0}, "slow from a record batch"},
		{site{devices[4], 6, "lockstep", 44}, "slow"},
		{site{devices[2], 14, "lockstep", 24}, "slow peer"},
		{site{devices[2], 14, "overlapping", 122}, "long context"},
		{site{devices[4], 1.5, "chunked", 140}, "long context"},
		{site{devices[1], 6, "overlapping", 112}, "long prompt"},
	} {
		i := slices.IndexFunc(incidents, func(in incident) bool { return in.name == c.incident })
		scores := play(t, c.site, incidents[i:i+1])
		if len(scores) == 0 || slices.ContainsFunc(scores, score.poor) {
			t.Errorf("%s on %v: %v", c.incident, c.site, scores)
		}
	}
}
