package replay

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/propagation"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

const (
	// maxOpenRequests bounds an engine's open requests. The SDK would drop those
	// past its limit, and a replay must lose nothing, so it stops there.
	maxOpenRequests = 1_000_000
	minPurgeAt      = 4096
)

var errTooManyOpen = fmt.Errorf("more than %d requests are open at once", maxOpenRequests)

// A sequence is a request that events refer to by id.
type sequence struct {
	*otelllm.Request
	running bool
	family  *family
}

// idledOut reports whether the engine has abandoned an open sequence, which no
// event tells of.
func (s *sequence) idledOut() bool { return s.Stats().Outcome != "" }

func (p *Player) arrive(e *events.Arrive) error {
	if s, open := p.open[e.ID]; open && !s.idledOut() {
		return fmt.Errorf("request %.100q arrives while it is still open", e.ID)
	}
	if len(p.open) >= maxOpenRequests {
		return errTooManyOpen
	}
	p.advance(e.Time())
	p.retire(e.ID)
	p.purgeIdle()
	p.start(&e.Sequence, 0, e.T)
	return nil
}

func (p *Player) start(e *events.Sequence, priorTokens int, t events.Seconds) *sequence {
	ctx := context.Background()
	if e.Traceparent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": e.Traceparent, "tracestate": e.Tracestate})
	}
	info := otelllm.RequestInfo{ID: e.ID, MaxTokens: e.MaxTokens, Adapter: e.LoRA, N: e.N}
	if e.PromptTokens != nil {
		info.PromptTokens = *e.PromptTokens
	}
	s := new(sequence)
	if e.Parent != "" {
		s.family = p.join(ctx, e.Parent, info, t)
		info.Parent = s.family.parent
	}
	info.PriorTokens = priorTokens
	_, s.Request = p.engine.StartRequest(ctx, info, p.at(t))
	p.open[e.ID] = s
	return s
}

// find returns an open request, or one that ended lately: the scheduler hears of
// an abort late, and may have planned one more step for a request that finished.
func (p *Player) find(id string) (*sequence, error) {
	if s, ok := p.open[id]; ok {
		return s, nil
	}
	if s, ok := p.ended.get(id); ok {
		return s, nil
	}
	return nil, fmt.Errorf("request %.100q has not arrived", id)
}

func (p *Player) retire(id string) {
	if s, ok := p.open[id]; ok {
		delete(p.open, id)
		p.ended.put(id, s)
		p.leave(s.family)
	}
}

// purgeIdle lets go of the requests that have idled out. Waiting for open to
// double keeps the cost constant for each.
func (p *Player) purgeIdle() {
	if len(p.open) < max(p.purgeAt, minPurgeAt) {
		return
	}
	for id, s := range p.open {
		if s.idledOut() {
			p.retire(id)
		}
	}
	p.purgeAt = 2 * len(p.open)
}
