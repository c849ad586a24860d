package otelllm

import (
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/budget"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
	"github.com/otelllm/otelllm-go/spans"
)

// A streak is the requests that have had an output in every step of late, which
// in a busy engine is nearly all of them. A step gives them all the same gap, parts
// and causes, so it is booked once, here. A request collects its share as it leaves,
// and must leave before anything reads or changes its own books.
type streak struct {
	// bySeat is all that a step touches of a member, and is dense for that reason.
	bySeat  []streakSeat
	members []streakMember
	// worsened lists the members for which the step at hand gives the worst gap.
	worsened []worsening

	// book is the time budget of an imaginary member that never leaves. A real one's
	// share is what that has gained since it joined.
	book budget.Book
	// steps counts the steps booked, and step is the number of the last.
	steps int
	step  int64
	// context sums the members' contexts, and stepTokens their output in the step at hand.
	context, stepTokens int
}

type streakSeat struct {
	// request is nil unless the seat's request is a member.
	request  *Request
	lastStep int64
	// tokens counts what it has put out since it joined.
	tokens   int
	worstGap time.Duration
	// place is its index in the members.
	place int
}

// A streakMember has what the streak's totals were when a request joined.
type streakMember struct {
	request        *Request
	book           budget.Book
	steps, context int
	ticket         cause.Ticket
}

type worsening struct {
	request *Request
	// tokens is what it had put out in the streak before this step.
	tokens int
}

// end returns the end of the streak's last step.
func (k *streak) end() moment { return k.book.Reached() }

func (k *streak) has(r *Request) bool {
	return int(r.seat) < len(k.bySeat) && k.bySeat[r.seat].request == r
}

func (k *streak) tokensOf(r *Request) int {
	if !k.has(r) {
		return 0
	}
	return k.bySeat[r.seat].tokens
}

// join takes a request whose last news is an output at the end of the streak's step.
func (k *streak) join(r *Request) {
	if !r.causes.CanJoinStreak(r.engine.clocks) {
		return
	}
	if missing := int(r.seat) + 1 - len(k.bySeat); missing > 0 {
		k.bySeat = append(k.bySeat, make([]streakSeat, missing)...)
	}
	k.bySeat[r.seat] = streakSeat{request: r, lastStep: k.step, worstGap: r.outputs.Worst(), place: len(k.members)}
	k.members = append(k.members, streakMember{request: r, book: k.book, steps: k.steps, context: r.context()})
	m := &k.members[len(k.members)-1]
	r.causes.JoinStreak(r.engine.clocks, m.context, &m.ticket)
	k.context += m.context
}

func (r *Request) leaveStreak() {
	if k := &r.engine.streak; k.has(r) {
		k.remove(r)
	}
}

func (k *streak) remove(r *Request) {
	seat := &k.bySeat[r.seat]
	m := &k.members[seat.place]
	steps := k.steps - m.steps
	r.outputs.Add(steps, seat.tokens, k.end())
	r.times.Set(timeline.LastToken, k.end())
	r.steps.Stay(steps)
	r.budget.Collect(&k.book, &m.book)
	r.causes.LeaveStreak(r.engine.clocks, &m.ticket)
	k.context -= m.context + seat.tokens

	last := &k.members[len(k.members)-1]
	*m, k.bySeat[last.request.seat].place = *last, seat.place
	last.request, seat.request = nil, nil
	k.members = k.members[:len(k.members)-1]
}

// sift leaves in the streak only those that the step gives an output, and lists the
// step's other members in its batch. It empties the step's rows, for the next step.
func (k *streak) sift(s *step) {
	b, number, gap := &s.batch, s.rec.Number, s.end-k.end()
	if number != k.step+1 || gap < 0 {
		// Steps have ended out of order, so the members' gaps need not be alike.
		for len(k.members) > 0 {
			k.remove(k.members[len(k.members)-1].request)
		}
	}
	b.others, k.worsened = b.others[:0], k.worsened[:0]
	b.scheduled, k.stepTokens = 0, 0
	for i, rows := 0, s.rows.list; i < len(rows); {
		counted, scheduled, tokens := countOutputs(rows[i:], k.bySeat, number, gap)
		b.scheduled, k.stepTokens = b.scheduled+scheduled, k.stepTokens+tokens
		if i += counted; i == len(rows) {
			break
		}
		switch row := &rows[i]; {
		case !row.isMember():
			s.rows.unused = append(s.rows.unused, i)
			i++
		case k.has(row.request) && row.output > 0:
			// This is its worst gap so far. With that noted, the next round counts the row.
			seat := &k.bySeat[row.seat]
			seat.worstGap, k.worsened = gap, append(k.worsened, worsening{row.request, seat.tokens})
		default:
			b.scheduled += row.scheduled
			b.others = append(b.others, member{request: row.request, scheduled: row.scheduled, output: row.output})
			row.empty()
			i++
		}
	}
	s.rows.dropUnused()

	// Any more than are present had no output in this step. Finding them takes a pass
	// over the streak, which stops when all are found.
	present := len(s.rows.list) - len(b.others)
	for i := len(k.members) - 1; len(k.members) > present; i-- {
		if r := k.members[i].request; k.bySeat[r.seat].lastStep != number {
			k.remove(r)
		}
	}
}

// countOutputs counts the outputs of the streak's members, up to the first row that
// needs more than that. Its loop is all that a step does for most of its members.
func countOutputs(rows []row, seats []streakSeat, step int64, gap time.Duration) (counted, scheduled, tokens int) {
	for i := range rows {
		row := &rows[i]
		if int(row.seat) >= len(seats) {
			return i, scheduled, tokens
		}
		seat, output := &seats[row.seat], row.output
		if seat.request != row.request || output == 0 || gap > seat.worstGap {
			return i, scheduled, tokens
		}
		scheduled, tokens = scheduled+row.scheduled, tokens+output
		seat.lastStep, seat.tokens = step, seat.tokens+output
		row.empty()
	}
	return len(rows), scheduled, tokens
}

// extend books the step for all the members. The engine's clocks must include it.
func (k *streak) extend(s *step) {
	gap, present := s.end-k.end(), len(k.members)
	if present > 0 {
		s.rec.Tally.OutputTokens += k.stepTokens
		s.rec.Tally.Gaps = append(s.rec.Tally.Gaps, spans.Gaps{Count: present, Total: gap * time.Duration(present)})
		k.book.Step(s.start, s.end, s.batch.prefills)
	} else {
		k.book.Restart(s.end)
		k.book.SetWork(spans.PartDecode)
		k.book.SetIdle(spans.PartBetweenSteps)
	}
	if len(k.worsened) > 0 {
		k.noteWorstGaps(s, gap)
	}
	k.steps++
	k.step = s.rec.Number
	k.context += k.stepTokens
}

func (k *streak) noteWorstGaps(s *step, gap time.Duration) {
	first := k.worsened[0].request
	key, delay := s.keyStep(first), first.engine.clocks.StreakGap(gap)
	for _, w := range k.worsened {
		r := w.request
		steps := k.steps - k.members[k.bySeat[r.seat].place].steps
		r.outputs.SetWorst(gap, r.outputs.NextTokenAfter(steps, w.tokens), r.times.Time(s.end), &key, &delay)
	}
	clear(k.worsened)
}
