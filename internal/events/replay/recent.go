package replay

import (
	"cmp"

	"github.com/otelllm/otelllm-go/internal/events"
)

// recentLimit is the size at which a generation is full at the end of a step.
// Between steps it may grow far larger, since the next step can still name every
// request of a mass abort.
const recentLimit = 4096

// recent holds the requests that ended lately, in two generations.
type recent struct {
	young, old generation
	// latest is when the last of them ended.
	latest events.Seconds
}

// A generation is indexed only as it is searched, which many engines never make it be.
type generation struct {
	byID      map[string]*sequence
	unindexed []*sequence
}

func (g *generation) get(id string) *sequence {
	if g.byID == nil {
		g.byID = map[string]*sequence{}
	}
	for _, s := range g.unindexed {
		g.byID[s.id] = s
	}
	g.unindexed = g.unindexed[:0]
	return g.byID[id]
}

func (c *recent) get(id string) *sequence { return cmp.Or(c.young.get(id), c.old.get(id)) }

func (c *recent) put(s *sequence) {
	c.age(16 * recentLimit)
	c.young.unindexed, c.latest = append(c.young.unindexed, s), max(c.latest, s.ended)
}

func (c *recent) age(limit int) {
	if len(c.young.byID)+len(c.young.unindexed) >= limit {
		c.young, c.old = generation{}, c.young
	}
}
