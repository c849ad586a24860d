package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// A Step is what the causes need to know of a step that has ended.
type Step struct {
	Start, End time.Duration
	// WorkSince is when the engine last got work while it had none.
	WorkSince time.Duration
	Load      stepmodel.Load
	// Members counts all of the step's. OpenMembers and OpenDecoders leave out those
	// that have been aborted, and so can no longer be charged.
	Members, OpenMembers, Decoders, OpenDecoders int
	// OtherContext is the context of the open decoders that are not in the streak.
	OtherContext int
	// Heaviest and Second are the members with the most prefill.
	Heaviest, Second Prefiller
	Profiled         bool
	// Pressure is needed only if any request waits.
	Pressure Pressure
}

// A Prefiller is a member that prefills or recomputes in a step.
type Prefiller struct {
	Suspect
	Chunk stepmodel.Chunk
}

// Pressure is how close a step came to the engine's limits.
type Pressure struct {
	// Stated is the limit that the scheduler says it reached, or NoReason.
	Stated                   Kind
	Running, RunningAdapters int
	// Evicted is true if any request is waiting to be admitted again.
	Evicted bool
	KVUsage spans.Optional[float64]
	// NextPrompt is the size of the prompt that has waited longest.
	NextPrompt int
	// SlotHolder is a request of the tenant with the most members, and KVHolder the
	// member with the longest context.
	SlotHolder, KVHolder Suspect
}

const (
	// kvReserve is the share of the KV cache that a scheduler may keep free for the
	// requests that are running.
	kvReserve = 0.05
	// kvFull is the usage from which a cache of unknown size is taken as full.
	kvFull = 0.9
)

// limit returns what kept the step from admitting the requests that were waiting,
// or unknown if none of the engine's limits explains that.
func (s *Step) limit(engine *spans.Engine, kvTokens int) Kind {
	switch p, spentOn := &s.Pressure, s.tokensSpentOn(engine); {
	case p.Stated != NoReason:
		return p.Stated
	case reached(max(p.Running, s.Members), engine.MaxSequences):
		return slots
	case spentOn != unknown:
		return spentOn
	case p.Evicted || p.kvShort(kvTokens, engine.BlockSize):
		return kv
	}
	return unknown
}

// tokensSpentOn returns what took most of the step's tokens, or unknown if it had
// some to spare.
func (s *Step) tokensSpentOn(engine *spans.Engine) Kind {
	switch load := &s.Load; {
	case !reached(load.Prefill.Tokens+load.DecodeTokens, engine.MaxStepTokens):
		return unknown
	case load.Prefill.Tokens >= load.DecodeTokens:
		return prefill
	}
	return batch
}

func reached(n, limit int) bool { return limit > 0 && n >= limit }

func (p *Pressure) kvShort(capacity, blockSize int) bool {
	usage, known := p.KVUsage.Get()
	if capacity > 0 {
		return known && usage+float64(p.NextPrompt+blockSize)/float64(capacity) > 1-kvReserve
	}
	return usage >= kvFull
}

// A standing is where a request stood during a step.
type standing uint8

const (
	// decoding is a member that is past its prefill.
	decoding standing = iota
	// leftOut is admitted but not a member, or queued after the step had started.
	leftOut
	// waiting was in the queue when the step started, and stayed there.
	waiting
	waitingWithAdapter
	standings
)

// A turn is the time from the end of one step to the end of the next: a pause,
// and then the step. Time in which the engine had no work is in no turn.
type turn struct {
	from, start, end time.Duration
	// chosen is when the step chose its members. That is before start if it
	// overlapped the step before.
	chosen      time.Duration
	pause, step stepmodel.Shares
	decoders    int
	// ordinary is, for each standing, the kind of the turn's time that is neither a
	// stall nor more precisely placed.
	ordinary [standings]Kind
	heaviest charge
}

func (t *turn) setOrdinary(s *Step, engine *spans.Engine, kvTokens int) {
	passedOver, limit := batch, s.limit(engine, kvTokens)
	if s.Load.Prefill.Tokens > 0 && (s.Decoders == 0 || s.tokensSpentOn(engine) == prefill) {
		passedOver = prefill
	}
	withAdapter := limit
	if limit == unknown {
		if passedOver == prefill {
			limit, withAdapter = prefill, prefill
		}
		if engine.MaxAdapters > 0 && s.Pressure.RunningAdapters >= engine.MaxAdapters {
			withAdapter = adapter
		}
	}
	t.ordinary = [standings]Kind{decoding: own, leftOut: passedOver, waiting: limit, waitingWithAdapter: withAdapter}
}

// addPause adds to a clock what the turn's pause was to a request of some standing.
func (t *turn) addPause(c *clock, as standing) {
	c[t.ordinary[as]] += t.pause.Work()
	c[stall] += t.pause.Stall
	c[unknown] += t.pause.Unexplained
}

// addStep does the same for the turn's step.
func (t *turn) addStep(c *clock, as standing) {
	s, ordinary := &t.step, t.ordinary[as]
	decode := s.Decode + s.Context
	switch {
	case as == decoding:
		mine := s.Context
		if t.decoders > 1 {
			mine /= time.Duration(t.decoders)
		}
		c[own] += s.Floor + mine
		c[batch] += decode - mine
		c[prefill] += s.Prefill
	case ordinary == slots || ordinary == kv || ordinary == adapter:
		// Whatever the step did, the request could not have been in it.
		c[ordinary] += s.Floor + decode + s.Prefill
	default:
		c[ordinary] += s.Floor + decode
		c[prefill] += s.Prefill
	}
	c[stall] += s.Stall
	c[unknown] += s.Unexplained
}
