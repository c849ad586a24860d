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

// adopt adds a sequence to the parent with the given id, and starts that if need be.
func (p *Player) adopt(ctx context.Context, id string, info otelllm.RequestInfo, t events.Seconds) *parent {
	up := p.parents[id]
	if up == nil {
		info.ID = id
		if p.join != nil && p.join.parents[id] != nil {
			info.Parent = p.join.parents[id].Parent // another data-parallel rank's
		}
		up = &parent{id: id, missing: info.N}
		_, up.Parent = p.engine.StartParent(ctx, info, p.at(t))
		p.parents[id] = up
		if p.join != nil {
			p.join.parents[id] = up
		}
	}
	up.open++
	up.missing--
	return up
}

func (p *Player) leave(up *parent) {
	if up == nil {
		return
	}
	up.open--
	if up.open > 0 || p.parents[up.id] != up {
		return
	}
	if up.missing <= 0 {
		p.forgetParent(up) // it has ended by itself
		return
	}
	up.emptied = p.Now()
	p.lonely = append(p.lonely, up)
}

// seal stops a parent from waiting for more sequences.
func (p *Player) seal(up *parent, t time.Time) {
	up.End(otelllm.At(t))
	p.forgetParent(up)
}

func (p *Player) forgetParent(up *parent) {
	delete(p.parents, up.id)
	if p.join != nil && p.join.parents[up.id] == up {
		delete(p.join.parents, up.id)
	}
}

func (p *Player) endLonelyParents() {
	for len(p.lonely) > 0 && p.Now().Sub(p.lonely[0].emptied) > siblingWait {
		if up := p.lonely[0]; up.open == 0 && p.parents[up.id] == up {
			p.seal(up, up.emptied)
		}
		p.lonely[0], p.lonely = nil, p.lonely[1:]
	}
}
