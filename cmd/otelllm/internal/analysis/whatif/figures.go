package whatif

import (
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// A Figure is something that is measured of a run, whether real or replayed.
type Figure int

// The first NumTimes figures are in seconds: the time to the first token, every gap between
// two outputs, and the end-to-end time of the requests that ran to their end.
const (
	FirstTokenMean Figure = iota
	FirstTokenP99
	GapMean
	GapP99
	EndToEndMean
	EndToEndP99
	// HitRate is the share of the prompts' tokens that the prefix cache held.
	HitRate
	// Met is the share of requests that met the SLO, and Strain the factor by which its
	// limits would have to grow for 99% to meet it.
	Met
	Strain
	// Only a replay has the rest. RanShort is 1 if it ever lacked KV blocks.
	RanShort
	// PeakTokens and PeakSequences are the most that one of its steps had.
	PeakTokens
	PeakSequences
	// LargerBatches is the share of its time that went to larger batches than any recorded,
	// and farSteps to steps that are far larger in some way.
	LargerBatches
	farSteps
	// stepSize is the mean tokens of a step.
	stepSize
	numFigures

	NumTimes = HitRate
)

// String is a time's path in JSON.
func (f Figure) String() string {
	return [...]string{"ttft_s.mean", "ttft_s.p99", "itl_s.mean", "itl_s.p99", "e2e_s.mean", "e2e_s.p99"}[f]
}

// An Outcome is how one run went. A time of which it had no case is NaN.
type Outcome [numFigures]float64

// An Estimate is a predicted value, in an interval meant to hold the truth 19
// times in 20.
type Estimate struct {
	Value, Low, High float64
	// Declined, unless empty, says why there is no value.
	Declined string
}

// A Prediction is what some settings would give.
type Prediction struct {
	Settings Settings
	Figures  [numFigures]Estimate
	// Outcomes are the replays from which the figures come.
	Outcomes []Outcome
}

// Declined reports whether the prediction has no figure at all.
func (p *Prediction) Declined() bool { return p.Outcomes == nil }

func declined(settings Settings, why string) Prediction {
	p := Prediction{Settings: settings}
	for figure := range p.Figures {
		p.Figures[figure].Declined = why
	}
	return p
}

// spread returns the middle and the interval of each figure.
func spread(settings Settings, outcomes []Outcome) Prediction {
	p, values := Prediction{Settings: settings, Outcomes: outcomes}, make(series, len(outcomes))
	for figure := range p.Figures {
		for i := range outcomes {
			values[i] = outcomes[i][figure]
		}
		p.Figures[figure] = Estimate{Value: values.quantile(0.5), Low: values.quantile(0.025), High: values.quantile(0.975)}
	}
	return p
}

// A series has a value for each request or replay. Its statistics are NaN if it is empty.
type series []float64

func (s series) mean() (mean float64) {
	for _, value := range s {
		mean += value
	}
	return mean / float64(len(s))
}

// variance is that of the means of n values in a row.
func (s series) variance(n int) (variance float64) {
	mean := s.mean()
	for stretch := range slices.Chunk(s[:len(s)/n*n], n) {
		variance += math.Pow(stretch.mean()-mean, 2) / float64(len(s)/n)
	}
	return variance
}

// quantile sorts the series, and goes by the nearest rank.
func (s series) quantile(q float64) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	slices.Sort(s)
	return s[max(int(math.Ceil(q*float64(len(s))-1e-9)), 1)-1]
}

// A score gathers an [Outcome]. It has only the parts of [analysis.Stats] that are
// predicted, since a search scores thousands of replays.
type score struct {
	firstTokens, endToEnds, strains series
	gaps                            analysis.Distribution
	judged, met, prompt, cached     float64
}

// add takes a request that was served.
func (s *score) add(r *spans.Request, slo spans.SLO) {
	if took, known := r.TimeToFirstToken(); known {
		s.firstTokens = append(s.firstTokens, took.Seconds())
	}
	if took, known := r.EndToEnd(); known && r.Outcome.Success() {
		s.endToEnds = append(s.endToEnds, took.Seconds())
	}
	if result := slo.Judge(r).Result; result.Judged() {
		s.judged, s.strains = s.judged+1, append(s.strains, slo.Strain(r))
		if result == spans.SLOMet {
			s.met++
		}
	}
	s.prompt, s.cached = s.prompt+float64(r.PromptTokens.Value), s.cached+float64(r.CachedTokens.Value)
}

func (s *score) fill(o *Outcome) {
	o[FirstTokenMean], o[FirstTokenP99] = s.firstTokens.mean(), s.firstTokens.quantile(0.99)
	o[GapMean], o[GapP99] = s.gaps.Mean().Seconds(), s.gaps.Quantile(0.99).Seconds()
	o[EndToEndMean], o[EndToEndP99] = s.endToEnds.mean(), s.endToEnds.quantile(0.99)
	o[HitRate], o[Met], o[Strain] = s.cached/max(s.prompt, 1), s.met/max(s.judged, 1), s.strains.quantile(0.99)
	if s.gaps.Empty() {
		o[GapMean], o[GapP99] = math.NaN(), math.NaN()
	}
}

// measure returns how the real run went, for the requests that a replay counts.
func (p *Predictor) measure() (o Outcome) {
	var sum score
	for _, r := range p.requests {
		if r.counted {
			sum.add(r.record, p.SLO)
		}
	}
	for _, step := range p.Steps {
		for _, gaps := range step.Gaps {
			sum.gaps.Add(gaps.Total/time.Duration(max(gaps.Count, 1)), float64(gaps.Count))
		}
	}
	sum.fill(&o)
	return o
}
