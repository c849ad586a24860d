package otelllm

import (
	"slices"
	"sync/atomic"

	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/spans"
)

// A step buffers what a [Step] is told, so that the engine's lock is taken once, at
// its end, and not for each member. Its memory is used again by later steps.
type step struct {
	engine     *Engine
	generation atomic.Uint64
	start, end moment
	rec        spans.Step
	span       export.StepSpan

	// These are what the Step was told, besides the fields of the record.
	schedules, outputs calls
	passedOver         []*Request
	notes              []note
	limit              spans.Cause
	decodesRest        bool
	// ownLookups is true if the step reported its prefix cache lookups itself.
	ownLookups bool

	// hadWork is true if any request waited or ran when the step started.
	hadWork bool
	// departed lists the requests that were running then, and have since been aborted, or
	// evicted or finished by a later step. It needs the engine's lock.
	departed []*Request

	// These are worked out at the step's end.
	members    members
	work       cause.Step
	phaseTimes spans.StepTimes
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

// reset empties the step, and keeps the slices' memory. That must not hold on to requests.
func (s *step) reset() {
	if len(s.notes)+len(s.passedOver)+len(s.departed)+len(s.members.others) > 0 {
		s.notes, s.passedOver, s.departed = emptied(s.notes), emptied(s.passedOver), emptied(s.departed)
		s.members, s.work.Others = members{others: emptied(s.members.others)}, emptied(s.work.Others)
	}
	s.limit, s.decodesRest, s.ownLookups = "", false, false
	rec := &s.rec
	phases, operators, accepted, gaps := rec.Phases, rec.Operators, rec.Speculation.AcceptedAt, rec.Tally.Gaps
	*rec = spans.Step{}
	rec.Phases, rec.Operators, rec.Speculation.AcceptedAt, rec.Tally.Gaps = phases[:0], operators[:0], accepted[:0], gaps[:0]
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

const (
	// maxOpenSteps is far above any pipeline's depth. It is reached by steps that
	// nobody ends, and each of those holds up the End of requests.
	maxOpenSteps  = 64
	maxSpareSteps = 8
	// maxCalls bounds each of a step's logs, or they would grow with every token of an
	// engine that goes on using one step.
	maxCalls = 1 << 20
)

// openSteps is an engine's steps that have started and not ended, oldest first.
type openSteps struct {
	list, spares []*step
	// started counts the steps, and so is the number of the last one.
	started int64
	// lastEnded is the highest number of a step that has ended.
	lastEnded int64
	// awaitedBy holds the requests whose end waits for some of these steps.
	awaitedBy []*Request
}

func (o *openSteps) oldest() *step {
	if len(o.list) == 0 {
		return nil
	}
	return o.list[0]
}

// underWay returns the oldest open step that no later one has overtaken, or nil.
func (o *openSteps) underWay() *step {
	for _, s := range o.list {
		if s.rec.Number > o.lastEnded {
			return s
		}
	}
	return nil
}

func (o *openSteps) start(e *Engine) (s *step) {
	if last := len(o.spares) - 1; last >= 0 {
		s, o.spares[last], o.spares = o.spares[last], nil, o.spares[:last]
	} else {
		s = &step{engine: e}
	}
	o.started++
	s.rec.Number = o.started
	o.list = append(o.list, s)
	return s
}

func (o *openSteps) remove(s *step) {
	if last := len(o.list) - 1; last >= 0 && o.list[last] == s {
		o.list = o.list[:last]
		return
	}
	o.list = slices.DeleteFunc(o.list, func(open *step) bool { return open == s })
}

// noteDeparture tells the open steps before a given one that a request which was
// running at their start no longer is.
func (o *openSteps) noteDeparture(r *Request, before int64) {
	for _, s := range o.list {
		if s.rec.Number < before && r.admittedBefore(s.rec.Number) {
			s.departed = append(s.departed, r)
		}
	}
}

// recycle keeps an ended step for a later one to use.
func (o *openSteps) recycle(s *step) {
	if len(o.spares) < maxSpareSteps {
		s.reset()
		o.spares = append(o.spares, s)
	}
}

// forgetOldestStep stops waiting for a step. It still counts if it ever ends.
func (e *Engine) forgetOldestStep() {
	e.steps.remove(e.steps.oldest())
	e.misuse(misuseStepForgotten)
	e.settle()
}

// A call gives some tokens of a request.
type call struct {
	request *Request
	tokens  int
}

// calls logs a step's calls of one kind. The next step mostly makes them for the same
// requests in the same order, so the list is kept for it. Such a call then needs no checks
// of its request, and no write barrier.
type calls struct {
	list []call
	// made is how many of the list are this step's.
	made int
}

// repeat logs a call if it is for the request that the last step had in this place.
func (l *calls) repeat(r *Request, tokens int) bool {
	if tokens <= 0 || l.made >= len(l.list) || l.list[l.made].request != r {
		return false
	}
	l.list[l.made].tokens = tokens
	l.made++
	return true
}

// add reports whether there was room for the call.
func (l *calls) add(r *Request, tokens int) bool {
	if l.made == maxCalls {
		return false
	}
	if l.made == len(l.list) {
		l.list = append(l.list, call{})
	}
	l.list[l.made] = call{r, tokens}
	l.made++
	return true
}

// close leaves only this step's calls in the list, and returns it.
func (l *calls) close() []call {
	clear(l.list[l.made:])
	l.list, l.made = l.list[:l.made], 0
	return l.list
}
