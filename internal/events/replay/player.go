// Package replay feeds engines' events to the SDK, through its public API.
//
// A line passes through these parts, live and in a replay alike. A [Session]
// gives it to its [Stream], whose guard holds it back if its time is in doubt.
// The stream's group puts it in order with the lines of the server's other
// processes, and joins what they say. A [Player] then makes the SDK's calls that
// the line's row in table.go names. No part reads a clock of its own, so the same
// lines give the same results.
package replay

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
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
	// shift is added to the times of events, once the engine's clock has been set back.
	shift time.Duration
	// join is nil unless other processes tell of this engine too.
	join *join

	open map[string]*sequence
	// listed holds the entries of a restate that goes on in a later line.
	listed []events.OpenSequence
	// midway is true until a line tells of a request's arrival, or of a loss.
	midway bool
	// purgeAt is the size of open at which it is next searched for idle requests.
	purgeAt int
	ended   recent
	running runningSet
	parents map[string]*parent
	// lonely holds the parents that wait for a sibling, oldest first.
	lonely []*parent
}

// NewPlayer returns a player for the engine that header describes.
func NewPlayer(tel *setup.Telemetry, header *events.Engine) *Player {
	p := &Player{tel: tel, header: header, midway: true, open: map[string]*sequence{}, parents: map[string]*parent{}}
	if header.T != 0 {
		p.advance(header.Time())
	}
	return p
}

// EngineInfo puts an engine line in the SDK's terms.
func EngineInfo(header *events.Engine) otelllm.EngineInfo {
	config := map[string]string{}
	for name, value := range header.CacheConfig {
		config[name] = string(value)
	}
	return otelllm.EngineInfo{
		Model: string(header.Model), Name: string(header.Engine), Provider: header.Provider, CacheConfig: config,
		MaxModelLen: header.MaxModelLen, MaxAdapters: header.MaxLoRAs, DraftTokens: header.NumSpecTokens,
		MaxSequences: header.MaxNumSeqs, MaxStepTokens: header.MaxNumBatchedTokens, KVBlocks: header.NumBlocks, BlockSize: header.BlockSize,
		KVTokens: header.KVTokens, PipelineStages: header.PipelineStages, Lockstep: header.Lockstep,
	}
}

// Now returns the time of the latest event.
func (p *Player) Now() time.Time { return p.origin.Add(time.Duration(p.clock.Load())) }

// Tick brings the engine up to the latest event.
func (p *Player) Tick() {
	p.advance(time.Duration(p.clock.Load()))
	p.engine.Tick()
}

// Close ends the engine. Its open requests are abandoned.
func (p *Player) Close() {
	p.advance(time.Duration(p.clock.Load()))
	for _, s := range p.open {
		if e := s.frontend.endFor(p.reading()); e != nil {
			p.report(s, e)
		}
		p.join.release(s.frontend)
	}
	for _, up := range p.parents {
		p.forgetParent(up)
	}
	p.engine.Close()
}

// Play plays a line that a scheduler may send. With an error, it has played what it could.
func (p *Player) Play(event events.Event) error {
	if event.Head().Untimed {
		event.SetTime(p.reading())
	}
	p.advance(event.Time() + p.shift)
	if play := kindOf(event).play; play != nil {
		return play(p, event)
	}
	return nil
}

func (p *Player) status(e *events.Status) error {
	if e.KVUsage != nil {
		p.engine.KVUsage(*e.KVUsage)
	}
	return nil
}

func (p *Player) lost(e *events.Lost) error {
	p.midway = false
	countLost(p.tel, e)
	return nil
}

func countLost(tel *setup.Telemetry, e *events.Lost) {
	tel.Dropped(cmp.Or(e.Reason, dropLost), e.Lines)
}

// cut keeps the requests that ingest leaves from reading as the engine's failure.
func (p *Player) cut(e *events.Close) error {
	if e.Cut {
		p.tel.Dropped(dropLost, len(p.open)) // their endings
		for _, s := range p.open {
			if s.frontend.end() == nil {
				s.Update(otelllm.Facts{FinishReason: spans.IngestStopped})
			}
		}
	}
	return nil
}

func (p *Player) tick(*events.Tick) error {
	p.engine.Tick()
	return nil
}

func (p *Player) advance(t time.Duration) {
	if !p.origin.IsZero() {
		p.clock.Store(max(p.clock.Load(), int64(t)))
		p.endLonelyParents()
		return
	}
	p.clock.Store(int64(t))
	p.origin = time.Now().Add(-t)
	if p.header.WallOrigin != nil {
		p.origin = time.Unix(0, 0).Add(p.header.WallOrigin.Duration())
	}
	// Parents count as open too.
	p.engine = p.tel.Engine(EngineInfo(p.header), otelllm.WithClock(p.Now), otelllm.WithMaxOpenRequests(2*maxOpenRequests))
}

func (p *Player) time(t events.Seconds) time.Time { return p.origin.Add(t.Duration() + p.shift) }

func (p *Player) at(t events.Seconds) otelllm.CallOption { return otelllm.At(p.time(t)) }

// optionalTime gives the zero time for one that is absent.
func (p *Player) optionalTime(t *events.Seconds) time.Time {
	if t == nil {
		return time.Time{}
	}
	return p.time(*t)
}

// seconds is the inverse of optionalTime.
func (p *Player) seconds(t time.Time) *events.Seconds {
	if t.IsZero() {
		return nil
	}
	return new(events.Seconds((t.Sub(p.origin) - p.shift).Seconds()))
}

// reading returns the time of the latest event, as the engine writes it.
func (p *Player) reading() events.Seconds {
	return events.Seconds((time.Duration(p.clock.Load()) - p.shift).Seconds())
}
