// Package export writes runs for other tools: as CSV, or as a Perfetto timeline.
package export

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A row pairs values with the names of their columns, so that the header cannot drift from
// them. What was not measured is nil. Scripts read columns by position, so a new one goes at the end.
type row = [][2]any

// cell writes a value so that neither a spreadsheet nor a terminal will run it.
func cell(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case time.Duration:
		return cell(float64(v) / 1e9)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case int, int64:
		return fmt.Sprint(v)
	case time.Time: // A fixed width lets the column sort as text, and parse with one format.
		return v.UTC().Format("2006-01-02T15:04:05.000000000Z")
	default:
		return defuse(human.Text(fmt.Sprint(v)))
	}
}

// formulaSigns start a formula; the wide forms do so in East Asian locales.
const formulaSigns = "=+-@＝＋－＠"

// formulaStart matches a sign wherever a cell may begin. A spreadsheet splits
// lines at its locale's separator, and then does not honor quotes that were
// written for commas. It may also drop the spaces and quotes before the sign.
var formulaStart = regexp.MustCompile(`(^|[,;\t])([ "]*[=+\-@＝＋－＠])`)

// defuse puts an apostrophe before whatever a spreadsheet could run.
func defuse(text string) string {
	if !strings.ContainsAny(text, formulaSigns) {
		return text
	}
	return formulaStart.ReplaceAllString(text, "$1'$2")
}

// measured leaves out a time that clocks have made negative.
func measured(d time.Duration, known bool) any { return human.Known(d, known && d >= 0) }

func origin(engine *spans.Engine, export spans.Export, start time.Time) row {
	return row{{"model", engine.Model}, {"engine", engine.Name}, {"run", engine.Run}, {"trace_id", export.Span.TraceID}, {"weight", export.Weight}, {"start", start}}
}

// RequestsCSV writes a row for each request.
func RequestsCSV(w io.Writer, runs []*analysis.Run) error {
	return writeCSV(w, runs, func(run *analysis.Run, write func(...row)) {
		for _, r := range run.All() {
			write(row{{"id", analysis.Name(r)}, {"parent_id", r.ParentID}}, origin(r.Engine, r.Export, r.Arrived), requestTimes(r), requestCauses(r), row{{"host", run.Host}})
		}
	})
}

func requestTimes(r *spans.Request) row {
	cells := row{
		{"adapter", r.Adapter},
		{"outcome", analysis.Outcome(r)},
		{"error_type", r.ErrorType},
		{"slo", r.Verdict.Result},
		{"estimated", r.Estimated},
		{"prompt_tokens", human.Known(r.PromptTokens.Get())},
		{"cached_tokens", human.Known(r.CachedTokens.Get())},
		{"output_tokens", human.Known(r.OutputTokens.Get())},
		{"preemptions", r.Preemptions},
		{"e2e_s", r.Duration()},
		{"ttft_s", measured(r.TimeToFirstToken())},
		{"queue_s", measured(r.QueueTime())},
		{"prefill_s", measured(r.PrefillTime())},
		{"decode_s", measured(r.DecodeTime())},
		{"time_per_token_s", measured(r.TimePerToken())},
	}
	for part, spent := range r.Budget.All() {
		cells = append(cells, [2]any{"budget_" + part.String() + "_s", spent})
	}
	return cells
}

func requestCauses(r *spans.Request) row {
	gap, explained := &r.WorstGap, len(r.Causes) > 0
	culprit, _ := gap.Culprit()
	main, _ := r.MainCause()
	var steps []string
	for _, run := range r.Steps {
		steps = append(steps, fmt.Sprint(run.First, "..", run.Last)) // A spreadsheet would take 3-12 for a date.
	}
	times := map[spans.Cause]time.Duration{}
	for _, delay := range r.Causes {
		// A cause from a later release has no column, and its time must still add up.
		times[spans.Causes()[delay.Cause.Index()]] += delay.Time
	}
	spent := func(causes ...spans.Cause) (cells row) {
		for _, cause := range causes {
			cells = append(cells, [2]any{"cause_" + string(cause) + "_s", human.Known(times[cause], explained)})
		}
		return cells
	}
	return slices.Concat(row{
		{"worst_gap_s", human.Known(gap.Duration, gap.Token > 0)},
		{"worst_gap_token", human.OrNull(gap.Token)},
		{"worst_gap_step", human.OrNull(gap.Step.Number)},
		{"culprit_id", culprit.ID},
		{"culprit_tokens", human.OrNull(culprit.Tokens)},
		{"steps", strings.Join(steps, " ")},
		{"tenant", r.Tenant},
		{"aliases", strings.Join(r.Aliases, " ")},
		{"cause", main.Cause},
		{"cause_by", main.By},
		{"cause_by_tenant", main.ByTenant},
		{"worst_gap_cause", gap.Cause},
		{"causes_estimated", human.Known(r.CausesEstimated, explained)},
	}, spent(
		spans.CauseOwn, spans.CausePrefill, spans.CauseBatch, spans.CauseSlots, spans.CauseKV, spans.CauseAdapter, spans.CauseStall,
		spans.CauseFrontend, spans.CauseRemoteKV, spans.CauseGrammar, spans.CauseModelLoad, spans.CausePaused, spans.CauseClient, spans.CauseUnknown,
	), row{
		{"engine_s", human.OrNull(r.EngineTime)},
		{"summary", explain.Headline(r)},
	}, spent(spans.CauseCacheMiss, spans.CauseSlowdown, spans.CausePeer), row{
		{"by_s", human.OrNull(main.ByTime)},
		{"cause_reason", main.Reason},
		{"session", r.SessionID()},
		{"missed_tokens", human.Known(r.Cache.MissedTokens.Get())},
		{"miss_reason", r.Cache.Reason},
	})
}

