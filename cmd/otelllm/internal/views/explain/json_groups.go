package explain

import (
	"bufio"
	"io"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A groupLine has null for what is not known, or not the same in all of the group.
type groupLine struct {
	Model  *string `json:"model"`
	Engine *string `json:"engine"`
	Run    *string `json:"run"`
	Host   *string `json:"host"`
	// Tenant is only in the lines of tenants, and Session in those of sessions.
	Session  *string   `json:"session,omitempty"`
	Tenant   *string   `json:"tenant,omitempty"`
	Start    time.Time `json:"start"`
	Duration float64   `json:"duration_s"`
	Sampled  bool      `json:"sampled"`
	Notes    []string  `json:"notes"`
	*diagnosis

	Requests     float64                   `json:"requests"`
	Open         int                       `json:"open_requests"`
	Outcomes     map[spans.Outcome]float64 `json:"outcomes"`
	Preemptions  float64                   `json:"preemptions"`
	PromptTokens *float64                  `json:"prompt_tokens"`
	CachedTokens *float64                  `json:"cached_tokens"`
	OutputTokens *float64                  `json:"output_tokens"`
	Wasted       map[string]float64        `json:"wasted_tokens"`
	HitRate      *float64                  `json:"cache_hit_rate"`
	PossibleRate *float64                  `json:"cache_possible_rate"`
	Missed       map[spans.Reason]float64  `json:"missed_tokens,omitempty"`
	Throughput   *float64                  `json:"output_tokens_per_s"`
	Goodput      *float64                  `json:"goodput_per_s"`
	Met          *float64                  `json:"slo_met"`
	Busy         *float64                  `json:"busy"`
	EngineShare  *float64                  `json:"engine_share"`
	Steps        float64                   `json:"steps"`

	Queue      *spread `json:"queue_s"`
	FirstToken *spread `json:"ttft_s"`
	Gap        *spread `json:"itl_s"`
	WorstGap   *spread `json:"worst_gap_s"`
	PerToken   *spread `json:"time_per_token_s"`
	EndToEnd   *spread `json:"e2e_s"`
	ReplySize  *spread `json:"reply_tokens"`
	StepTime   *spread `json:"step_s"`
	BatchSize  *spread `json:"batch_size"`
	KVUsage    *spread `json:"kv_usage"`

	Causes  []meanDelay            `json:"causes"`
	Slowest map[string][]meanDelay `json:"slowest_causes"`
	Tenants []tenant               `json:"tenants"`
}

// A diagnosis is in the lines of whole engines.
type diagnosis struct {
	Verdict   string               `json:"verdict"`
	Findings  []finding            `json:"findings"`
	Fine      []findings.Kind      `json:"fine"`
	Unchecked []findings.Unchecked `json:"unchecked"`
}

type finding struct {
	Kind     findings.Kind  `json:"kind"`
	Reason   *string        `json:"reason"`
	Since    *time.Time     `json:"since"`
	Lost     float64        `json:"lost_s"`
	Requests float64        `json:"requests"`
	Examples []string       `json:"examples"`
	Engines  []string       `json:"engines"`
	Summary  string         `json:"summary"`
	Remedy   *string        `json:"remedy"`
	Gain     *findings.Gain `json:"gain"`
}

type spread struct {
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
	HitRate      *float64 `json:"cache_hit_rate"`
	PossibleRate *float64 `json:"cache_possible_rate"`
}

// writeGroupLines prints a line of JSON for each group.
func writeGroupLines(w io.Writer, runs []*analysis.Run, by string) error {
	out, whole := bufio.NewWriter(w), analysis.NewGroup(runs...)
	var diagnosed findings.Diagnosis
	if requestKeys[by] == nil {
		diagnosed = findings.Diagnose(analysis.Fleets(runs))
	}
	for _, g := range split(whole, by) {
		l := newGroupLine(Overview{g})
		l.EngineShare = orNull(g.EngineShare(whole.Stats))
		l.Tenant, l.Session = orNull(g.Key, by == "tenant"), orNull(g.Key, by == "session")
		if diagnosed != nil {
			l.diagnosis = newDiagnosis(Overview{g}, replayed(diagnosed, g.Runs...))
		}
		if err := human.WriteJSONLine(out, l); err != nil {
			return err
		}
	}
	return out.Flush()
}

func newGroupLine(o Overview) groupLine {
	rate := func(t analysis.Total) *float64 {
		rate, _, ok := o.Rate(t)
		return orNull(rate, ok && t.Untold == 0)
	}
	alike := func(of func(*analysis.Run) string) *string { return text(common(o.Runs, of)) }
	met, _, _, judged := o.MetShare()
	l := groupLine{
		Model: alike(func(r *analysis.Run) string { return r.Engine.Model }), Engine: alike(func(r *analysis.Run) string { return r.Engine.Name }),
		Run: alike(func(r *analysis.Run) string { return r.Engine.Run }), Host: alike(func(r *analysis.Run) string { return r.Host }),
		Start: o.From.UTC(), Duration: seconds(o.Period()), Notes: o.Notes(),
		Sampled:  !o.Sampling.Complete() || o.Gap.Sampled() || slices.ContainsFunc(o.Runs, sampledByCallers),
		Requests: o.Requests.Value, Open: o.Open.Count(), Outcomes: map[spans.Outcome]float64{}, Preemptions: o.Preemptions.Value,
		PromptTokens: told(o.PromptTokens), CachedTokens: orNull(o.CachedTokens.Value, o.SoughtTokens.Value > 0), OutputTokens: told(o.OutputTokens),
		Wasted: map[string]float64{
			"unfinished": o.Waste.Unfinished.Value, "recomputed": o.Waste.Recomputed.Value, "rejected_drafts": o.Waste.RejectedDrafts.Value,
		},
		HitRate: orNull(o.HitRate()), PossibleRate: orNull(o.PossibleRate()), Missed: map[spans.Reason]float64{},
		Throughput: rate(o.Emitted), Goodput: rate(o.Good), Met: orNull(met, judged),
		Busy: orNull(o.Busy.Mean(), !math.IsNaN(o.Busy.Mean())), Steps: o.Steps.Count.Value,
		Queue: newSpread(&o.Queue, 1e9), FirstToken: newSpread(&o.FirstToken, 1e9), Gap: newSpread(&o.Gap, 1e9),
		WorstGap: newSpread(&o.WorstGap, 1e9), PerToken: newSpread(&o.PerToken, 1e9), EndToEnd: newSpread(&o.EndToEnd, 1e9),
		ReplySize: newSpread(&o.ReplySize, 1), StepTime: newSpread(&o.Steps.Time, 1e9),
		BatchSize: newSpread(&o.Steps.BatchSize, 1), KVUsage: newSpread(&o.Steps.KVUsage, 1),
		Causes: meanDelays(o.All()), Tenants: []tenant{}, Slowest: map[string][]meanDelay{},
	}
	for m, name := range map[analysis.Measure]string{analysis.FirstToken: "ttft", analysis.WorstGap: "worst_gap", analysis.Whole: "e2e"} {
		l.Slowest[name] = meanDelays(o.Bands(m, 0.99, 1)[0])
	}
	for reason, tokens := range o.MissedTokens {
		l.Missed[reason] = tokens.Value
	}
	for outcome, n := range o.Outcomes {
		l.Outcomes[outcome] = n.Value
	}
	for _, t := range o.Tenants() {
		l.Tenants = append(l.Tenants, tenant{
			Tenant: t.Key, Requests: t.Requests.Value, Caused: o.Caused(t).Value, Suffered: t.Suffered().Value,
			PromptTokens: told(t.PromptTokens), OutputTokens: told(t.OutputTokens), EngineTime: orNull(t.EngineTime.Value, t.EngineTime.Value > 0),
			HitRate: orNull(t.HitRate()), PossibleRate: orNull(t.PossibleRate()),
		})
	}
	return l
}

func newDiagnosis(o Overview, report *findings.Report) *diagnosis {
	d := &diagnosis{o.Verdict(report), []finding{}, append([]findings.Kind{}, report.Fine...), append([]findings.Unchecked{}, report.Unchecked...)}
	for _, f := range report.Findings {
		line := finding{
			Kind: f.Kind, Reason: text(f.Reason), Since: orNull(f.Since.UTC(), !f.Since.IsZero()), Lost: seconds(f.Lost), Requests: f.Requests,
			Examples: []string{}, Summary: f.Summary, Remedy: text(f.Remedy), Gain: f.Gain,
		}
		for _, r := range f.Examples {
			line.Examples = append(line.Examples, analysis.Name(r))
		}
		for _, run := range f.Runs {
			line.Engines = append(line.Engines, run.Label)
		}
		d.Findings = append(d.Findings, line)
	}
	return d
}

func sampledByCallers(run *analysis.Run) bool {
	return slices.ContainsFunc(run.Losses, func(l spans.Loss) bool { return l.Reason == spans.LossCallerUnsampled })
}

func told(t analysis.Total) *float64 { return orNull(t.Value, t.Untold == 0) }

func newSpread[T time.Duration | float64](d *analysis.DistributionOf[T], unit float64) *spread {
	if d.Empty() {
		return nil
	}
	quantile := func(q float64) *float64 {
		_, _, ok := d.Bounds(q)
		return orNull(float64(d.Quantile(q))/unit, ok)
	}
	return &spread{float64(d.Mean()) / unit, quantile(0.5), quantile(0.9), quantile(0.99), float64(d.Max) / unit}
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
