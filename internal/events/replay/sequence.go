package replay

import (
	"context"
	"fmt"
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
	// refusalsPerPurge keeps a full engine from searching all its requests at each arrival.
	refusalsPerPurge = maxOpenRequests / 64
	// idleLimit is the SDK's: how long a request may go without news.
	idleLimit = time.Hour
)

var errTooManyOpen = fmt.Errorf("more than %d requests are open at once", maxOpenRequests)

func notArrived(id string) error { return fmt.Errorf("request %.100q has not arrived", id) }

// A sequence is a request that events refer to by id.
type sequence struct {
	// Request is nil for a sequence that is followed only to keep the count of those
	// that run: its arrival was lost, or the frontend has ended it already.
	*otelllm.Request
	// player is nil while only a frontend has named it.
	player *player
	id     string
	member
	// These are behind generated and lastStep, which allow for short steps.
	tokens int
	seen   events.Seconds
	// over is true once the SDK has been told its ending, which the frontend may do
	// first. retired is true once the scheduler has ended it.
	over, retired, wasQueued bool
	// info is nil unless it is open and has arrived.
	info   *events.Arrive
	parent *parent
	cause  spans.Cause
	idUse
	frontend frontendLog
}

func (s *sequence) neverArrived() bool { return s.Request == nil && !s.over }

// idledOut reports whether the engine has abandoned an open sequence, which no
// event tells of.
func (s *sequence) idledOut() bool {
	if s.Request == nil || s.over {
		return s.player.reading()-s.seen > seconds(idleLimit)
	}
	return s.Stats().Outcome != ""
}

func (p *player) arrive(e *events.Arrive) {
	p.midway, p.kept = false, true
	if s := p.open[e.ID]; s != nil {
		if s.Request != nil && !s.idledOut() {
			s.awaitEnd(e)
			return
		}
		s.retire(e.T)
	}
	if p.isFull() {
		p.note(errTooManyOpen)
	} else {
		p.start(e, 0)
	}
}

// start opens a sequence that the scheduler has named, and has generated tokens for.
func (p *player) start(e *events.Arrive, generated int) *sequence {
	s := p.follow(p.group.claim(e.ID))
	if !s.over {
		s.tokens = generated
		s.frontend.complete(e)
		s.begin(e)
	}
	return s
}

// follow makes a sequence, of which the SDK knows nothing yet, the one that its id names.
func (p *player) follow(s *sequence) *sequence {
	s.player, s.seen, s.othersEnded, p.open[s.id] = p, p.reading(), p.ended.latest, s
	return s
}

// begin tells the SDK of a sequence.
func (s *sequence) begin(e *events.Arrive) {
	p, ctx, info := s.player, context.Background(), requestInfo(e)
	if e.Traceparent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": e.Traceparent, "tracestate": e.Tracestate})
	}
	if e.Parent != "" {
		s.parent = p.adopt(ctx, e)
		info.Parent = s.parent.Parent
	}
	info.PriorTokens, info.Fingerprint = e.PriorTokens+s.tokens, e.Fingerprint.Pieces()
	e.Fingerprint = "" // too large to keep, or to restate
	_, s.Request = p.engine.StartRequest(ctx, info, p.at(e.T))
	for _, alias := range e.Aliases {
		s.Alias(alias)
	}
	if e.ResponseID != "" {
		s.Update(otelllm.Facts{ResponseID: e.ResponseID})
	}
	s.info, s.arrived, s.seen = e, p.steady(e.T), e.T
	s.playNotes()
}

func requestInfo(e *events.Arrive) otelllm.RequestInfo {
	return otelllm.RequestInfo{
		ID: e.ID, PromptTokens: e.PromptTokens, MaxTokens: e.MaxTokens, Adapter: e.LoRA, N: e.N, Index: e.Index, Operation: e.Operation,
		Tenant: string(e.Tenant), BodyBytes: e.BodyBytes, Session: string(e.Session),
	}
}

// find returns an open request, or one that ended lately: the scheduler hears of an abort
// late, and may have planned one more step for a request that finished. Or it returns nil.
func (p *player) find(id string) *sequence {
	if s := p.open[id]; s != nil {
		return s
	}
	s := p.ended.get(id)
	if s == nil {
		p.note(notArrived(id))
	}
	return s
}

// retire notes that the scheduler ended a sequence at t.
func (s *sequence) retire(t events.Seconds) {
	if s.retired {
		return
	}
	p := s.player
	s.stop()
	delete(p.open, s.id)
	p.leave(s.parent)
	p.group.release(s)
	if s.info != nil {
		kindNamed("arrive").Release(s.info)
	}
	s.retired, s.ended, s.parent, s.info = true, p.steady(t), nil, nil
	p.ended.put(s)
}

// abandon ends the given open sequences.
func (p *player) abandon(sequences map[string]*sequence, t events.Seconds) {
	for _, s := range inOrder(sequences) {
		s.conclude(ending(t))
	}
}

func (p *player) isFull() bool {
	return isFull(p.open, &p.purgeAt, func(s *sequence) {
		if s.idledOut() {
			s.retire(s.seen)
		}
	})
}

// isFull reports whether no more requests may be open. First it lets purge remove those
// that were forgotten, each time that their number has doubled or many have been refused.
func isFull[K comparable, V any](open map[K]V, purgeAt *int, purge func(V)) bool {
	if len(open) >= max(*purgeAt, minPurgeAt) {
		for _, v := range open {
			purge(v)
		}
		*purgeAt = min(2*len(open), maxOpenRequests+refusalsPerPurge)
	}
	if len(open) < maxOpenRequests {
		return false
	}
	*purgeAt--
	return true
}

// ending returns an ending at t that gives no outcome.
func ending(t events.Seconds) *events.End {
	return &events.End{About: events.About{Header: events.Header{Type: events.TypeEnd, T: t}}}
}
