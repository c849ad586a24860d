package explain

import (
	"bufio"
	"io"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A runLine has null for what is not known.
type runLine struct {
	Model    string    `json:"model"`
	Engine   string    `json:"engine"`
	Run      string    `json:"run"`
	Start    time.Time `json:"start"`
	Duration float64   `json:"duration_s"`
	Sampled  bool      `json:"sampled"`
	Notes    []string  `json:"notes"`

	Requests     float64                   `json:"requests"`
	Open         int                       `json:"open_requests"`
	Outcomes     map[spans.Outcome]float64 `json:"outcomes"`
	PromptTokens *float64                  `json:"prompt_tokens"`
	OutputTokens *float64                  `json:"output_tokens"`
	Throughput   *float64                  `json:"output_tokens_per_s"`
	Goodput      *float64                  `json:"goodput_per_s"`
	Met          *float64                  `json:"slo_met"`

	Queue      *latency `json:"queue_s"`
	FirstToken *latency `json:"ttft_s"`
	Gap        *latency `json:"itl_s"`
	WorstGap   *latency `json:"worst_gap_s"`
	PerToken   *latency `json:"time_per_token_s"`
	EndToEnd   *latency `json:"e2e_s"`

	Causes  []meanDelay            `json:"causes"`
	Slowest map[string][]meanDelay `json:"slowest_causes"`
	Tenants []tenant               `json:"tenants"`
}

type latency struct {
	Mean float64  `json:"mean"`
	P50  *float64 `json:"p50"`
	P90  *float64 `json:"p90"`
	P99  *float64 `json:"p99"`
	Max  float64  `json:"max"`
}

type meanDelay struct {
	Cause   spans.Cause `json:"cause"`
	Seconds float64     `json:"seconds"`
}

type tenant struct {
	Tenant       string   `json:"tenant"`
	Requests     float64  `json:"requests"`
	PromptTokens *float64 `json:"prompt_tokens"`
	OutputTokens *float64 `json:"output_tokens"`
	EngineTime   *float64 `json:"engine_s"`
	Caused       float64  `json:"delay_caused_s"`
	Suffered     float64  `json:"delay_suffered_s"`
}

// writeRunLines prints a line of JSON for each run.
func writeRunLines(w io.Writer, runs []*analysis.Run) error {
	out := bufio.NewWriter(w)
	for _, run := range runs {
		if err := human.WriteJSONLine(out, newRunLine(NewOverview(run))); err != nil {
			return err
		}
	}
	return out.Flush()
}

func newRunLine(o *Overview) runLine {
	rate := func(t analysis.Total) *float64 {
		rate, _, ok := o.Rate(t)
		return orNull(rate, ok)
	}
	met, _, _, judged := o.MetShare()
	l := runLine{
		Model: o.Engine.Model, Engine: o.Engine.Name, Run: o.Engine.Run, Start: o.Since().UTC(), Duration: seconds(o.Until().Sub(o.Since())),
		Sampled: !o.Sampling.Complete() || o.Gaps.Sampled(), Notes: o.Notes(),
		Requests: o.Summary.Requests.Value, Open: len(o.Open), Outcomes: map[spans.Outcome]float64{},
		PromptTokens: orNull(o.PromptTokens.Value, o.UncountedPrompts == 0), OutputTokens: orNull(o.OutputTokens.Value, o.UncountedOutputs == 0),
		Throughput: rate(o.OutputTokens), Goodput: rate(o.Good), Met: orNull(met, judged),
		Queue: newLatency(o.Queue), FirstToken: newLatency(o.FirstToken), Gap: newLatency(o.Gaps),
		WorstGap: newLatency(o.WorstGap), PerToken: newLatency(o.PerToken), EndToEnd: newLatency(o.EndToEnd),
		Causes: meanDelays(&o.Mean), Tenants: []tenant{},
		Slowest: map[string][]meanDelay{
			"ttft": meanDelays(&o.Slowest[analysis.FirstToken]), "worst_gap": meanDelays(&o.Slowest[analysis.WorstGap]), "e2e": meanDelays(&o.Slowest[analysis.Whole]),
		},
	}
	if o.UncountedOutputs > 0 {
		l.Throughput = nil
	}
	for outcome, n := range o.Outcomes {
		l.Outcomes[outcome] = n.Value
	}
	for _, t := range o.Tenants {
		l.Tenants = append(l.Tenants, tenant{
			Tenant: t.Name, Requests: t.Requests.Value, Caused: t.Caused.Value, Suffered: t.Suffered.Value,
			PromptTokens: orNull(t.PromptTokens.Value, t.UncountedPrompts == 0), OutputTokens: orNull(t.OutputTokens.Value, t.UncountedOutputs == 0),
			EngineTime: orNull(t.EngineTime.Value, t.EngineTime.Value > 0),
		})
	}
	return l
}

func newLatency(d *analysis.Distribution) *latency {
	if d.Empty() {
		return nil
	}
	quantile := func(q float64) *float64 {
		_, _, ok := d.Bounds(q)
		return orNull(seconds(d.Quantile(q)), ok)
	}
	return &latency{seconds(d.Mean()), quantile(0.5), quantile(0.9), quantile(0.99), seconds(d.Max)}
}

func meanDelays(band *analysis.Band) (delays []meanDelay) {
	// A field means the same in every line, so a wider tail does not stand in for the 1%.
	if !band.Known || band.From > 0 && band.From < 0.99 {
		return nil
	}
	for _, cause := range band.Causes() {
		spent, _ := band.Cause(cause)
		delays = append(delays, meanDelay{cause, seconds(spent)})
	}
	return delays
}
