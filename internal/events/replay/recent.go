package replay

import "cmp"

// recentLimit is the size at which a generation is full at the end of a step.
// Between steps it may grow far larger, since the next step can still name every
// request of a mass abort.
const recentLimit = 4096

// recent holds the requests that ended lately, in two generations.
type recent struct {
	young, old map[string]*sequence
}

func (c *recent) get(id string) *sequence { return cmp.Or(c.young[id], c.old[id]) }

func (c *recent) put(s *sequence) {
	c.age(16 * recentLimit)
	if c.young == nil {
		c.young = make(map[string]*sequence, recentLimit)
	}
	c.young[s.id] = s
}

func (c *recent) age(limit int) {
	if len(c.young) >= limit {
		c.young, c.old = nil, c.young
	}
}
