// Package replay feeds an engine's events to the SDK, through its public API.
package replay

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// A Player plays the events of one engine, on that engine's clock. It is not
// safe for concurrent use.
type Player struct {
	tel    *setup.Telemetry
	header *events.Engine
	engine *otelllm.Engine
	// origin is when the engine's clock read zero, and is set by the first event.
	origin time.Time
	// clock is the latest time that an event gave. The engine's timer reads it too.
	clock atomic.Int64

	open map[string]*sequence
	// purgeAt is the size of open at which it is next searched for idle requests.
	purgeAt  int
	ended    recent
	families map[string]*family
	// lonely holds the families that wait for a sibling, oldest first.
	lonely []*family
	// members is the scratch space of a step.
	members []*sequence
}

// NewPlayer returns a player for the engine that header describes.
func NewPlayer(tel *setup.Telemetry, header *events.Engine) *Player {
	p := &Player{tel: tel, header: header, open: map[string]*sequence{}, families: map[string]*family{}}
	if header.T != 0 {
		p.advance(header.Time())
	}
	return p
}

// EngineInfo puts an engine line in the SDK's terms.
func EngineInfo(header *events.Engine) otelllm.EngineInfo {
	info := otelllm.EngineInfo{
		Model: string(header.Model), Name: string(header.Engine), CacheConfig: map[string]string{},
		MaxModelLen: header.MaxModelLen, MaxAdapters: header.MaxLoRAs, DraftTokens: header.NumSpecTokens,
	}
	for name, value := range header.CacheConfig {
		info.CacheConfig[name] = string(value)
	}
	return info
}

// Now returns the time of the latest event.
func (p *Player) Now() time.Time { return p.origin.Add(time.Duration(p.clock.Load())) }

// Tick brings the engine up to the latest event.
func (p *Player) Tick() {
	p.advance(time.Duration(p.clock.Load()))
	p.engine.Tick()
}

// Close ends the engine. Its open requests are abandoned.
func (p *Player) Close() { p.engine.Close() }

// Play plays any event but an engine line. One that gives an error has had no
// effect.
func (p *Player) Play(event events.Event) error {
	switch e := event.(type) {
	case *events.Step:
		return p.step(e)
	case *events.Arrive:
		return p.arrive(e)
	case *events.Queued:
		return p.mark(&e.Mark, func(s *sequence, at otelllm.CallOption) { s.Queued(at) })
	case *events.Abort:
		return p.end(&e.Mark, (*otelllm.Request).Abort)
	case *events.Reject:
		return p.end(&e.Mark, func(r *otelllm.Request, at ...otelllm.CallOption) { r.Reject(e.Reason, at...) })
	case *events.Fail:
		return p.end(&e.Mark, func(r *otelllm.Request, at ...otelllm.CallOption) { r.Fail(e.Reason, at...) })
	case *events.Restate:
		return p.restate(e)
	case *events.Lost:
		p.advance(e.Time())
		p.engine.Dropped(cmp.Or(e.Reason, "lost_event"), e.Lines)
	case *events.Tick:
		p.advance(e.Time())
		p.engine.Tick()
	case *events.Close:
		p.advance(e.Time())
		p.Close()
	default:
		return fmt.Errorf("a %T cannot be played", event)
	}
	return nil
}

func (p *Player) mark(e *events.Mark, tell func(*sequence, otelllm.CallOption)) error {
	s, err := p.find(e.ID)
	if err != nil {
		return err
	}
	p.advance(e.Time())
	tell(s, p.at(e.T))
	return nil
}

func (p *Player) end(e *events.Mark, how func(*otelllm.Request, ...otelllm.CallOption)) error {
	return p.mark(e, func(s *sequence, at otelllm.CallOption) {
		how(s.Request, at)
		p.retire(e.ID)
	})
}

func (p *Player) advance(t time.Duration) {
	if !p.origin.IsZero() {
		p.clock.Store(max(p.clock.Load(), int64(t)))
		p.endLonelyFamilies()
		return
	}
	p.clock.Store(int64(t))
	if p.origin = time.Now().Add(-t); p.header.WallOrigin != nil {
		p.origin = time.Unix(0, 0).Add(p.header.WallOrigin.Duration())
	}
	// Parents count as open too.
	p.engine = p.tel.Engine(EngineInfo(p.header), otelllm.WithClock(p.Now), otelllm.WithMaxOpenRequests(2*maxOpenRequests))
}

func (p *Player) time(t events.Seconds) time.Time { return p.origin.Add(t.Duration()) }

func (p *Player) at(t events.Seconds) otelllm.CallOption { return otelllm.At(p.time(t)) }
