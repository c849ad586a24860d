package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxOpenRequests bounds an engine's open requests. The SDK would drop those
	// past its limit, and a replay must say so.
	maxOpenRequests = 1_000_000
	minPurgeAt      = 4096
	// idleLimit is the SDK's: how long a request may go without news.
	idleLimit = time.Hour
)

var errTooManyOpen = fmt.Errorf("more than %d requests are open at once", maxOpenRequests)

// A sequence is a request that events refer to by id.
type sequence struct {
	// Request is nil for a sequence that is followed only to keep the count of those
	// that run: its arrival was lost, or the frontend has ended it already.
	*otelllm.Request
	member
	// These are behind generated and lastStep, which allow for short steps.
	tokens int
	seen   events.Seconds
	// frontend is what the frontend says of it, and is nil outside a group.
	frontend *frontendLog

	id string
	// info is nil unless it is open and has arrived.
	info      *events.Sequence
	parent    *parent
	cause     spans.Cause
	wasQueued bool
	// over is true once the SDK has been told its ending, which the frontend may do
	// first. retired is true once the scheduler has ended it.
	over, retired bool
	idUse
}

func (s *sequence) neverArrived() bool { return s.Request == nil && !s.over }

// idledOut reports whether the engine has abandoned an open sequence, which no
// event tells of.
func (p *Player) idledOut(s *sequence) bool {
	if s.Request == nil || s.over {
		return (p.reading() - s.seen).Duration() > idleLimit
	}
	return s.Stats().Outcome != ""
}

func (p *Player) arrive(e *events.Arrive) error {
	p.midway = false
	if s, open := p.open[e.ID]; open {
		if s.Request != nil && !p.idledOut(s) {
			return s.awaitEnd(e)
		}
		p.retire(s, e.T)
	}
	if p.isFull() {
		return errTooManyOpen
	}
	p.start(&e.Sequence, 0, e.T)
	return nil
}

// start opens a sequence that the scheduler has named, and has generated tokens for.
func (p *Player) start(info *events.Sequence, generated int, t events.Seconds) *sequence {
	s, f := p.follow(info.ID), p.join.claim(info.ID)
	if f != nil && f.over {
		s.over = true
		return s
	}
	s.tokens = generated
	p.begin(s, info, f.complete(info, t), f)
	return s
}

// follow makes id name a new sequence, of which the SDK knows nothing yet.
func (p *Player) follow(id string) *sequence {
	s := &sequence{id: id, seen: p.reading()}
	if earlier, ok := p.ended.get(id); ok {
		s.succeed(earlier)
	}
	p.open[id] = s
	return s
}

// begin tells the SDK of a sequence.
func (p *Player) begin(s *sequence, e *events.Sequence, t events.Seconds, f *frontendLog) {
	ctx := context.Background()
	if e.Traceparent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": e.Traceparent, "tracestate": e.Tracestate})
	}
	info := requestInfo(e)
	if e.Parent != "" {
		s.parent = p.adopt(ctx, e.Parent, info, t)
		info.Parent = s.parent.Parent
	}
	info.PriorTokens, info.Fingerprint = e.PriorTokens+s.generated(), e.Fingerprint.Pieces()
	e.Fingerprint = "" // too large to keep, or to restate
	_, s.Request = p.engine.StartRequest(ctx, info, p.at(t))
	for _, alias := range e.Aliases {
		s.Alias(alias)
	}
	if e.ResponseID != "" {
		s.Update(otelllm.Facts{ResponseID: e.ResponseID})
	}
	s.info, s.arrived, s.seen, s.frontend = e, t, t, f
	if f != nil {
		f.player, f.sequence = p, s
		f.playNotes()
	}
}

func requestInfo(e *events.Sequence) otelllm.RequestInfo {
	info := otelllm.RequestInfo{
		ID: e.ID, MaxTokens: e.MaxTokens, Adapter: e.LoRA, N: e.N, Operation: e.Operation,
		Tenant: string(e.Tenant), BodyBytes: e.BodyBytes, Session: string(e.Session),
	}
	if e.PromptTokens != nil {
		info.PromptTokens = *e.PromptTokens
	}
	return info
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

// retire notes that the scheduler ended a sequence at t.
func (p *Player) retire(s *sequence, t events.Seconds) {
	if s.retired {
		return
	}
	s.retired, s.ended = true, t
	delete(p.open, s.id)
	p.ended.put(s.id, s)
	p.running.remove(s)
	p.leave(s.parent)
	p.join.release(s.frontend)
	s.frontend, s.parent, s.info = nil, nil, nil
}

// abandon ends the given open sequences, in an order that a replay repeats.
func (p *Player) abandon(sequences map[string]*sequence, t events.Seconds) {
	for _, id := range slices.Sorted(maps.Keys(sequences)) {
		p.conclude(sequences[id], ending(t))
	}
}

// isFull reports whether no more requests may be open. First it lets go of those
// that have idled out, each time that their number has doubled.
func (p *Player) isFull() bool {
	if len(p.open) >= max(p.purgeAt, minPurgeAt) {
		for _, s := range p.open {
			if p.idledOut(s) {
				p.retire(s, s.seen)
			}
		}
		p.purgeAt = 2 * len(p.open)
	}
	return len(p.open) >= maxOpenRequests
}

// ending returns an ending at t that gives no outcome.
func ending(t events.Seconds) *events.End {
	return &events.End{About: events.About{Instant: instant(events.TypeEnd, t)}}
}

func instant(lineType string, t events.Seconds) events.Instant {
	return events.Instant{Header: events.Header{Type: lineType}, T: t}
}
