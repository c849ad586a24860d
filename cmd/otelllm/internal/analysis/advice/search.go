package advice

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
)

// The values that are tried.
var (
	stepTokens = []float64{32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 4096, 8192, 16384, 32768}
	sequences  = []float64{1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024}
	// moreBlocks are factors on the size of the KV cache.
	moreBlocks = []float64{1.5, 2, 4}
)

const (
	// worthwhile is the least gain, as a factor, for which a setting is changed.
	worthwhile = 1.1
	// tolerable is the most by which advice may multiply the mean end-to-end time.
	// Serving one request at a time meets any limit on gaps, but is no cure.
	tolerable = 1.5
	// roomy is the share of the SLO's limits below which still less is no gain.
	roomy = 0.7
)

type search struct {
	ctx       context.Context
	predictor *whatif.Predictor
	tried     map[whatif.Settings][]whatif.Outcome
}

func newSearch(ctx context.Context, p *whatif.Predictor) *search {
	return &search{ctx: ctx, predictor: p, tried: map[whatif.Settings][]whatif.Outcome{}}
}

// try returns a few replays under the settings, or nil if the run cannot tell what
// they would give, the engine would fall behind, or the search was cancelled.
func (s *search) try(settings whatif.Settings) []whatif.Outcome {
	outcomes, known := s.tried[settings]
	if !known {
		var err error
		outcomes, err = s.predictor.Replay(s.ctx, settings, s.predictor.Replays(settings, 2, 8))
		if err != nil || s.predictor.Unsupported(outcomes) != "" || s.slowdown(outcomes) > tolerable {
			outcomes = nil
		}
		s.tried[settings] = outcomes
	}
	return outcomes
}

// slowdown is the mean end-to-end time, as a factor on that with nothing changed.
func (s *search) slowdown(outcomes []whatif.Outcome) float64 {
	endToEnd := whatif.Spread(outcomes, func(o *whatif.Outcome) float64 { return o.Seconds[whatif.EndToEndMean] })
	return endToEnd.Value / s.predictor.Unchanged.Figures[whatif.EndToEndMean].Value
}

// cost is a logarithm that the search lowers. Without an SLO it is that of the six
// figures' geometric mean. With one, the share of requests that miss weighs most, then
// how close to the limits the slowest are, and the figures choose among what is left.
func (s *search) cost(o *whatif.Outcome) float64 {
	figures := 0.0
	for _, seconds := range o.Seconds {
		if seconds > 0 {
			figures += math.Log(seconds) / float64(len(o.Seconds))
		}
	}
	if !s.predictor.HasSLO() {
		return figures
	}
	return math.Log(max(1-o.Met, 0.01)) + math.Log(max(o.Strain, roomy))/2 + figures/4
}

func (s *search) meanCost(settings whatif.Settings) (mean float64) {
	outcomes := s.try(settings)
	if outcomes == nil {
		return math.Inf(1)
	}
	for i := range outcomes {
		mean += s.cost(&outcomes[i]) / float64(len(outcomes))
	}
	return mean
}

// holds reports whether the SLO is met in every replay that the search made.
func (s *search) holds(settings whatif.Settings) bool {
	return s.predictor.HasSLO() && s.try(settings) != nil && whatif.Strain(s.try(settings)).High <= 1
}

// best returns the best settings found. More KV blocks cost memory, so they come
// last, and only if the cache ran short and the SLO needs them.
func (s *search) best() whatif.Settings {
	recorded := s.predictor.Recorded
	best := s.descend(recorded)
	for _, factor := range moreBlocks {
		if s.holds(best) || !slices.ContainsFunc(s.try(best), func(o whatif.Outcome) bool { return o.RanShort }) {
			break
		}
		larger := s.descend(best.With(whatif.Blocks, min(factor*float64(recorded.Blocks), math.MaxInt32)))
		if s.meanCost(larger) < s.meanCost(best)-math.Log(worthwhile) {
			best = larger
		}
	}
	return s.nearest(best)
}

// descend improves one setting at a time, until neither helps.
func (s *search) descend(best whatif.Settings) whatif.Settings {
	for range 4 {
		start := best
		for _, setting := range []whatif.Setting{whatif.Sequences, whatif.StepTokens} {
			for _, candidate := range s.alternatives(best, setting) {
				// Many values make no difference at all, and the margin keeps the search from wandering among them.
				if s.meanCost(candidate) < s.meanCost(best)-0.01 {
					best = candidate
				}
			}
		}
		if best == start {
			break
		}
	}
	return best
}

// alternatives returns the settings that differ from the given ones in one, those
// nearest to the recorded value first.
func (s *search) alternatives(from whatif.Settings, setting whatif.Setting) (all []whatif.Settings) {
	recorded := s.predictor.Recorded.Get(setting)
	values := []float64{recorded}
	switch setting {
	case whatif.StepTokens:
		values = append(values, stepTokens...)
	case whatif.Sequences:
		values = append(values, sequences...)
	}
	distance := func(value float64) float64 { return math.Abs(math.Log(value / recorded)) }
	slices.SortStableFunc(values, func(a, b float64) int { return cmp.Compare(distance(a), distance(b)) })
	for _, value := range values {
		// vLLM does not start with fewer tokens in a step than sequences.
		if candidate := from.With(setting, value); candidate.StepTokens >= candidate.Sequences || candidate == s.predictor.Recorded {
			all = append(all, candidate)
		}
	}
	return all
}

// nearest moves each setting back towards the recorded one, as far as that loses next to nothing.
func (s *search) nearest(best whatif.Settings) whatif.Settings {
	cost, holds := s.meanCost(best), s.holds(best)
	for _, setting := range []whatif.Setting{whatif.Blocks, whatif.StepTokens, whatif.Sequences} {
		for _, candidate := range s.alternatives(best, setting) {
			// Not having to touch a setting at all is worth a little more.
			slack := 0.02
			if candidate.Get(setting) == s.predictor.Recorded.Get(setting) {
				slack = math.Log(worthwhile) / 2
			}
			if candidate == best || s.meanCost(candidate) <= cost+slack && s.holds(candidate) == holds {
				best = candidate
				break
			}
		}
	}
	return best
}
