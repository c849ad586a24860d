package explain

import (
	"bufio"
	"io"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// writeRequestLines prints a line of JSON for each request.
func writeRequestLines(w io.Writer, runs []*analysis.Run) error {
	out := bufio.NewWriter(w)
	for _, run := range runs {
		for _, r := range run.All() {
			if err := requestJSON(run, r).WriteLine(out); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

// requestJSON has null for what is not known, or does not apply.
func requestJSON(run *analysis.Run, r *spans.Request) human.Object {
	_, wait, came := analysis.FirstToken.Of(r)
	culprit, _ := r.WorstGap.Culprit()
	main, _ := r.MainCause()
	budget := map[string]float64{}
	for part, spent := range r.Budget.All() {
		budget[part.String()] = float64(spent) / 1e9
	}
	cause := func(d spans.Delay) human.Object {
		return human.Object{
			{"cause", d.Cause}, {"seconds", d.Time}, {"by", human.OrNull(d.By)}, {"by_tenant", human.OrNull(d.ByTenant)},
			{"ttft_s", human.Known(d.ToFirstToken, came)}, {"by_s", human.IfSet(d.ByTime)}, {"reason", human.IfSet(d.Reason)}, {"where", human.IfSet(d.Where)},
		}
	}
	c := &r.Cache
	cache := human.Object{
		{"cached_tokens", r.CachedTokens.Value}, {"missed_tokens", human.Known(c.MissedTokens.Get())}, {"at_token", human.Known(c.AtToken.Get())},
		{"reason", human.IfSet(c.Reason)}, {"part", human.IfSet(c.Part)}, {"replica", human.IfSet(c.Replica)}, {"estimated", human.IfSet(c.Estimated)},
	}
	return human.Object{
		{"id", analysis.Name(r)},
		{"outcome", analysis.Outcome(r)},
		{"e2e_s", r.Duration()},
		{"budget_s", budget},
		{"worst_gap_s", human.Known(r.LongestGap())},
		{"culprit_id", human.OrNull(culprit.ID)},
		{"ttft_s", human.Known(wait, came)},
		{"tenant", human.OrNull(r.Tenant)},
		{"cause", human.OrNull(main.Cause)},
		{"causes", human.Each(r.Causes, cause)},
		{"causes_estimated", r.CausesEstimated},
		{"worst_gap_cause", human.OrNull(r.WorstGap.Cause)},
		{"engine_s", human.OrNull(r.EngineTime)},
		{"summary", human.OrNull(r.Summary())},
		{"state", human.Only(analysis.IsOpen(r), analysis.State(r))},
		{"waiting_for", human.IfSet(r.WaitingFor)},
		{"start", r.Arrived.UTC()},
		{"finished_s", human.Known(r.EndToEnd())},
		{"trace_id", human.Known(r.Span.TraceID.String(), r.Span.TraceID.IsValid())},
		{"error_type", human.OrNull(r.ErrorType)},
		{"prompt_tokens", human.Known(r.PromptTokens.Get())},
		{"output_tokens", human.Known(r.OutputTokens.Get())},
		{"model", run.Engine.Model},
		{"engine", run.Engine.Name},
		{"host", human.OrNull(run.Host)},
		{"session", human.OrNull(r.SessionID())},
		{"cache", human.Known(cache, r.CachedTokens.Known)},
	}
}
