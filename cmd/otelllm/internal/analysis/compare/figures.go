package compare

import (
	"math"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
)

// A definition works a figure out from a part of one side. That is NaN if the part lacks it.
type definition struct {
	name, title, unit string
	traits            traits
	of                func(*part) float64
}

// isRate is true where more is better.
func (d definition) isRate() bool { return strings.HasSuffix(d.unit, "/s") }

// traits make a figure noisier than its blocks show.
type traits int

const (
	steady traits = 0
	tail   traits = 1 // a high percentile
	byLuck traits = 2 // one that follows how requests happened to arrive
)

var (
	performance = []definition{
		{"ttft_p50_s", "first token, p50", "s", byLuck, func(p *part) float64 { return quantile(&p.FirstToken, 0.5) }},
		{"ttft_p99_s", "first token, p99", "s", tail | byLuck, func(p *part) float64 { return quantile(&p.FirstToken, 0.99) }},
		{"itl_p50_s", "inter-token gap, p50", "s", steady, func(p *part) float64 { return quantile(&p.Gap, 0.5) }},
		{"itl_p99_s", "inter-token gap, p99", "s", tail, func(p *part) float64 { return quantile(&p.Gap, 0.99) }},
		{"time_per_token_p50_s", "time per token, p50", "s", steady, func(p *part) float64 { return quantile(&p.PerToken, 0.5) }},
		{"worst_gap_p50_s", "worst gap, p50", "s", steady, func(p *part) float64 { return quantile(&p.WorstGap, 0.5) }},
		{"worst_gap_p99_s", "worst gap, p99", "s", tail, func(p *part) float64 { return quantile(&p.WorstGap, 0.99) }},
		{"e2e_p50_s", "end to end, p50", "s", byLuck, func(p *part) float64 { return quantile(&p.EndToEnd, 0.5) }},
		{"e2e_p99_s", "end to end, p99", "s", tail | byLuck, func(p *part) float64 { return quantile(&p.EndToEnd, 0.99) }},
		{"output_tokens_per_s", "throughput", "tokens/s", byLuck, func(p *part) float64 { return p.rate(p.Emitted) }},
		{"goodput_per_s", "goodput", "requests/s", byLuck, func(p *part) float64 { return p.rate(p.Good) }},
	}
	traffic = []definition{
		{"arrivals_per_s", "the arrival rate", "requests/s", steady, func(p *part) float64 { return ratio(p.Requests.Value, p.arriving) }},
		{"mean_prompt_tokens", "the mean prompt", "tokens", steady, func(p *part) float64 { return mean(&p.PromptSize) }},
		{"mean_output_tokens", "the mean reply", "tokens", steady, func(p *part) float64 { return mean(&p.ReplySize) }},
	}
)

func quantile(d *analysis.Distribution, q float64) float64 {
	if d.Empty() {
		return math.NaN()
	}
	return d.Quantile(q).Seconds()
}

func mean(d *analysis.DistributionOf[float64]) float64 { return ratio(d.Mean()*d.Count(), d.Count()) }

func (p *part) rate(t analysis.Total) float64 {
	if t.Untold > 0 && t.Value == 0 {
		return math.NaN()
	}
	return ratio(t.Value, p.seconds)
}

func ratio(above, below float64) float64 {
	if below == 0 {
		return math.NaN()
	}
	return above / below
}
