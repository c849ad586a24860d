package explain

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// writeGroupLines prints a line of JSON for each group.
func writeGroupLines(w io.Writer, runs []*analysis.Run, by string, details bool) error {
	whole := analysis.NewGroup(runs...)
	diagnosis := sync.OnceValue(func() findings.Diagnosis { return findings.Diagnose(runs).Replay() })
	for _, g := range split(whole, by) {
		o := Overview{g}
		var own human.Object
		switch {
		case by == "tenant":
			own = human.Object{{"tenant", g.Key}}
		case by == "session":
			_, inEngine, between := pauses(g.Members)
			own = human.Object{{"session", g.Key}, {"in_engine_s", inEngine}, {"between_turns_s", between}}
		case details:
			own = append(o.diagnosisJSON(diagnosis().Of(g.Runs...)), o.detailsJSON()...)
		default:
			own = o.diagnosisJSON(diagnosis().Of(g.Runs...))
		}
		if err := slices.Concat(o.originJSON(), own, o.figuresJSON(whole)).WriteLine(w); err != nil {
			return err
		}
	}
	return nil
}

// originJSON has null for what is not the same in all of the group.
func (o Overview) originJSON() human.Object {
	alike := func(of func(*analysis.Run) string) any { return human.OrNull(common(o.Runs, of)) }
	return human.Object{
		{"model", alike(func(r *analysis.Run) string { return r.Engine.Model })},
		{"engine", alike(func(r *analysis.Run) string { return r.Engine.Name })},
		{"run", alike(func(r *analysis.Run) string { return r.Engine.Run })},
		{"host", alike(func(r *analysis.Run) string { return r.Host })},
	}
}

// figuresJSON has null for what is not known.
func (o Overview) figuresJSON(whole *analysis.Group) human.Object {
	sampled := o.Sampling.Sampled+o.Sampling.Kept > 0 || o.Gap.Sampled() || slices.ContainsFunc(o.Runs, sampledByCallers)
	throughput, margin, rated := o.Rate(o.Emitted)
	goodput, _, _ := o.Rate(o.Good)
	met, _, _, judged := o.Met.ShareOf(o.Judged)
	tenant := func(t *analysis.Group) human.Object {
		return human.Object{
			{"tenant", t.Key}, {"requests", t.Requests.Value}, {"prompt_tokens", told(t.PromptTokens)}, {"output_tokens", told(t.OutputTokens)},
			{"engine_s", human.OrNull(t.EngineTime.Value)}, {"delay_caused_s", o.Caused(t).Value}, {"delay_suffered_s", t.Suffered().Value},
			{"delay_suffered_from_s", totalsJSON(t.Blamed, 1)},
			{"cache_hit_rate", human.Known(t.HitRate())}, {"cache_possible_rate", human.Known(t.PossibleRate())},
		}
	}
	return human.Object{
		{"start", o.From.UTC()},
		{"duration_s", o.Period()},
		{"sampled", sampled},
		{"margins", human.Only(sampled, human.Object{{"requests", o.Requests.Margin()}, {"output_tokens_per_s", human.Known(margin, rated)}})},
		{"notes", o.Notes()},
		{"requests", o.Requests.Value},
		{"open_requests", o.Open.Count()},
		{"outcomes", totalsJSON(o.Outcomes, 1)},
		{"preemptions", o.Preemptions.Value},
		{"prompt_tokens", told(o.PromptTokens)},
		{"cached_tokens", human.Known(o.CachedTokens.Value, o.SoughtTokens.Value > 0)},
		{"output_tokens", told(o.OutputTokens)},
		{"wasted_tokens", human.Object{{"unfinished", o.Unfinished.Value}, {"recomputed", o.Recomputed.Value}, {"rejected_drafts", o.RejectedDrafts.Value}}},
		{"cache_hit_rate", human.Known(o.HitRate())},
		{"cache_possible_rate", human.Known(o.PossibleRate())},
		{"missed_tokens", human.Known(totalsJSON(o.MissedTokens, 1), o.Fingerprinted.Value > 0)},
		{"output_tokens_per_s", human.Known(throughput, rated && o.Emitted.Untold == 0)},
		{"goodput_per_s", human.Known(goodput, rated)},
		{"slo_met", human.Known(met, judged && !o.Sampling.OnlyKept())},
		{"busy", o.Busy()},
		{"engine_share", o.EngineTime.Value / whole.EngineTime.Value},
		{"steps", o.Steps.Count.Value},
		{"queue_s", spreadJSON(&o.Queue)},
		{"ttft_s", spreadJSON(&o.FirstToken)},
		{"itl_s", spreadJSON(&o.Gap)},
		{"worst_gap_s", spreadJSON(&o.WorstGap)},
		{"time_per_token_s", spreadJSON(&o.PerToken)},
		{"e2e_s", spreadJSON(&o.EndToEnd)},
		{"reply_tokens", spreadJSON(&o.ReplySize)},
		{"step_s", spreadJSON(&o.Steps.Time)},
		{"batch_size", spreadJSON(&o.Steps.BatchSize)},
		{"kv_usage", spreadJSON(&o.Steps.KVUsage)},
		{"causes", causesJSON(o.All())},
		{"slowest_causes", byMeasure(func(m analysis.Measure) any { return causesJSON(o.Slowest(m)) })},
		{"tenants", human.Each(o.Tenants(), tenant)},
	}
}

