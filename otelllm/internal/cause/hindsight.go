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
// Meanwhile no account follows a running total, and each turn keeps what was booked of it.
type hindsight struct {
	turns  []*turn
	pieces int
}

type firstPiece struct {
	piece
	account *Account
	// outputs is how many the request had had.
	outputs int
}

func (h *hindsight) keep(t *turn, p firstPiece) {
	t.pieces, h.pieces = append(t.pieces, p), h.pieces+1
}

// mayBeCold reports whether a step may owe its time to a cold start, whose slow steps
// come first. A short one does not, nor one that took several times as long as an earlier.
func (h *hindsight) mayBeCold(t *turn) bool {
	const several, short = 3, 50 * time.Millisecond
	wasFaster := func(earlier *turn) bool { return earlier.size > 0 && several*earlier.length() < t.length() }
	return h != nil && len(h.turns) < stepmodel.ColdSteps && t.length() > short && !slices.ContainsFunc(h.turns, wasFaster)
}

// review keeps a turn that has ended. Once there is a model, it books them all again,
// for the requests that are still open. It reports whether hindsight is over.
func (l *Ledger) review(t *turn) bool {
	h := l.hindsight
	h.turns, l.next = append(h.turns, t), &turn{pieces: make([]firstPiece, 0, len(l.pending))}
	if !l.model.Ready() && len(h.turns) < maxFirstTurns && h.pieces < maxFirstPieces {
		return false
	}
	l.hindsight = nil
	if !l.model.Ready() {
		return true
	}

	open := map[*Account]bool{}
	for _, t := range h.turns {
		t.pieces = slices.DeleteFunc(t.pieces, func(p firstPiece) bool { return p.account.position == closed })
		for _, p := range t.pieces {
			open[p.account] = true
		}
	}
	for a := range open {
		a.blameFor(prefill).charges, a.caused = charges{}, 0
	}
	l.spells[prefill], l.stalls, l.slowdowns = spells{}, nil, nil
	l.crowd.usual, l.crowd.wakeUntil = times{}, never
	if l.model.KnowsAlone() {
		l.lastGuess = never
	}
	before := new(turn)
	for _, t := range h.turns {
		l.bookAgain(t, before)
		before = t
	}
	for a := range open {
		a.firstGap.cause = l.gapCause(&a.firstGap, a.self.ID)
	}
	return true
}

// bookAgain takes a turn's pieces back, divides it anew, and books them again.
func (l *Ledger) bookAgain(t, before *turn) {
	for _, p := range t.pieces {
		was := t.times(&p.piece)
		p.add(new(times).since(&was))
	}
	l.divide(t, before, false)
	// The engine time stays as it was charged, since those that have ended paid their part.
	t.chargeDelay(l.meter.tariff(t))
	l.note(t, new(spans.Step))
	for _, p := range t.pieces {
		passed := t.times(&p.piece)
		p.add(passed)
		p.account.blamePiece(t, &p.piece, passed[prefill])
	}
	t.pieces = nil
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
