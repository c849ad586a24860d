package replay

import (
	"fmt"
	"slices"
)

// A runningSet is the sequences that run, by the scheduler's own lines. It gives
// the members of a short step, which names only those that did more than decode.
type runningSet struct {
	sequences []*sequence
	// step counts the steps, so that a member can say which one last named it.
	step int64
	// outOfSync is true from when a step's count showed that a line was missed, until
	// the next restate.
	outOfSync bool
	// rows and rest are the scratch space of a step.
	rows, rest []*sequence
}

// A member is a sequence's place in the running set.
type member struct {
	// place is its index in the set, plus one. It is 0 if it does not run.
	place   int
	namedIn int64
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
		r.sequences[s.place-1], r.sequences[last].place = r.sequences[last], s.place
		r.sequences[last], r.sequences = nil, r.sequences[:last]
	}
	s.member = member{}
}

// unnamed returns the running sequences that the current step has not named, if
// there are as many as the step says.
func (r *runningSet) unnamed(count int) ([]*sequence, error) {
	if count == 0 {
		return nil, nil
	}
	rest := r.rest[:0]
	for _, s := range r.sequences {
		if s.namedIn != r.step {
			rest = append(rest, s)
		}
	}
	r.rest = rest
	if len(rest) > count {
		// A row may have had a wrong id, which the writer does not count as running.
		rest = slices.DeleteFunc(rest, (*sequence).neverArrived)
	}
	r.outOfSync = r.outOfSync || len(rest) != count
	if r.outOfSync {
		return nil, fmt.Errorf(`field "decoding" is %d, with %d other sequences running: a line was missed, so their tokens are unknown until a "restate"`, count, len(rest))
	}
	return rest, nil
}