func (o Overview) diagnosisJSON(report *findings.Report) human.Object {
	unchecked := func(u findings.Check) human.Object { return human.Object{{"kind", u.Kind}, {"needs", u.Needs}} }
	return human.Object{
		{"verdict", o.Verdict(report)},
		{"findings", human.Each(report.Findings, findingJSON)},
		{"fine", report.Fine},
		{"unchecked", human.Each(report.Unchecked, unchecked)},
	}
}

func findingJSON(f findings.Finding) human.Object {
	var gain any
	if g := f.Gain; g != nil {
		gain = human.Object{
			{"setting", g.Setting}, {"value", g.Value}, {"figure", g.Figure.String()},
			{"measured", g.Measured}, {"predicted", g.Predicted.Value}, {"low", g.Predicted.Low}, {"high", g.Predicted.High},
		}
	}
	return human.Object{
		{"kind", f.Kind}, {"reason", human.OrNull(f.Reason)}, {"since", human.Known(f.Since.UTC(), !f.Since.IsZero())},
		{"lost_s", f.Lost}, {"requests", f.Requests}, {"examples", human.Each(f.Examples, analysis.Name)},
		{"engines", human.Each(f.Runs, func(r *analysis.Run) string { return r.Label })},
		{"summary", f.Summary}, {"remedy", human.OrNull(f.Remedy)}, {"gain", gain},
	}
}

// detailsJSON has what only --details prints. Its times are means.
func (o Overview) detailsJSON() human.Object {
	budget := func(b *analysis.Band) any { return human.Known(totalsJSON(b.Parts(), b.Count.Value), b.Known) }
	culprit := func(c analysis.Culprit) human.Object {
		return human.Object{{"id", c.ID}, {"tenant", human.OrNull(c.Tenant)}, {"cause", c.Cause}, {"victims", c.Victims}, {"cost_s", human.OrNull(c.Total)}}
	}
	rank := func(r analysis.Rank) human.Object {
		return human.Object{{"rank", r.Number}, {"forward_s", r.Mean}, {"steps", r.Steps}, {"slowest_in", r.Slowest}}
	}
	a := &o.Runs[0].Anatomy
	return human.Object{
		{"budget_s", budget(o.All())},
		{"slowest_budget_s", budget(o.Slowest(analysis.Whole))},
		{"worst", byMeasure(func(m analysis.Measure) any { return human.Each(o.ranking(m), analysis.Name) })},
		{"culprits", human.Each(o.Culprits(listed), culprit)},
		{"phases_s", totalsJSON(a.Phases, float64(a.Steps))},
		{"operators_s", totalsJSON(a.Operators, float64(a.Itemized))},
		{"ranks", human.Each(a.Ranks(), rank)},
	}
}

func byMeasure(of func(analysis.Measure) any) human.Object {
	return human.Object{{"e2e", of(analysis.Whole)}, {"ttft", of(analysis.FirstToken)}, {"worst_gap", of(analysis.WorstGap)}}
}

func sampledByCallers(run *analysis.Run) bool {
	return slices.ContainsFunc(run.Losses, func(l spans.Loss) bool { return l.Reason == spans.LossCallerUnsampled })
}

func told(t analysis.Total) any { return human.Known(t.Value, t.Untold == 0) }

// totalsJSON divides each total by a count.
func totalsJSON[K cmp.Ordered](totals analysis.Totals[K], count float64) map[string]float64 {
	values := map[string]float64{}
	for key, total := range totals {
		values[fmt.Sprint(key)] = total.Value / count
	}
	return values
}

func spreadJSON[T time.Duration | float64](d *analysis.DistributionOf[T]) any {
	quantile := func(q float64) any {
		_, _, ok := d.Bounds(q)
		return human.Known(d.Quantile(q), ok)
	}
	return human.Known(human.Object{{"mean", d.Mean()}, {"p50", quantile(0.5)}, {"p90", quantile(0.9)}, {"p99", quantile(0.99)}, {"max", d.Max}}, !d.Empty())
}

func causesJSON(band *analysis.Band) any {
	return human.Known(human.Each(band.Causes.Largest(), func(cause spans.Cause) human.Object {
		spent, _ := band.Portion(band.Causes[cause])
		return human.Object{{"cause", cause}, {"seconds", spent}}
	}), band.Known)
}
