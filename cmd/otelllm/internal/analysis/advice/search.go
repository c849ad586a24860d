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
// figures' geometric mean. With one it counts the requests that miss, how close to the
// limits the slowest come, and the figures that get worse.
func (s *search) cost(o *whatif.Outcome) float64 {
	var change, harm float64
	for figure, seconds := range o.Seconds {
		if before := s.predictor.Unchanged.Figures[figure].Value; before > 0 && seconds > 0 {
			part := math.Log(seconds/before) / float64(len(o.Seconds))
			change, harm = change+part, harm+max(part, 0)
		}
	}
	if !s.predictor.HasSLO() {
		return change
	}
	return math.Log(max(1-o.Met, 0.01)) + (math.Log(max(o.Strain, roomy))+harm)/2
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
	return s.predictor.HasSLO() && s.try(settings) != nil &&
		!slices.ContainsFunc(s.try(settings), func(o whatif.Outcome) bool { return o.Met < target })
}

// best returns the best settings found. More KV blocks cost memory, so they come
// last, and only if the cache may lack room and the SLO needs them.
func (s *search) best() whatif.Settings {
	recorded := s.predictor.Recorded
	best := s.descend(recorded)
	for _, factor := range moreBlocks {
		ranShort := slices.ContainsFunc(s.try(best), func(o whatif.Outcome) bool { return o.RanShort })
		if s.holds(best) || !ranShort && (!s.predictor.ReplaysCache || recorded.Blocks == 0) {
			break
		}
		larger := s.descend(best.With(whatif.Blocks, min(factor*float64(recorded.Blocks), math.MaxInt32)))
		if s.meanCost(larger) < s.meanCost(best)-math.Log(worthwhile) {
			best = larger
		}
	}
	return s.nearest(best)
}

// descend returns the better of two descents. Fewer sequences and fewer tokens both
// shorten gaps, and whichever is tried first leaves the other nothing to gain.
func (s *search) descend(from whatif.Settings) whatif.Settings {
	a, b := s.descendBy(from, whatif.StepTokens, whatif.Sequences), s.descendBy(from, whatif.Sequences, whatif.StepTokens)
	if s.meanCost(b) < s.meanCost(a) {
		return b
	}
	return a
}

// descendBy improves one setting at a time, in the given order, until none helps.
func (s *search) descendBy(best whatif.Settings, order ...whatif.Setting) whatif.Settings {
	for range 4 {
		start := best
		for _, setting := range order {
			best = s.improve(best, setting)
		}
		if best == start {
			break
		}
	}
	return best
}

// improve returns the settings with the best value for one.
func (s *search) improve(best whatif.Settings, setting whatif.Setting) whatif.Settings {
	// Below a value with which the engine falls behind it does so too, and those replays are the slowest.
	tooLow := 0.0
	for _, candidate := range s.alternatives(best, setting) {
		switch value := candidate.Get(setting); {
		case value < tooLow:
		case s.try(candidate) == nil && value < best.Get(setting):
			tooLow = value
		// Many values make no difference at all, and the margin keeps the search from wandering among them.
		case s.meanCost(candidate) < s.meanCost(best)-0.01:
			best = candidate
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
	for _, setting := range []whatif.Setting{whatif.Blocks, whatif.StepTokens, whatif.Sequences} {
		for _, candidate := range s.alternatives(best, setting) {
			// Not having to touch a setting at all is worth a little more.
			gain := 1.02
			if candidate.Get(setting) == s.predictor.Recorded.Get(setting) {
				gain = 1.05
			}
			if candidate == best || !s.beats(best, candidate, gain) {
				best = candidate
				break
			}
		}
	}
	return best
}

// beats reports whether a meets an SLO that b does not, or costs less than b by the
// given factor and by more than the noise.
func (s *search) beats(a, b whatif.Settings, gain float64) bool {
	return s.try(b) == nil || s.holds(a) && !s.holds(b) || clearlyLess(s.try(a), s.try(b), s.cost, gain)
}
