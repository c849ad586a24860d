package cause

import (
	"cmp"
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
	// Size counts all the members, and Others lists those that are not in the streak.
	Size   int
	Others []Member
	// Longest is the member of the streak with the longest context, if that is known.
	Longest        Suspect
	LongestContext int
	// Upcoming is the prefill that the next step may hold. It is needed only if steps overlap.
	Upcoming stepmodel.Chunk
	Profiled bool
	// Pressure is needed only if any request waits.
	Pressure Pressure
}

// A Member is a request in a step.
type Member struct {
	Account *Account
	// Decodes is true for a member that is past its prefill, and Context is then its
	// context. Otherwise it prefills Chunk, and Recomputes says whether that follows
	// an eviction. Continues is true if the chunk is not its first.
	Decodes, Recomputes, Continues bool
	Context                        int
	Chunk                          stepmodel.Chunk
	// Until is the step's end, or an earlier moment at which the request ended.
	Until time.Duration

	// took is the chunk's part of the step's time for prefill.
	took time.Duration
}

// Pressure is how close a step came to the engine's limits.
type Pressure struct {
	// Stated is the limit that the scheduler says it reached, if any.
	Stated                   spans.Cause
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
func (s *Step) limit(engine *spans.Engine) kind {
	switch p, spentOn := &s.Pressure, s.tokensSpentOn(engine); {
	case p.Stated != "":
		return kindOf(p.Stated)
	case reached(max(p.Running, s.Size), engine.MaxSequences):
		return slots
	case spentOn != unknown:
		return spentOn
	case p.Evicted || p.kvShort(engine):
		return kv
	}
	return unknown
}

// tokensSpentOn returns what took most of the step's tokens, or unknown if it had
// some to spare.
func (s *Step) tokensSpentOn(engine *spans.Engine) kind {
	switch load := &s.Load; {
	case !reached(load.Prefill.Tokens+load.DecodeTokens, engine.MaxStepTokens):
		return unknown
	case load.Prefill.Tokens >= load.DecodeTokens:
		return prefill
	}
	return batch
}

func reached(n, limit int) bool { return limit > 0 && n >= limit }

func (p *Pressure) kvShort(engine *spans.Engine) bool {
	usage, known := p.KVUsage.Get()
	capacity := cmp.Or(engine.KVTokens, engine.KVBlocks*engine.BlockSize)
	if capacity > 0 {
		return known && usage+float64(p.NextPrompt+engine.BlockSize)/float64(capacity) > 1-kvReserve
	}
	return usage >= kvFull
}

// setOrdinary gives, for each standing, the kind that gets the time of the step which
// is neither an excess nor others' prefill.
func (s *Step) setOrdinary(engine *spans.Engine, as *[standings]kind) {
	passedOver, limit := batch, s.limit(engine)
	if s.Load.Prefill.Tokens > 0 && (s.Load.Decoders == 0 || s.tokensSpentOn(engine) == prefill) {
		passedOver = prefill
	}
	withAdapter := limit
	if limit == unknown {
		if passedOver == prefill {
			limit, withAdapter = prefill, prefill
		}
		if reached(s.Pressure.RunningAdapters, engine.MaxAdapters) {
			withAdapter = adapter
		}
	}
	if engine.PipelineStages > 1 {
		// A request that this step leaves out is in another, at another stage.
		passedOver = own
	}
	as[decoding], as[prefilling], as[leftOut], as[waiting], as[waitingWithAdapter] = own, own, passedOver, limit, withAdapter
}
