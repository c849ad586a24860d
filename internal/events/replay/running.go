package replay

import (
	"fmt"

	"github.com/otelllm/otelllm-go/internal/events"
)

// A runningSet is the sequences that run, by the scheduler's own lines. A short step
// names only those that did more than decode, and costs nothing for each of the rest:
// their tokens follow from the number of short steps.
type runningSet struct {
	size       int
	shortSteps int
	// lastShort is the end of the latest short step.
	lastShort events.Seconds
	// watched holds every member that is not [sequence.plain], and some that are.
	watched []*sequence
	// outOfSync is true from when a step's count showed that a line was missed, until
	// the next restate.
	outOfSync bool
	// step numbers the steps, and rows holds the sequence of each row of the current one.
	step int
	rows []*sequence
}

// A member is a sequence's part in the running set.
type member struct {
	// set is nil if it does not run.
	set *runningSet
	// place is its index among the watched, plus one, or else 0.
	place int
	// namedIn is the number of the last short step that it was not among the rest of.
	namedIn int
	// admittedByStep is true if the SDK counts it in [otelllm.Step.DecodeRest].
	admittedByStep bool
	// follower came after it in the last step, and most likely does in the next.
	follower *sequence
}

func (m *member) running() bool { return m.set != nil }

// generated returns the tokens that the scheduler has said it put out.
func (s *sequence) generated() int {
	if s.running() {
		return s.tokens + s.set.shortSteps
	}
	return s.tokens
}

// lastStep returns the time of its arrival or of its last step.
func (s *sequence) lastStep() events.Seconds {
	if s.running() && s.place == 0 {
		return max(s.seen, s.set.lastShort)
	}
	return s.seen
}

// plain reports whether a short step is one more token to s, and nothing else.
func (s *sequence) plain() bool {
	return s.admittedByStep && s.Request != nil && s.generated() > 0 && s.frontend.end() == nil
}

func (r *runningSet) add(s *sequence) {
	if !s.running() && !s.retired {
		r.size++
		s.set, s.tokens, s.cause = r, s.tokens-r.shortSteps, ""
		s.watch()
	}
}

func (r *runningSet) remove(s *sequence) {
	if s.running() {
		r.size--
		s.tokens, s.seen = s.generated(), s.lastStep()
		r.unwatch(s)
	}
	s.member = member{}
}

// watch must be called when s may have ceased to be plain.
func (s *sequence) watch() {
	if s.running() && s.place == 0 {
		s.seen, s.set.watched = s.lastStep(), append(s.set.watched, s)
		s.place = len(s.set.watched)
	}
}

func (r *runningSet) unwatch(s *sequence) {
	if s.place > 0 {
		last := len(r.watched) - 1
		r.watched[s.place-1], r.watched[last].place = r.watched[last], s.place
		r.watched[last], r.watched, s.place = nil, r.watched[:last], 0
	}
}

// decodeRest gives a token to each member that has no row in the step and is not idle, if
// there are as many as the step says. It returns those that are not plain, without theirs.
func (r *runningSet) decodeRest(e *events.Step, idle []*sequence) (special []*sequence, err error) {
	r.step++
	left := make([]*sequence, 0, 16)
	leaveOut := func(s *sequence) {
		if s.running() && s.namedIn != r.step {
			s.namedIn, left = r.step, append(left, s)
		}
	}
	for _, list := range [...][]*sequence{r.rows, idle} {
		for _, s := range list {
			leaveOut(s)
		}
	}
	for i := len(r.watched) - 1; i >= 0; i-- {
		switch s := r.watched[i]; {
		case s.namedIn == r.step:
		case s.plain():
			r.unwatch(s)
		case s.neverArrived() && r.size-len(left) > e.Decoding:
			leaveOut(s) // a row may have had a wrong id, which the writer does not count as running
		default:
			special = append(special, s)
		}
	}
	r.outOfSync = r.outOfSync || r.size-len(left) != e.Decoding
	if r.outOfSync {
		return nil, fmt.Errorf(`field "decoding" is %d, with %d other sequences running: a line was missed, so their tokens are unknown until a "restate"`, e.Decoding, r.size-len(left))
	}
	r.shortSteps, r.lastShort = r.shortSteps+1, e.End
	for _, s := range append(left, special...) {
		s.tokens--
	}
	return special, nil
}
