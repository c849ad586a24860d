package replay

import "fmt"

// A batch is the sequences that run, by the scheduler's own lines. It gives the
// members of a step that names only those that did more than decode.
type batch struct {
	running []*sequence
	// step counts the steps, so that a member can say which one last named it.
	step int64
	// adrift is true from when a step's count showed that a line was missed, until
	// the next restate.
	adrift bool
	// rows and rest are the scratch space of a step.
	rows, rest []*sequence
}

// A member is a sequence's place in the batch.
type member struct {
	// place is its index among the running, plus one. It is 0 if it does not run.
	place   int
	namedIn int64
	// follower came after it in the last step, and most likely does in the next.
	follower *sequence
}

func (m *member) running() bool { return m.place > 0 }

func (b *batch) add(s *sequence) {
	if !s.running() && !s.retired {
		b.running = append(b.running, s)
		s.place, s.cause = len(b.running), ""
	}
}

func (b *batch) remove(s *sequence) {
	if s.follower = nil; !s.running() {
		return
	}
	last := len(b.running) - 1
	b.running[s.place-1], b.running[last].place = b.running[last], s.place
	b.running[last], b.running = nil, b.running[:last]
	s.place = 0
}

// unnamed returns the running sequences that the current step has not named, if
// there are as many as the step says.
func (b *batch) unnamed(count int) ([]*sequence, error) {
	if b.rest = b.rest[:0]; count == 0 {
		return nil, nil
	}
	for _, s := range b.running {
		if s.namedIn != b.step {
			b.rest = append(b.rest, s)
		}
	}
	if b.adrift = b.adrift || len(b.rest) != count; b.adrift {
		return nil, fmt.Errorf(`field "decoding" is %d, with %d other sequences running: a line was missed, so their tokens are unknown until a "restate"`, count, len(b.rest))
	}
	return b.rest, nil
}
