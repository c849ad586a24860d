package replay

import (
	"context"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

// siblingWait is how long a parent whose sequences have all ended waits for the
// rest of its n. Those may have gone to another data-parallel rank, or been lost.
const siblingWait = 10 * time.Second

// A parent is a request for n > 1 sequences.
type parent struct {
	*otelllm.Parent
	id string
	// missing is below zero if n was too low, as it is when the engine must guess.
	open, missing int
	// emptied is when the last open sequence ended.
	emptied time.Time
}

// adopt adds a sequence to its parent, and starts that if need be, as one with another data-parallel rank's.
func (p *player) adopt(ctx context.Context, e *events.Arrive) *parent {
	up := p.parents[e.Parent]
	if up == nil {
		info := requestInfo(e)
		info.ID = e.Parent
		if p.group != nil {
			if rank := p.group.find(func(s *Stream) bool { return s.parents[e.Parent] != nil }); rank != nil {
				info.Parent = rank.parents[e.Parent].Parent
			}
		}
		up = &parent{id: e.Parent, missing: e.N}
		_, up.Parent = p.engine.StartParent(ctx, info, p.at(e.T))
		p.parents[up.id] = up
	}
	up.open++
	up.missing--
	return up
}

func (p *player) leave(up *parent) {
	if up == nil {
		return
	}
	up.open--
	if up.open > 0 || p.parents[up.id] != up {
		return
	}
	if up.missing <= 0 {
		delete(p.parents, up.id) // it has ended by itself
		return
	}
	up.emptied = p.now()
	p.lonely = append(p.lonely, up)
}

// seal stops a parent from waiting for more sequences.
func (p *player) seal(up *parent, t time.Time) {
	up.End(otelllm.At(t))
	delete(p.parents, up.id)
}

func (p *player) endLonelyParents() {
	for len(p.lonely) > 0 && p.now().Sub(p.lonely[0].emptied) > siblingWait {
		if up := p.lonely[0]; up.open == 0 && p.parents[up.id] == up {
			p.seal(up, up.emptied)
		}
		p.lonely[0], p.lonely = nil, p.lonely[1:]
	}
}
