package replay

import "fmt"

// A runningSet is the sequences that run, by the scheduler's own lines. It gives
// the members of a short step, which names only those that did more than decode.
type runningSet struct {
	sequences []*sequence
	// outOfSync is true from when a step's count showed that a line was missed, until
	// the next restate.
	outOfSync bool
	// rows holds the sequence of each row of the current step.
	rows []*sequence
}

// A member is a sequence's place in the running set.
type member struct {
	// place is its index in the set, plus one. It is 0 if it does not run.
	place int
	// admittedByStep is true if the SDK counts it in [otelllm.Step.DecodeRest].
	admittedByStep bool
	// follower came after it in the last step, and most likely does in the next.
	follower *sequence
}

func (m *member) running() bool { return m.place > 0 }

func (r *runningSet) add(s *sequence) {
	if !s.running() && !s.retired {
		r.sequences = append(r.sequences, s)
		s.place, s.cause = len(r.sequences), ""
	}
}

func (r *runningSet) remove(s *sequence) {
	if s.running() {
		last := len(r.sequences) - 1
		r.move(s, last)
		r.sequences[last], r.sequences = nil, r.sequences[:last]
	}
	s.member = member{}
}

// move swaps s with the sequence at an index.
func (r *runningSet) move(s *sequence, to int) {
	if other := r.sequences[to]; other != s {
		r.sequences[s.place-1], r.sequences[to] = other, s
		s.place, other.place = other.place, s.place
	}
}

// rest returns the sequences that have no row in the current step and are not
// idle, if there are as many as it says. Its cost does not grow with their number.
func (r *runningSet) rest(count int, idle []*sequence) ([]*sequence, error) {
	if count == 0 {
		return nil, nil
	}
	named := 0
	moveToFront := func(s *sequence) {
		if s.place > named {
			r.move(s, named)
			named++
		}
	}
	for _, list := range [...][]*sequence{r.rows, idle} {
		for _, s := range list {
			moveToFront(s)
		}
	}
	// A row may have had a wrong id, which the writer does not count as running.
	for i := named; len(r.sequences)-named > count && i < len(r.sequences); i++ {
		if r.sequences[i].neverArrived() {
			moveToFront(r.sequences[i])
		}
	}
	rest := r.sequences[named:]
	r.outOfSync = r.outOfSync || len(rest) != count
	if r.outOfSync {
		return nil, fmt.Errorf(`field "decoding" is %d, with %d other sequences running: a line was missed, so their tokens are unknown until a "restate"`, count, len(rest))
	}
	return rest, nil
}
