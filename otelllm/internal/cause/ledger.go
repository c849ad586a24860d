package cause

import (
	"cmp"
	"math"
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// A Ledger is what one engine keeps for the causes of all its requests.
type Ledger struct {
	engine *spans.Engine
	model  stepmodel.Model
	// now is the end of the last turn, and next the turn that is being booked.
	now        time.Duration
	last, next *turn
	// lastGuess is the end of the last shared step in which own was a guess.
	lastGuess time.Duration
	rank      rank
	crowd     crowd

	totals [standings]total
	// pending lists the accounts that follow no total, since their standing changed
	// after the last turn. They are booked one by one.
	pending []*Account
	meter   meter

	// These say whom and what to blame. Only prefill, slots and kv have spells.
	spells            [kinds]spells
	longContexts      spells
	stalls, slowdowns excesses
	evidence          evidenceLog

	// hindsight is nil once the first turns have been booked again.
	hindsight *hindsight
}

// A total is the running total of a standing. Without followers it stands still.
type total struct {
	times
	followers int
}

// never is a moment before all others, from which any other can still be subtracted.
const never = time.Duration(math.MinInt64 / 2)

// NewLedger returns the ledger of an engine with the given limits.
func NewLedger(engine *spans.Engine) *Ledger {
	return &Ledger{
		engine: engine, now: never, lastGuess: never, crowd: crowd{wakeUntil: never},
		next: new(turn), hindsight: new(hindsight),
		last: &turn{from: never, start: never, end: never, ordinary: [standings]kind{own, batch, unknown, unknown}},
	}
}

// Stepped reports whether any step has ended.
func (l *Ledger) Stepped() bool { return l.now != never }

// Book divides the time of a step and of the pause before it, books that to every
// open account, and writes into the step's record what it found.
func (l *Ledger) Book(s *Step, rec *spans.Step) {
	t := l.beginTurn(s)
	l.divide(t, l.last, true)
	l.blameHolders(t, s)

	for i := range t.members {
		t.members[i].Account.serve(t, &t.members[i])
	}
	for _, a := range l.pending {
		a.sitOut(t)
	}
	for as := range standings {
		if total := &l.totals[as]; total.followers > 0 {
			t.addPause(&total.times, as)
			t.addStep(&total.times, as)
			t.count(as, float64(total.followers))
		}
	}

	l.meter.charge(t)
	rec.Overlap = min(t.start, s.End) - s.Start
	rec.Stall, rec.Slowdown = t.step.Stall, t.step.Slowdown
	l.note(t, rec)
	l.endTurn(t)
}

func (l *Ledger) beginTurn(s *Step) *turn {
	t := l.next
	t.chosen, t.start, t.end = s.Start, max(s.Start, l.now), max(s.End, l.now)
	t.seen.Load = s.Load
	t.size, t.profiled = s.Size, s.Profiled
	s.setOrdinary(l.engine, &t.ordinary)
	t.upcoming, t.sharers, t.blocked = stepmodel.Chunk{}, 0, 0
	if len(t.members)+len(s.Others) > 0 {
		clear(t.members) // or a larger step's requests would stay in memory
		t.members = append(t.members[:0], s.Others...)
	}
	t.from = min(max(l.now, s.WorkSince), t.start)
	t.latency = l.latency(t)
	if s.Start < l.now && !t.ordinary[waiting].blocks() {
		t.upcoming = s.Upcoming
	}
	l.evidence.take(t)
	return t
}

func (l *Ledger) endTurn(t *turn) {
	l.now, l.last, l.next = t.end, t, l.last
	if t.size > 1 && !l.model.KnowsAlone() {
		l.lastGuess = t.end
	}
	if l.hindsight != nil && !l.review(t) {
		return
	}
	// Going backwards, a removal moves only an account that has been visited.
	for i := len(l.pending) - 1; i >= 0; i-- {
		l.pending[i].followIfCaughtUp()
	}
}

// note keeps what later bookings need of a turn: each member's prefill so far, the crowd,
// and any excess.
func (l *Ledger) note(t *turn, rec *spans.Step) {
	for i := range t.members {
		m, a := &t.members[i], t.members[i].Account
		if m.took == 0 || t.provisional {
			continue
		}
		if !m.Continues {
			a.prefillFrom, a.prefillTook = t.start-t.launched, 0
		}
		a.prefillTook += m.took
		l.spells[prefill].add(spell{charge{*a.self, a.prefillTook}, period{a.prefillFrom, t.end}})
	}
	l.crowd.follow(t)
	l.noteExcess(t, rec)
}

// blameHolders notes who held the most slots, the most KV blocks, and most of the context.
func (l *Ledger) blameHolders(t *turn, s *Step) {
	during := period{t.from, t.end}
	if p := &s.Pressure; p.SlotHolder.ID != "" {
		bySlots, byKV := &l.spells[slots], &l.spells[kv]
		goesOn := bySlots.current.to == t.from
		bySlots.extend(spell{charge{p.SlotHolder, during.length()}, during}, goesOn && p.SlotHolder.Tenant == bySlots.current.Tenant)
		byKV.extend(spell{charge{p.KVHolder, during.length()}, during}, goesOn && p.KVHolder == byKV.current.Suspect)
	}
	if t.seen.Decoders < 2 || t.provisional {
		return
	}
	longest, context := s.Longest, s.LongestContext
	for i := range t.members {
		if m := &t.members[i]; m.Context > context {
			longest, context = *m.Account.self, m.Context
		}
	}
	if 2*context > t.seen.Context {
		l.longContexts.extend(spell{charge{longest, t.ownContext(context)}, during}, longest == l.longContexts.current.Suspect)
	}
}

const (
	// leastHang is the shortest silence that is called a hang.
	leastHang = time.Second
	// Until the length of a step is known, it takes this long, and a stack from the engine.
	leastEarlyHang = 5 * time.Second
)

// hung reports whether an engine with work has gone without the end of a step for
// longer than any step that it could be in would take.
func (l *Ledger) hung(workSince, now time.Duration) bool {
	silence := period{max(l.now, workSince), now}
	if silence.length() < leastHang {
		return false
	}
	why := l.evidence.explain(silence)
	switch {
	case why.pauses():
		return true
	case l.model.Ready():
		return silence.length() > l.longestStep()
	}
	return why.where != "" && silence.length() >= leastEarlyHang
}

func (l *Ledger) longestStep() time.Duration {
	tokens := cmp.Or(l.engine.MaxStepTokens, l.engine.MaxModelLen)
	// For a prompt far longer than any so far the fit is a guess, and may be hours.
	return min(l.model.Longest(tokens), max(l.model.Longest(0), time.Minute))
}

// FillStatus writes the engine's speed and, if it has stalled, what it is doing.
func (l *Ledger) FillStatus(status *spans.Status, now time.Duration) {
	if l.model.Ready() {
		status.Speed = spans.Known(l.model.Speed())
	}
	if status.Stalled >= leastHang {
		why := l.evidence.explain(period{now - status.Stalled, now})
		status.Reason, status.Where = why.reason, why.where
	}
}
