package explain

import (
	"bufio"
	"io"
	"slices"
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
		if err := human.WriteJSONLine(out, newRunLine(Overview{analysis.NewGroup(run)})); err != nil {
			return err
		}
	}
	return out.Flush()
}

func newRunLine(o Overview) runLine {
	rate := func(t analysis.Total) *float64 {
		rate, _, ok := o.Rate(t)
		return orNull(rate, ok && t.Untold == 0)
	}
	met, _, _, judged := o.MetShare()
	engine := o.Runs[0].Engine
	l := runLine{
		Model: engine.Model, Engine: engine.Name, Run: engine.Run, Start: o.From.UTC(), Duration: seconds(o.Period()),
		Sampled: !o.Sampling.Complete() || o.Gap.Sampled() || slices.ContainsFunc(o.Runs, sampledByCallers), Notes: o.Notes(),
		Requests: o.Requests.Value, Open: o.Open.Count(), Outcomes: map[spans.Outcome]float64{},
		PromptTokens: told(o.PromptTokens), OutputTokens: told(o.OutputTokens),
		Throughput: rate(o.Emitted), Goodput: rate(o.Good), Met: orNull(met, judged),
		Queue: newLatency(&o.Queue), FirstToken: newLatency(&o.FirstToken), Gap: newLatency(&o.Gap),
		WorstGap: newLatency(&o.WorstGap), PerToken: newLatency(&o.PerToken), EndToEnd: newLatency(&o.EndToEnd),
		Causes: meanDelays(o.All()), Tenants: []tenant{}, Slowest: map[string][]meanDelay{},
	}
	for m, name := range map[analysis.Measure]string{analysis.FirstToken: "ttft", analysis.WorstGap: "worst_gap", analysis.Whole: "e2e"} {
		l.Slowest[name] = meanDelays(o.Bands(m, 0.99, 1)[0])
	}
	for outcome, n := range o.Outcomes {
		l.Outcomes[outcome] = n.Value
	}
	if o.Runs[0].Tenant != "" {
		return l // What the others lost to this one is in requests that were left out.
	}
	for _, t := range o.Tenants() {
		l.Tenants = append(l.Tenants, tenant{
			Tenant: t.Key, Requests: t.Requests.Value, Caused: o.Blamed[t.Key].Value, Suffered: t.Suffered().Value,
			PromptTokens: told(t.PromptTokens), OutputTokens: told(t.OutputTokens), EngineTime: orNull(t.EngineTime.Value, t.EngineTime.Value > 0),
		})
	}
	return l
}

func sampledByCallers(run *analysis.Run) bool {
	return slices.ContainsFunc(run.Losses, func(l spans.Loss) bool { return l.Reason == spans.LossCallerUnsampled })
}

func told(t analysis.Total) *float64 { return orNull(t.Value, t.Untold == 0) }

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
	if !band.Known {
		return nil
	}
	for _, cause := range band.Causes.Largest() {
		spent, _ := band.Portion(band.Causes[cause])
		delays = append(delays, meanDelay{cause, seconds(spent)})
	}
	return delays
}
