package whatif

import (
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/otelllm"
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

// An Outcome is how one run went, whether real or replayed.
type Outcome struct {
	// Seconds is NaN for a figure of which the run had no case.
	Seconds [NumFigures]float64
	// Met is the share of requests that met the SLO. Strain is the factor by which
	// its limits would have to grow for 99% to meet it, so at most 1 if they do.
	Met, Strain float64
	// RanShort is true if a replay ever lacked KV blocks.
	RanShort bool

	farShare float64
}

// A tally gathers an [Outcome], request by request.
type tally struct {
	slo                  otelllm.SLO
	firstToken, endToEnd []float64
	// ratio holds each request's largest time over its limit in the SLO.
	ratio               []float64
	decodeSeconds, gaps float64
}

// add takes a request with its times, counted from its arrival.
func (t *tally) add(r *request, firstToken, lastToken, worstGap float64) {
	if !r.counted {
		return
	}
	t.firstToken = append(t.firstToken, firstToken)
	t.decodeSeconds += lastToken - firstToken
	t.gaps += float64(r.Outputs - 1)
	if r.record.Outcome.Success() {
		t.endToEnd = append(t.endToEnd, lastToken)
	}
	against := func(seconds float64, limit time.Duration) float64 {
		if limit == 0 {
			return 0
		}
		return seconds / limit.Seconds()
	}
	perToken := (lastToken - firstToken) / float64(max(r.Tokens-1, 1))
	t.ratio = append(t.ratio, max(against(firstToken, t.slo.TTFT), against(worstGap, t.slo.WorstGap),
		against(perToken, t.slo.TimePerToken), against(lastToken, t.slo.EndToEnd)))
}

func (t *tally) outcome(gaps *analysis.Distribution) Outcome {
	o := Outcome{Strain: nearestRank(t.ratio, 0.99), Seconds: [NumFigures]float64{
		FirstTokenMean: mean(t.firstToken), FirstTokenP99: nearestRank(t.firstToken, 0.99),
		GapMean: math.NaN(), GapP99: math.NaN(),
		EndToEndMean: mean(t.endToEnd), EndToEndP99: nearestRank(t.endToEnd, 0.99),
	}}
	if t.gaps > 0 {
		o.Seconds[GapMean], o.Seconds[GapP99] = t.decodeSeconds/t.gaps, gaps.Quantile(0.99).Seconds()
	}
	met := slices.DeleteFunc(slices.Clone(t.ratio), func(ratio float64) bool { return ratio > 1 })
	o.Met = float64(len(met)) / float64(len(t.ratio))
	return o
}

// measure returns how the real run went.
func (rec *recording) measure(gaps *analysis.Distribution, slo otelllm.SLO) Outcome {
	t := tally{slo: slo}
	for i := range rec.requests {
		r := &rec.requests[i]
		arrived := r.record.Arrived
		t.add(r, r.record.FirstToken.Sub(arrived).Seconds(), r.record.LastToken.Sub(arrived).Seconds(), r.record.WorstGap.Duration.Seconds())
	}
	return t.outcome(gaps)
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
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
