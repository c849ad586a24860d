package cause

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// These bound what is kept for hindsight, should the model take long to be ready.
const maxFirstTurns, maxFirstPieces = 256, 1 << 15

// hindsight holds an engine's first turns, which were divided before the model was ready, and
// what each account booked of them. Meanwhile no account follows a running total.
type hindsight struct {
	turns  []*turn
	pieces []firstPiece
	// gaps has the worst gap of each account.
	gaps map[*Account]gap
}

type reviewedGap struct {
	length time.Duration
	cause  spans.Delay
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
	wasFaster := func(earlier *turn) bool { return earlier.size > 0 && several*earlier.length() < t.length() }
	return h != nil && len(h.turns) < stepmodel.ColdSteps && t.length() > short && !slices.ContainsFunc(h.turns, wasFaster)
}

// review keeps a turn that has ended. Once there is a model, it books them all again,
// for the requests that are still open. It reports whether hindsight is over.
func (l *Ledger) review(t *turn) bool {
	h := l.hindsight
	h.turns, l.next = append(h.turns, t), new(turn)
	if !l.model.Ready() && len(h.turns) < maxFirstTurns && len(h.pieces) < maxFirstPieces {
		return false
	}
	l.hindsight = nil
	if !l.model.Ready() {
		return true
	}

	for i := range h.pieces {
		h.book(&h.pieces[i], -1)
	}
	l.prefills, l.stalls, l.slowdowns = spells{}, excesses{}, excesses{}
	l.crowd.usual, l.crowd.wakeUntil = times{}, never
	if l.model.KnowsAlone() {
		l.lastGuess = never
	}
	before := new(turn)
	for _, t := range h.turns {
		l.divide(t, before, false)
		// The engine time stays as it was charged, since those that have ended paid their part.
		price := l.meter.tariff(t)
		t.chargeDelay(&price)
		l.blamePrefills(t)
		l.blameExcess(t)
		l.crowd.follow(t)
		before = t
	}
	for i := range h.pieces {
		h.book(&h.pieces[i], 1)
	}
	for a, worst := range h.gaps {
		if a.position != closed {
			a.reviewedGap = &reviewedGap{worst.length(), a.explainGap(&worst)}
		}
	}
	return true
}

// book adds a piece to its account, or with a sign of -1 takes it back.
func (h *hindsight) book(p *firstPiece, sign int) {
	a := p.account
	if a.position == closed {
		return
	}
	passed := p.times()
	if sign < 0 {
		passed = new(times).since(&passed)
		a.byPrefill, a.caused = blame{}, 0
	} else {
		a.blamePiece(&p.piece, passed[prefill])
	}
	a.spent.add(&passed)
	if worst, found := h.gaps[a]; found && worst.outputs == p.outputs {
		worst.passed.add(&passed)
		h.gaps[a] = worst
	}
	if p.outputs < a.outputs {
		a.atLastOutput.add(&passed)
		if p.outputs == 0 {
			a.atFirstOutput.add(&passed)
		}
	}
}
