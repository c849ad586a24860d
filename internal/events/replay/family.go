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

// A family is a request for n > 1 sequences.
type family struct {
	id     string
	parent *otelllm.Parent
	// missing is below zero if n was too low, as it is when the engine must guess.
	open, missing int
	// emptied is when the last open sequence ended.
	emptied time.Time
}

func (p *Player) join(ctx context.Context, id string, info otelllm.RequestInfo, t events.Seconds) *family {
	f := p.families[id]
	if f == nil {
		info.ID = id
		f = &family{id: id, missing: info.N}
		_, f.parent = p.engine.StartParent(ctx, info, p.at(t))
		p.families[id] = f
	}
	f.open++
	f.missing--
	return f
}

func (p *Player) leave(f *family) {
	if f == nil {
		return
	}
	if f.open--; f.open > 0 {
		return
	}
	if f.missing <= 0 {
		delete(p.families, f.id) // the parent has ended by itself
		return
	}
	f.emptied = p.Now()
	p.lonely = append(p.lonely, f)
}

func (p *Player) endLonelyFamilies() {
	for len(p.lonely) > 0 && p.Now().Sub(p.lonely[0].emptied) > siblingWait {
		if f := p.lonely[0]; f.open == 0 && p.families[f.id] == f {
			f.parent.End(otelllm.At(f.emptied))
			delete(p.families, f.id)
		}
		p.lonely[0], p.lonely = nil, p.lonely[1:]
	}
}