// StepsCSV writes a row for each step. The runs must have whole steps.
func StepsCSV(w io.Writer, runs []*analysis.Run) error {
	return writeCSV(w, runs, func(run *analysis.Run, write func(...row)) {
		for _, step := range run.Steps {
			s := step.Record
			write(row{{"step", s.Number}}, origin(s.Engine, s.Export, s.Start), row{
				{"duration_s", measured(s.Duration(), true)},
				{"error_type", s.ErrorType},
				{"batch_size", s.BatchSize},
				{"prefill_tokens", s.PrefillTokens},
				{"recompute_tokens", s.RecomputeTokens},
				{"decode_tokens", s.DecodeTokens},
				{"output_tokens", s.Tally.OutputTokens},
				{"heaviest_id", s.Heaviest.ID},
				{"heaviest_tokens", human.OrNull(s.Heaviest.Tokens)},
				{"admitted", s.Admitted},
				{"preempted", s.Preempted},
				{"finished", s.Finished},
				{"running", s.Running},
				{"waiting", s.Waiting},
				{"kv_usage", human.Known(s.KVUsage.Get())},
				{"prefix_queries", s.Tally.PrefixCache.Queries},
				{"prefix_hits", s.Tally.PrefixCache.Hits},
				{"draft_tokens", s.Speculation.DraftTokens},
				{"accepted_tokens", s.Speculation.AcceptedTokens()},
				{"schedule_s", measured(s.PhaseTime(semconv.PhaseSchedule).Get())},
				{"forward_s", measured(s.PhaseTime(semconv.PhaseForward).Get())},
				{"sample_s", measured(s.PhaseTime(semconv.PhaseSample).Get())},
				{"stall_s", human.OrNull(s.Stall)},
				{"profiled", s.Profiled},
				{"busy_s", s.Busy()},
				{"slowdown_s", human.OrNull(s.Slowdown)},
				{"reason", s.Reason},
				{"host", run.Host},
			})
		}
	})
}

// OperatorsCSV writes a row for each operator of each profiled step. The runs must
// have whole steps.
func OperatorsCSV(w io.Writer, runs []*analysis.Run) error {
	return writeCSV(w, runs, func(run *analysis.Run, write func(...row)) {
		for _, step := range run.Steps {
			s := step.Record
			for _, o := range s.Operators {
				write(row{{"step", s.Number}}, origin(s.Engine, s.Export, s.Start), row{
					{"operator", o.Name}, {"time_s", o.Time}, {"step_duration_s", measured(s.Duration(), true)},
					{"batch_size", s.BatchSize}, {"prefill_tokens", s.PrefillTokens}, {"host", run.Host},
				})
			}
		}
	})
}

// blank has one row of each kind, so that there is a header even without rows.
var blank = &analysis.Run{
	Requests: []*spans.Request{{Engine: new(spans.Engine)}},
	Steps:    []*analysis.Step{{Unusual: &analysis.Unusual{Record: &spans.Step{Engine: new(spans.Engine), Operators: make([]spans.Operator, 1)}}}},
}

func writeCSV(w io.Writer, runs []*analysis.Run, rows func(run *analysis.Run, write func(parts ...row))) error {
	const names, values = 0, 1
	out := csv.NewWriter(w)
	writer := func(side int) func(...row) {
		return func(parts ...row) {
			var cells []string
			for _, pair := range slices.Concat(parts...) {
				cells = append(cells, cell(pair[side]))
			}
			_ = out.Write(cells) // Error has it.
		}
	}
	rows(blank, writer(names))
	for _, run := range runs {
		rows(run, writer(values))
	}
	out.Flush()
	return out.Error()
}
