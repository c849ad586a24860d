package whatif

import (
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/spans"
)

// A Figure is one of the times that are predicted.
type Figure int

// The figures: the time to the first token, every gap between two outputs, and
// the end-to-end time of the requests that ran to their end.
const (
	FirstTokenMean Figure = iota
	FirstTokenP99
	GapMean
	GapP99
	EndToEndMean
	EndToEndP99
	NumFigures
)

// String is the figure's path in JSON.
func (f Figure) String() string {
	return [...]string{"ttft_s.mean", "ttft_s.p99", "itl_s.mean", "itl_s.p99", "e2e_s.mean", "e2e_s.p99"}[f]
}

// An Outcome is how one run went, whether real or replayed.
type Outcome struct {
	// Seconds is NaN for a figure of which the run had no case.
	Seconds [NumFigures]float64
	// Met is the share of requests that met the SLO. Strain is the factor by which
	// its limits would have to grow for 99% to meet it, so at most 1 if they do.
	Met, Strain float64
	// HitRate is the share of the prompts' tokens that the prefix cache held.
	HitRate float64
	// RanShort is true if a replay ever lacked KV blocks.
	RanShort bool

	usage usage
}

// A score gathers an [Outcome], request by request. It has only the parts of
// [analysis.Stats] that are predicted, since a search scores thousands of replays.
type score struct {
	slo                       spans.SLO
	firstToken, gap, endToEnd analysis.Distribution
	judged, met               float64
	prompt, cached            int
	strains                   []float64
}

// add takes a request that was served.
func (s *score) add(r *spans.Request) {
	if took, known := r.TimeToFirstToken(); known {
		s.firstToken.Add(took, 1)
	}
	if took, known := r.EndToEnd(); known && r.Outcome.Success() {
		s.endToEnd.Add(took, 1)
	}
	if result := s.slo.Judge(r).Result; result.Judged() {
		s.judged++
		if result == spans.SLOMet {
			s.met++
		}
	}
	s.prompt, s.cached = s.prompt+r.PromptTokens.Value, s.cached+r.CachedTokens.Value
	s.strains = append(s.strains, s.slo.Strain(r))
}

// addReplayed takes a request that arrived at some second of a replay. What the frontend
// took after its first and last tokens stays as it was recorded.
func (s *score) addReplayed(recorded *spans.Request, served *batching.Sequence, arrived float64) {
	r := *recorded
	r.FirstToken = r.Arrived.Add(analysis.Seconds(served.FirstToken - arrived))
	r.LastToken = r.Arrived.Add(analysis.Seconds(served.LastToken - arrived))
	r.Finished = r.LastToken.Add(recorded.Finished.Sub(recorded.LastToken))
	r.WorstGap.Duration = analysis.Seconds(served.WorstGap)
	r.CachedTokens.Value = max(served.Found-r.TransferredTokens, 0)
	s.add(&r)
}

func (s *score) outcome() Outcome {
	o := Outcome{Met: s.met / max(s.judged, 1), Strain: nearestRank(s.strains, 0.99), HitRate: float64(s.cached) / float64(max(s.prompt, 1))}
	for mean, d := range map[Figure]*analysis.Distribution{FirstTokenMean: &s.firstToken, GapMean: &s.gap, EndToEndMean: &s.endToEnd} {
		o.Seconds[mean], o.Seconds[mean+1] = d.Mean().Seconds(), d.Quantile(0.99).Seconds()
		if d.Empty() {
			o.Seconds[mean], o.Seconds[mean+1] = math.NaN(), math.NaN()
		}
	}
	return o
}

// measure returns how the real run went, for the requests that a replay counts.
func (t traffic) measure(slo spans.SLO) Outcome {
	sum := score{slo: slo}
	for r := range t.requests {
		if r.counted {
			sum.add(r.record)
		}
	}
	for step := range t.steps {
		for _, gaps := range step.Gaps {
			sum.gap.Add(gaps.Total/time.Duration(max(gaps.Count, 1)), float64(gaps.Count))
		}
	}
	return sum.outcome()
}

// nearestRank returns the least value that at least the share q of all are within.
// It sorts the values.
func nearestRank(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return values[max(int(math.Ceil(q*float64(len(values))-1e-9)), 1)-1]
}

// An Estimate is a predicted value, in an interval meant to hold the truth 19
// times in 20.
type Estimate struct {
	Value, Low, High float64
	// Declined, unless empty, says why there is no value.
	Declined string
}

// miss returns the factor by which a measured value lies outside the interval,
// which is 1 if it lies inside, or there is nothing to compare.
func (e Estimate) miss(measured float64) float64 {
	if !(measured > 0 && e.Low > 0) {
		return 1
	}
	return max(e.Low/measured, measured/e.High, 1)
}

// Spread returns the middle and the interval of something that each replay gives.
func Spread(outcomes []Outcome, of func(*Outcome) float64) Estimate {
	values := make([]float64, len(outcomes))
	for i := range outcomes {
		values[i] = of(&outcomes[i])
	}
	return Estimate{Value: nearestRank(values, 0.5), Low: nearestRank(values, 0.025), High: nearestRank(values, 0.975)}
}

// Strain returns the spread of [Outcome.Strain].
func Strain(outcomes []Outcome) Estimate {
	return Spread(outcomes, func(o *Outcome) float64 { return o.Strain })
}
