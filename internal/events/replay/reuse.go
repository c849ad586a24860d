package replay

import (
	"cmp"
	"fmt"

	"github.com/otelllm/otelllm-go/internal/events"
)

const (
	// maxUses bounds the ended uses of one id that steps under way can tell apart.
	maxUses = 8
	// abortLag is how long a scheduler may go on planning steps for a sequence that
	// was ended outside a step.
	abortLag events.Seconds = 5
	// maxAwaiting bounds the lines that wait for an id to become free.
	maxAwaiting = 8
	// recentLimit is the size at which a generation of ended uses is full at the end of
	// a step. Between steps it may grow far larger, since the next step can still name
	// every request of a mass abort.
	recentLimit = 4096
)

// An idUse is one use of an id that a client may give again. A step's line comes
// when the step ends, so it can hold a use that was over before the latest began.
type idUse struct {
	// Its times are [player.steady].
	arrived, ended events.Seconds
	// finishedInStep is true if the scheduler itself ended it, and so knew at once.
	finishedInStep bool
	// othersEnded is when the last sequence before it ended, which may have been an earlier use.
	othersEnded events.Seconds
	// previous is set by the [generation] that has both.
	previous *sequence
	// next holds the arrival of the next use and what followed it, if those came
	// before the line of the step that ends this use.
	next []events.Event
}

// inStep returns the use of s's id that a step which began at start holds.
func (s *sequence) inStep(start events.Seconds, admits bool) *sequence {
	start = s.player.steady(start)
	tooNew := func(s *sequence) bool { return !admits && !s.running && start < s.arrived }
	if !tooNew(s) && start >= s.othersEnded {
		return s
	}
	for _, old := range s.player.ended.usesBefore(s) {
		unheard := tooNew(s) && !old.finishedInStep && start < old.ended+abortLag
		if start >= old.ended && !unheard {
			break
		}
		s = old
	}
	return s
}

// during returns the use of s's id that a line with the time t is about.
func (s *sequence) during(t events.Seconds) *sequence {
	t = s.player.steady(t)
	if t < s.arrived {
		for _, old := range s.player.ended.usesBefore(s) {
			if t >= old.arrived {
				return old
			}
		}
	}
	return s
}

// steady puts t on a clock that is never set back.
func (p *player) steady(t events.Seconds) events.Seconds {
	if p.shift == 0 {
		return t
	}
	return t + seconds(p.shift)
}

// awaitEnd keeps an arrival under the id of the open sequence s, if a step that
// is under way may have ended s.
func (s *sequence) awaitEnd(e *events.Arrive) {
	if s.running && e.T > s.lastStep() && s.next == nil {
		s.next = []events.Event{e}
	} else {
		s.player.note(stillOpen(s.id))
	}
}

// passOn plays the next use of s's id, if any, now that a step has ended. If the step did
// not end s and no later one can have, that arrival was a mistake.
func (s *sequence) passOn(start events.Seconds) {
	switch next := s.next; {
	case next == nil:
	case start > next[0].Head().T:
		s.next = nil
		s.player.note(stillOpen(s.id))
	case s.retired:
		s.next = nil
		for _, event := range next {
			s.player.play(kindOf(event), event)
		}
	}
}

func stillOpen(id string) error {
	return fmt.Errorf("request %.100q arrived while it was still open", id)
}

// recent holds the requests that ended lately, in two generations.
type recent struct {
	young, old generation
	// latest is when the last of them ended.
	latest events.Seconds
}

// A generation is indexed only as it is searched, which many engines never make it be.
type generation struct {
	all     []*sequence
	byID    map[string]*sequence
	indexed int
}

// get returns the latest use of an id, which leads to the generation's earlier ones.
func (g *generation) get(id string) *sequence {
	if g.byID == nil {
		g.byID = map[string]*sequence{}
	}
	for _, s := range g.all[g.indexed:] {
		s.previous, g.byID[s.id] = g.byID[s.id], s
	}
	g.indexed = len(g.all)
	return g.byID[id]
}

func (c *recent) get(id string) *sequence { return cmp.Or(c.young.get(id), c.old.get(id)) }

// usesBefore returns the latest few uses of s's id that ended before it, the last one first.
func (c *recent) usesBefore(s *sequence) (uses []*sequence) {
	for _, use := range [...]*sequence{c.young.get(s.id), c.old.get(s.id)} {
		for ; use != nil && len(uses) < maxUses; use = use.previous {
			if use != s {
				uses = append(uses, use)
			}
		}
	}
	return uses
}

func (c *recent) put(s *sequence) {
	c.age(16 * recentLimit)
	c.young.all, c.latest = append(c.young.all, s), max(c.latest, s.ended)
}

func (c *recent) age(limit int) {
	if len(c.young.all) >= limit {
		c.young, c.old = generation{}, c.young
	}
}
