package cause

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// These bound what is kept for hindsight, should the model take long to be ready.
const maxFirstTurns, maxFirstPieces = 256, 1 << 15

// hindsight holds an engine's first turns, which were divided before the model was ready.
// Meanwhile only the streak follows a running total, and each turn keeps what was booked of it.
type hindsight struct {
	turns []firstTurn
	// joined has the accounts that have been in the streak.
	joined []*Account
	pieces int
}

type firstTurn struct {
	*turn
	// These are the streak's meter and total after the turn, and the stays in it that ended then.
	meter meter
	total times
	stays []stay
}

// A stay is a request's time in the streak, from a moment on, and how that was booked.
type stay struct {
	account *Account
	from    time.Duration
	offset  int
	passed  times
}

type firstPiece struct {
	piece
	account *Account
	// outputs is how many the request had had.
	outputs int
}

// mayBeCold reports whether a step may owe its time to a cold start, whose slow steps
// come first. A short one does not, nor one that took several times as long as an earlier.
func (h *hindsight) mayBeCold(t *turn) bool {
	const several, short = 3, 50 * time.Millisecond
	wasFaster := func(earlier firstTurn) bool { return earlier.size > 0 && several*earlier.length() < t.length() }
	return h != nil && len(h.turns) < stepmodel.ColdSteps && t.length() > short && !slices.ContainsFunc(h.turns, wasFaster)
}

// review keeps a turn that has ended. Once there is a model, it books them all again,
// for the requests that are still open. It reports whether hindsight is over.
func (l *Ledger) review(t *turn) bool {
	h := l.hindsight
	h.turns, l.next = append(h.turns, firstTurn{turn: t, meter: l.meter}), &turn{pieces: make([]firstPiece, 0, len(l.pending))}
	if l.model.Ready() {
		l.bookAllAgain(h)
	} else if len(h.turns) >= maxFirstTurns || h.pieces >= maxFirstPieces {
		l.hindsight = nil
	}
	return l.hindsight == nil
}

func (l *Ledger) bookAllAgain(h *hindsight) {
	// Once the streak is dissolved, every account that has had a turn is pending.
	var streak []*Account
	for _, a := range h.joined {
		if a.position != closed && a.follows == &l.totals[decoding] {
			a.LeaveStreak()
			streak = append(streak, a)
		}
	}
	for _, a := range l.pending {
		a.blameFor(prefill).charges, a.caused = charges{}, 0
	}
	l.hindsight, l.spells[prefill], l.stalls, l.slowdowns = nil, spells{}, nil, nil
	l.crowd.usual, l.crowd.wakeUntil = times{}, never
	if l.model.KnowsAlone() {
		l.lastGuess = never
	}
	before := &firstTurn{turn: new(turn)}
	for i := range h.turns {
		l.bookAgain(&h.turns[i], before)
		before = &h.turns[i]
		for _, s := range h.turns[i].stays {
			if s.account.position != closed {
				s.bookAgain(h.turns[:i+1])
			}
		}
	}
	for _, a := range l.pending {
		a.firstGap.cause = l.gapCause(&a.firstGap, a.self.ID)
	}
	for _, a := range streak {
		a.JoinStreak(a.offset + l.meter.steps)
	}
}

// bookAgain takes a turn's pieces back, divides it anew, and books them again.
func (l *Ledger) bookAgain(t, before *firstTurn) {
	t.pieces = slices.DeleteFunc(t.pieces, func(p firstPiece) bool { return p.account.position == closed })
	for _, p := range t.pieces {
		was := t.times(&p.piece)
		p.add(new(times).since(&was))
	}
	l.divide(t.turn, before.turn, false)
	// The engine time stays as it was charged, since those that have ended paid their part.
	steps := t.meter.steps - 1
	t.meter.reading, t.total = before.meter.reading, before.total
	t.meter.steps = steps
	price := t.meter.tariff(t.turn)
	t.meter.accrue(t.turn, price, t.chargeDelay(price))
	t.addPause(&t.total, decoding)
	t.addStep(&t.total, decoding)
	l.note(t.turn, new(spans.Step))
	for _, p := range t.pieces {
		passed := t.times(&p.piece)
		p.add(passed)
		p.account.blamePiece(t.turn, &p.piece, passed[prefill])
	}
	t.pieces = nil
}

// bookAgain books a stay by the new totals of some turns, with the last of which it ended.
func (s *stay) bookAgain(turns []firstTurn) {
	a, last, i := s.account, &turns[len(turns)-1], len(turns)-1
	for turns[i].end > s.from {
		i--
	}
	for k := i + 1; k < len(turns); k++ {
		if length := turns[k].end - turns[k-1].end; length > a.firstGap.length() {
			a.firstGap = turns[k].streakGap(length)
		}
	}
	first := &turns[i]
	passed := last.total.since(&first.total)
	passed[unknown] += s.passed.total() - passed.total()
	a.blameSince(s.from, prefill, passed[prefill])
	passed.move(last.meter.ownContexts.since(&first.meter.ownContexts, s.offset), own, batch)
	a.caused += last.meter.caused.since(&first.meter.caused, s.offset)
	change := passed.since(&s.passed)
	a.spent.add(&change)
	a.atLastOutput.add(&change)
}

// add adds some times to each of the account's sums that the piece is in.
func (p *firstPiece) add(passed times) {
	a := p.account
	a.spent.add(&passed)
	if a.firstGap.outputs == p.outputs {
		a.firstGap.passed.add(&passed)
	}
	if p.outputs < a.outputs {
		a.atLastOutput.add(&passed)
		if p.outputs == 0 {
			a.atFirstOutput.add(&passed)
		}
	}
}
