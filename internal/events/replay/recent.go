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
