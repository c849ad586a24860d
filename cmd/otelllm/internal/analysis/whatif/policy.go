package whatif

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/spans"
)

// IsVLLM reports whether the engine is vLLM. Its older recordings do not say so,
// but have the fields of its cache's configuration.
func IsVLLM(engine *spans.Engine) bool {
	_, hasField := engine.CacheConfig["gpu_memory_utilization"]
	return strings.EqualFold(engine.Provider, "vllm") || hasField && engine.Provider == "self_hosted"
}

func blockTokens(engine *spans.Engine) int { return cmp.Or(engine.BlockSize, 16) }

// candidates returns the policies that the engine may have, the likeliest first.
func (p *Predictor) candidates() (policies []batching.Policy) {
	base := batching.Policy{BlockTokens: blockTokens(p.Engine), DecodeTokens: p.decodeTokens(), Overlaps: overlaps(p.parts)}
	orders := []bool{false, true}
	admissions := []batching.Admission{batching.ChunkFits, batching.PromptFits, batching.PromptHeld, batching.ReplyHeld}
	recoveries := []bool{true, false}
	if IsVLLM(p.Engine) {
		base.SpareBlocks, orders, admissions = 1, orders[:1], admissions[:2]
		if caching, ok := p.Engine.CacheConfig["enable_prefix_caching"]; ok {
			recoveries = []bool{strings.EqualFold(caching, "true")}
		}
	}
	for _, base.PrefillFirst = range orders {
		for _, base.Admission = range admissions {
			for _, base.Recovers = range recoveries {
				// A prefill that goes first would evict itself for ever if it did not fit.
				if !base.PrefillFirst || base.Admission != batching.ChunkFits {
					policies = append(policies, base)
				}
			}
		}
	}
	return policies
}

// overlaps reports whether most steps began well before the previous one ended.
func overlaps(parts []*part) bool {
	steps, overlapping := 0, 0
	for _, part := range parts {
		steps += len(part.steps)
		for i := 1; i < len(part.steps); i++ {
			previous := part.steps[i-1]
			if previous.End().Sub(part.steps[i].Start) > previous.Duration/10 {
				overlapping++
			}
		}
	}
	return 2*overlapping > steps
}

// decodeTokens returns the usual tokens of a decoding member: 1, and its drafts.
func (p *Predictor) decodeTokens() int {
	var tokens, members float64
	for _, s := range p.Steps {
		if s.PrefillTokens == 0 {
			tokens, members = tokens+float64(s.DecodeTokens), members+float64(s.BatchSize)
		}
	}
	return max(int(math.Round(tokens/max(members, 1))), 1)
}

// A match says how well a policy explains the recorded steps.
type match struct {
	policy batching.Policy
	// These say how far off the steps' tokens and KV usage are.
	prefill, decode, usage errorShare
	// contended counts the requests that waited or sat steps out, in truth or by the
	// policy, and misplaced those that were served at another step than the policy says.
	contended, misplaced int
}

func (m match) distance() float64 { return m.prefill.share() + m.decode.share() + m.usage.share() }

// bestMatches returns the policies that explain the recording about equally well.
// There are several if the recording never tried the engine where they differ.
func (p *Predictor) bestMatches() (matches []match) {
	least := math.Inf(1)
	for _, policy := range p.candidates() {
		if p.tooLarge(p.Recorded, &policy) != nil {
			continue
		}
		m := match{policy: policy}
		for _, part := range p.parts {
			m.follow(part, p.sequences(part.requests, 0), p.Recorded.limits())
		}
		matches, least = append(matches, m), min(least, m.distance())
	}
	return slices.DeleteFunc(matches, func(m match) bool { return m.distance() > 1.05*least+1e-4 })
}

// tooLarge returns the request that needs the most KV blocks, if they are more than the cache has.
func (p *Predictor) tooLarge(settings Settings, policy *batching.Policy) *request {
	largest := slices.MaxFunc(p.requests, func(a, b *request) int { return policy.BlocksFor(&a.Request) - policy.BlocksFor(&b.Request) })
	if settings.Blocks == 0 || policy.BlocksFor(&largest.Request) <= int(settings.Blocks) {
		return nil
	}
	return largest
}

// follow replays the requests with each step starting when it really did. No fit
// or noise has a part in that, so the right policy makes the very same steps.
// The scheduler's clock counts steps here.
func (m *match) follow(part *part, sequences []batching.Sequence, limits batching.Limits) {
	engine, next := batching.New(limits, m.policy), 0
	for i, step := range part.steps {
		for start := part.seconds(step.Start); next < len(sequences) && part.requests[next].ready(1) <= start+1e-10; next++ {
			engine.Submit(&sequences[next])
		}
		work := engine.Plan()
		engine.Complete(float64(i+1), func(float64, int) {})
		m.prefill.add(float64(work.Prefill.Tokens), float64(step.PrefillTokens))
		m.decode.add(float64(work.DecodeTokens), float64(step.DecodeTokens))
		if step.KVUsage.Known && limits.Blocks > 0 {
			m.usage.add(float64(engine.BlocksInUse()), step.KVUsage.Value*float64(limits.Blocks-m.policy.SpareBlocks))
		}
	}
	for i, r := range part.requests {
		m.compare(part, r, &sequences[i])
	}
}

// compare counts a request as contended and as misplaced, if it is. Times are in steps.
func (m *match) compare(part *part, r *request, s *batching.Sequence) {
	if !r.counted || !r.record.Outcome.Success() {
		return
	}
	place := func(number int64) float64 {
		return float64(1 + sort.Search(len(part.steps), func(i int) bool { return part.steps[i].Number >= number }))
	}
	ready := float64(sort.Search(len(part.steps), func(i int) bool { return part.seconds(part.steps[i].Start) >= r.ready(1) }))
	first, last := place(r.record.FirstTokenStep.Number), place(lastStepOf(r.record))
	modelFirst := cmp.Or(s.FirstToken, float64(len(part.steps)))

	// An engine may see a request a step later than its times suggest, and errors add up in a long queue.
	differ := func(a, b, slack float64) bool { return math.Abs(a-b) > slack+0.15*max(a, b) }
	wait, modelWait := first-ready, modelFirst-ready
	decode, modelDecode := last-first, s.LastToken-s.FirstToken
	if max(wait, modelWait) > 2 || max(decode, modelDecode) > float64(r.Outputs+1) {
		m.contended++
	}
	if differ(wait, modelWait, 1) || s.LastToken < float64(len(part.steps)) && differ(decode, modelDecode, 2) {
		m.misplaced++
	}
}

// An errorShare sums how far some figures are from the true ones.
type errorShare struct{ off, total float64 }

func (e *errorShare) add(got, want float64) {
	e.off += math.Abs(got - want)
	e.total += want
}

func (e errorShare) share() float64 { return e.off / max(e.total, 1) }
