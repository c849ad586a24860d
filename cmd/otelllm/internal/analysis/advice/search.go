package advice

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
)

// A limit is a setting with the values that are tried, and the figure that shows how much of it is used.
type limit struct {
	setting whatif.Setting
	values  []float64
	peak    whatif.Figure
}

var (
	stepTokens = limit{whatif.StepTokens, []float64{32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 4096, 8192, 16384, 32768}, whatif.PeakTokens}
	sequences  = limit{whatif.Sequences, []float64{1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024}, whatif.PeakSequences}
)

const (
	// worthwhile is the least gain, as a factor, for which anything is changed.
	worthwhile = 1.1
	// tolerable is the most by which advice may multiply the mean end-to-end time.
	// Serving one request at a time meets any limit on gaps, but is no cure.
	tolerable = 1.5
	// roomy is the share of the SLO's limits below which still less is no gain.
	roomy = 0.7
)

type search struct {
	*whatif.Predictor
	ctx   context.Context
	tried map[whatif.Settings]*whatif.Prediction
}

// try returns a few replays under the settings.
func (s *search) try(settings whatif.Settings) *whatif.Prediction {
	if s.tried[settings] == nil {
		s.tried[settings] = new(s.Replay(s.ctx, settings, 3, 8))
	}
	return s.tried[settings]
}

// keepsUp reports whether the run can tell what the settings would give, and requests would
// take at most some times as long as with nothing changed.
func (s *search) keepsUp(settings whatif.Settings, times float64) bool {
	p := s.try(settings)
	return !p.Declined() && !(p.Figures[whatif.EndToEndMean].Value > times*s.Unchanged.Figures[whatif.EndToEndMean].Value)
}

// holds reports whether the SLO is met in every replay that the search made.
func (s *search) holds(settings whatif.Settings) bool {
	return s.keepsUp(settings, tolerable) && s.try(settings).Figures[whatif.Met].Low >= target
}

// cost is a logarithm that the search lowers. Without an SLO it is that of the six
// times' geometric mean. With one it counts the requests that miss, how close to the
// limits the slowest come, and the times that get worse.
func (s *search) cost(o *whatif.Outcome) float64 {
	var change, harm float64
	for figure := range whatif.NumTimes {
		if before := s.Unchanged.Figures[figure].Value; before > 0 && o[figure] > 0 {
			part := math.Log(o[figure]/before) / float64(whatif.NumTimes)
			change, harm = change+part, harm+max(part, 0)
		}
	}
	if !s.HasSLO() {
		return change
	}
	return math.Log(max(1-o[whatif.Met], 0.01)) + (math.Log(max(o[whatif.Strain], roomy))+harm)/2
}

// better returns b if that meets an SLO which a does not, or costs less by the given factor
// and by more than the noise. Otherwise it returns a.
func (s *search) better(a, b whatif.Settings, gain float64) whatif.Settings {
	if s.keepsUp(b, tolerable) && (!s.keepsUp(a, tolerable) || s.holds(b) && !s.holds(a) || clearlyLess(s.try(b), s.try(a), s.cost, gain)) {
		return b
	}
	return a
}

// best returns the best settings found. More KV blocks cost memory, so they come
// last, and only if the cache may lack room and the SLO needs them.
func (s *search) best() whatif.Settings {
	best := s.descend(s.Recorded)
	for _, times := range []float64{1.5, 2, 4} {
		if s.holds(best) || s.try(best).Figures[whatif.RanShort].High == 0 && !s.ReplaysCache {
			break
		}
		best = s.better(best, s.descend(best.With(whatif.Blocks, math.Floor(times*s.Recorded.Blocks))), worthwhile)
	}
	return best
}

// descend returns the better of two coordinate descents. Fewer sequences and fewer tokens both
// shorten gaps, and whichever is tried first leaves the other nothing to gain.
func (s *search) descend(from whatif.Settings) whatif.Settings {
	a, b := from, from
	for range 3 {
		a = s.improve(s.improve(a, stepTokens), sequences)
		b = s.improve(s.improve(b, sequences), stepTokens)
	}
	return s.better(a, b, 1.02)
}

// improve returns the settings with the best value for one. The further a value is from the
// recorded one, the later it is tried, and so it must beat all that are nearer.
func (s *search) improve(from whatif.Settings, l limit) whatif.Settings {
	recorded := s.Recorded.Get(l.setting)
	distance := func(value float64) float64 { return math.Abs(math.Log(value / recorded)) }
	values := append([]float64{recorded}, l.values...)
	slices.SortStableFunc(values, func(a, b float64) int { return cmp.Compare(distance(a), distance(b)) })
	var best whatif.Settings
	low, high := 0.0, math.Inf(1)
	for _, value := range values {
		candidate, gain := from.With(l.setting, value), 1.02
		// vLLM does not start with fewer tokens in a step than sequences.
		if value < low || value > high || candidate.StepTokens < candidate.Sequences && candidate != from {
			continue
		}
		if best.Get(l.setting) == recorded {
			gain = 1.05 // Not having to touch a setting at all is worth a little more.
		}
		best = s.better(cmp.Or(best, candidate), candidate, gain)
		switch peak := s.try(candidate).Figures[l.peak].High; {
		case !s.keepsUp(candidate, tolerable) && value < from.Get(l.setting):
			low = value // With less the engine falls behind too, and those replays are the slowest.
		case peak > 0 && peak < value:
			high = peak // Any limit that is never reached gives the same.
		}
	}
	return cmp.Or(best, from)
}
