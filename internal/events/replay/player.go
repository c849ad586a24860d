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

const dropLost = string(spans.LossLostEvent)

// epoch lends the times of all engines one monotonic reading, without which
// each difference of two takes several times as long. That reading is off once the
// machine has slept or its date was set, so compare them only with time.Now().Round(0).
var epoch = time.Now()

// A player plays the events of one engine, on that engine's clock.
type player struct {
	tel    *setup.Telemetry
	header *events.Engine
	// group is nil for a process that stands alone.
	group *group
	// The first event starts the engine, and sets origin, when its clock read zero.
	engine *otelllm.Engine
	origin time.Time
	// clock is the latest time that an event gave. The engine's timer reads it too.
	clock atomic.Int64
	// shift is added to the times of events, once the engine's clock has been set back.
	shift time.Duration
	// fault is the first thing that could not be played of the current line.
	fault error
	// late has the id of each frontend's line that came too long after that line.
	late []string
	// kept is true if a sequence still refers to the event of that line.
	kept bool

	open map[string]*sequence
	// purgeAt is the size of open at which it is next searched for idle requests.
	purgeAt int
	// listed holds the entries of a restate that goes on in a later line.
	listed []events.OpenSequence
	// midway is true until a line tells of a request's arrival, or of a loss.
	midway  bool
	ended   recent
	running runningSet
	parents map[string]*parent
	// lonely holds the parents that wait for a sibling, oldest first.
	lonely []*parent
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

func (p *player) schedules() bool { return p.header.Schedules() }

func (p *player) note(fault error) { p.fault = cmp.Or(p.fault, fault) }

// play plays a line that a scheduler may send, or as much of it as it can.
func (p *player) play(k *kind, event events.Event) {
	if event.Head().Untimed {
		event.SetTime(p.reading())
	}
	p.advance(event.Head().T.Duration() + p.shift)
	k.play(p, event)
}

// close ends the engine. Its open requests are abandoned.
func (p *player) close() {
	for _, s := range p.open {
		if e := s.frontendsEnding(p.reading()); e != nil {
			s.report(e)
		}
		p.group.release(s)
	}
	p.engine.Close()
}

func (p *player) status(e *events.Status) {
	if e.KVUsage != nil {
		p.engine.KVUsage(*e.KVUsage)
	}
}

func (p *player) lost(e *events.Lost) {
	p.midway = false
	p.count(e)
}

func (p *player) count(e *events.Lost) { p.tel.Dropped(cmp.Or(e.Reason, dropLost), e.Lines) }

// cut keeps the requests that ingest leaves from reading as the engine's failure.
func (p *player) cut(e *events.Close) {
	if !e.Cut {
		return
	}
	p.tel.Dropped(dropLost, len(p.open)) // their endings
	for _, s := range p.open {
		if s.frontend.ending == nil {
			s.Update(otelllm.Facts{FinishReason: spans.IngestStopped})
		}
	}
}

func (p *player) advance(t time.Duration) {
	if !p.origin.IsZero() {
		if int64(t) > p.clock.Load() {
			p.clock.Store(int64(t))
			p.endLonelyParents()
		}
		return
	}
	p.clock.Store(int64(t))
	origin := time.Now().Add(-t).Round(0)
	if p.header.WallOrigin != nil {
		origin = time.Unix(0, 0).Add(p.header.WallOrigin.Duration())
	}
	p.origin = epoch.Add(origin.Sub(epoch))
	// Parents count as open too.
	p.engine = p.tel.Engine(EngineInfo(p.header), otelllm.WithClock(p.now), otelllm.WithBriefStats(), otelllm.WithMaxOpenRequests(2*maxOpenRequests))
}

// now returns the time of the latest event.
func (p *player) now() time.Time { return p.origin.Add(time.Duration(p.clock.Load())) }

// reading is now, as the engine writes it.
func (p *player) reading() events.Seconds { return seconds(time.Duration(p.clock.Load()) - p.shift) }

func seconds(d time.Duration) events.Seconds { return events.Seconds(d.Seconds()) }

func (p *player) time(t events.Seconds) time.Time { return p.origin.Add(t.Duration() + p.shift) }

func (p *player) at(t events.Seconds) otelllm.CallOption { return otelllm.At(p.time(t)) }

// optionalTime gives the zero time for one that is absent.
func (p *player) optionalTime(t *events.Seconds) time.Time {
	if t == nil {
		return time.Time{}
	}
	return p.time(*t)
}

// optionalSeconds is the inverse of optionalTime.
func (p *player) optionalSeconds(t time.Time) *events.Seconds {
	if t.IsZero() {
		return nil
	}
	return new(seconds(t.Sub(p.origin) - p.shift))
}
