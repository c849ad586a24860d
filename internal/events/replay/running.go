package replay

import (
	"fmt"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
)

// A runningSet is the sequences that run, by the scheduler's own lines. A short step
// names only those that did more than decode, and costs nothing for each of the rest:
// their tokens follow from the number of short steps.
type runningSet struct {
	size, shortSteps int
	// lastShort is the end of the latest short step.
	lastShort events.Seconds
	// watched holds every sequence that [sequence.isSpecial], and some that were.
	watched []*sequence
	// outOfSync is true from when a step's count showed that a line was missed, until
	// the next restate.
	outOfSync bool
	// rows holds the sequence of each row of the current step.
	rows []*sequence
}

// A member is a sequence's part in the running set.
type member struct {
	running, isWatched bool
	// admittedByStep is true if the SDK counts it in [otelllm.Step.DecodeRest].
	admittedByStep bool
	// leftOut is true while it is not among the rest of a short step.
	leftOut bool
}

// generated returns the tokens that the scheduler has said it put out.
func (s *sequence) generated() int {
	if s.running {
		return s.tokens + s.player.running.shortSteps
	}
	return s.tokens
}

// lastStep returns the time of its arrival or of its last step.
func (s *sequence) lastStep() events.Seconds {
	if s.running {
		return max(s.seen, s.player.running.lastShort)
	}
	return s.seen
}

func (s *sequence) run() {
	if r := &s.player.running; !s.running && !s.retired {
		r.size++
		s.running, s.tokens, s.cause = true, s.tokens-r.shortSteps, ""
	}
}

func (s *sequence) stop() {
	if s.running {
		s.player.running.size--
		s.tokens, s.seen, s.member = s.generated(), s.lastStep(), member{isWatched: s.isWatched}
	}
}

// isSpecial reports whether a short step is more to s than one more token.
func (s *sequence) isSpecial() bool {
	return s.running && (!s.admittedByStep || s.Request == nil || s.generated() == 0 || s.frontend.ending != nil)
}

// watch must be called when s may have become special.
func (s *sequence) watch() {
	if !s.isWatched && s.isSpecial() {
		r := &s.player.running
		if len(r.watched) > 2*r.size {
			r.prune()
		}
		s.isWatched, r.watched = true, append(r.watched, s)
	}
}

func (r *runningSet) prune() {
	r.watched = slices.DeleteFunc(r.watched, func(s *sequence) bool {
		s.isWatched = s.isSpecial()
		return !s.isWatched
	})
}

// decodeRest gives a token to each member that has no row in the step and is not idle, if
// there are as many as the step says. It returns the special ones, without theirs.
func (r *runningSet) decodeRest(e *events.Step, idle []*sequence) (special []*sequence, err error) {
	left := make([]*sequence, 0, 16)
	leaveOut := func(sequences ...*sequence) {
		for _, s := range sequences {
			if s.running && !s.leftOut {
				s.leftOut, left = true, append(left, s)
			}
		}
	}
	leaveOut(r.rows...)
	leaveOut(idle...)
	r.prune()
	for _, s := range slices.Backward(r.watched) {
		if s.neverArrived() && r.size-len(left) > e.Decoding {
			leaveOut(s) // a row may have had a wrong id, which the writer does not count as running
		} else if !s.leftOut {
			special = append(special, s)
		}
	}
	for _, s := range left {
		s.leftOut = false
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
