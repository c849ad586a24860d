package otelllm

import (
	"slices"
	"sync/atomic"

	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/spans"
)

// A step buffers what a [Step] is told, so that the engine's lock is taken once, at
// its end, and not for each member. Its memory is used again by later steps.
type step struct {
	generation atomic.Uint64
	start, end moment
	rows       rows
	notes      []note
	// ownLookups is true if the step reported its prefix cache lookups itself.
	ownLookups bool
	rec        spans.Step
	span       export.StepSpan
	batch      batch
}

// A note is one of the rarer things that happen to a request in a step.
type note struct {
	request *Request
	kind    noteKind
	n       int
	at      moment
	outcome Outcome
}

type noteKind uint8

const (
	noteAdmitted noteKind = iota
	noteEvicted
	noteCached
	noteTransferred
	noteFinished
)

// reset empties the step, and keeps the slices' memory.
func (s *step) reset() {
	s.rows.list, s.notes, s.ownLookups = s.rows.list[:0], s.notes[:0], false
	rec := &s.rec
	phases, operators, accepted, gaps := rec.Phases, rec.Operators, rec.Speculation.AcceptedAt, rec.Tally.Gaps
	*rec = spans.Step{}
	rec.Phases, rec.Operators, rec.Speculation.AcceptedAt, rec.Tally.Gaps = phases[:0], operators[:0], accepted[:0], gaps[:0]
}

// A row is one member's part in a step.
type row struct {
	request           *Request
	scheduled, output int
	seat              int32
	// linked is true once the step's span has considered a link to the member.
	linked bool
}

// rows has one row for each member, and finds it in constant time.
type rows struct {
	list []row
	// bySeat gives the place in the list of each seat's row. It is never cleared: an
	// entry counts only if the row that it points to points back.
	bySeat []int32
}

// find returns a member's row, or nil if it has none or must be searched for.
func (t *rows) find(r *Request) *row {
	if int(r.seat) < len(t.bySeat) {
		if i := int(t.bySeat[r.seat]); i < len(t.list) && t.list[i].request == r {
			return &t.list[i]
		}
	}
	return nil
}

// canAppend reports whether there is room for a row of r's seat, and none yet.
func (t *rows) canAppend(r *Request) bool {
	return int(r.seat) < len(t.bySeat) && len(t.list) < cap(t.list) && !t.taken(r.seat)
}

func (t *rows) taken(seat int32) bool {
	i := int(t.bySeat[seat])
	return i < len(t.list) && t.list[i].seat == seat
}

func (t *rows) append(r *Request, scheduled int) {
	n := len(t.list)
	t.bySeat[r.seat], t.list = int32(n), t.list[:n+1]
	row := &t.list[n]
	row.scheduled, row.output, row.seat, row.linked = scheduled, 0, r.seat, false
	// The last step left the same pointer here, as a rule. Writing it again would
	// cost a write barrier while the garbage collector runs.
	if row.request != r {
		row.request = r
	}
}

// of returns a member's row, which it adds if there is none.
func (t *rows) of(r *Request) *row {
	if row := t.search(r); row != nil {
		return row
	}
	if missing := int(r.seat) + 1 - len(t.bySeat); missing > 0 {
		t.bySeat = append(t.bySeat, make([]int32, missing)...)
	}
	t.list = slices.Grow(t.list, 1)
	t.append(r, 0)
	return &t.list[len(t.list)-1]
}

// search is find for every case. A step can hold both a request that has ended and
// the one that took its seat, and then only one of them is in bySeat.
func (t *rows) search(r *Request) *row {
	if row := t.find(r); row != nil || int(r.seat) >= len(t.bySeat) || !t.taken(r.seat) {
		return row
	}
	if i := slices.IndexFunc(t.list, func(row row) bool { return row.request == r }); i >= 0 {
		return &t.list[i]
	}
	return nil
}

const (
	// maxOpenSteps is far above any pipeline's depth. It is reached by steps that
	// nobody ends, and each of those holds up the End of requests.
	maxOpenSteps  = 64
	maxSpareSteps = 8
)

// openSteps is an engine's steps that have started and not ended, oldest first.
type openSteps struct {
	list, spares []*step
	// started counts the steps, and so is the number of the last one.
	started int64
	// awaitedBy holds the requests whose end waits for some of these steps.
	awaitedBy []*Request
}

func (o *openSteps) full() bool { return len(o.list) == maxOpenSteps }

func (o *openSteps) oldest() *step {
	if len(o.list) == 0 {
		return nil
	}
	return o.list[0]
}

func (o *openSteps) start() (s *step) {
	if last := len(o.spares) - 1; last >= 0 {
		s, o.spares[last], o.spares = o.spares[last], nil, o.spares[:last]
	} else {
		s = new(step)
	}
	o.started++
	s.rec.Number = o.started
	o.list = append(o.list, s)
	return s
}

func (o *openSteps) remove(s *step) {
	if i := slices.Index(o.list, s); i >= 0 {
		o.list = slices.Delete(o.list, i, i+1)
	}
}

func (o *openSteps) forgetAll() { o.list = nil }

// recycle keeps an ended step, if there is one, for a later one to use.
func (o *openSteps) recycle(s *step) {
	if s != nil && len(o.spares) < maxSpareSteps {
		s.reset()
		o.spares = append(o.spares, s)
	}
}

// dropSpares lets go of the ended requests that the spare steps' memory still points to.
func (o *openSteps) dropSpares() { o.spares = nil }

// forgetOldestStep stops waiting for a step. It still counts if it ever ends.
func (e *Engine) forgetOldestStep() {
	e.steps.remove(e.steps.oldest())
	e.misuse(misuseStepForgotten)
	e.settle()
}
