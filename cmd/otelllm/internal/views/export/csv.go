// Package export writes runs for other tools: as CSV, or as a Perfetto timeline.
package export

import (
	"encoding/csv"
	"io"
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

// A row gathers cells with the names of their columns, so that the header
// cannot drift from them. What was not measured is an empty cell. Scripts read
// columns by position, so a new one goes at the end.
type row struct {
	names, cells []string
	host         string
}

func (r *row) add(name, cell string, known bool) {
	if !known {
		cell = ""
	}
	r.names, r.cells = append(r.names, name), append(r.cells, cell)
}

// text adds a cell that neither a spreadsheet nor a terminal will run.
func (r *row) text(name, value string) { r.add(name, defuse(human.Text(value)), true) }

func (r *row) count(name string, n int) { r.optional(name, spans.Known(n)) }

func (r *row) optional(name string, n spans.Optional[int]) {
	r.add(name, strconv.Itoa(n.Value), n.Known)
}

func (r *row) number(name string, v float64, known bool) {
	r.add(name, strconv.FormatFloat(v, 'f', -1, 64), known)
}

func (r *row) seconds(name string, d time.Duration, known bool) {
	r.number(name, float64(d)/1e9, known)
}

func (r *row) measure(name string, measure func() (time.Duration, bool)) {
	d, known := measure()
	r.seconds(name, d, known && d >= 0)
}

func (r *row) origin(engine *spans.Engine, export spans.Export, start time.Time) {
	r.text("model", engine.Model)
	r.text("engine", engine.Name)
	r.text("run", engine.Run)
	r.text("trace_id", export.Span.TraceID.String())
	r.number("weight", export.Weight, true)
	// A fixed width lets the column sort as text, and parse with one format.
	r.text("start", start.UTC().Format("2006-01-02T15:04:05.000000000Z"))
}

func (r *row) request(q *spans.Request) {
	r.text("id", analysis.Name(q))
	r.text("parent_id", q.ParentID)
	r.origin(q.Engine, q.Export, q.Arrived)
	r.text("adapter", q.Adapter)
	r.text("outcome", string(analysis.Outcome(q)))
	r.text("error_type", q.ErrorType)
	r.text("slo", string(q.Verdict.Result))
	r.text("estimated", strconv.FormatBool(q.Estimated))
	r.optional("prompt_tokens", q.PromptTokens)
	r.optional("cached_tokens", q.CachedTokens)
	r.optional("output_tokens", q.OutputTokens)
	r.count("preemptions", q.Preemptions)
	r.seconds("e2e_s", q.Duration(), true)
	r.measure("ttft_s", q.TimeToFirstToken)
	r.measure("queue_s", q.QueueTime)
	r.measure("prefill_s", q.PrefillTime)
	r.measure("decode_s", q.DecodeTime)
	r.measure("time_per_token_s", q.TimePerToken)
	for part, spent := range q.Budget.All() {
		r.seconds("budget_"+part.String()+"_s", spent, true)
	}
	gap := &q.WorstGap
	culprit, blamed := gap.Culprit()
	r.seconds("worst_gap_s", gap.Duration, gap.Token > 0)
	r.add("worst_gap_token", strconv.Itoa(gap.Token), gap.Token > 0)
	r.add("worst_gap_step", strconv.FormatInt(gap.Step.Number, 10), gap.Step.Number > 0)
	r.text("culprit_id", culprit.ID)
	r.add("culprit_tokens", strconv.Itoa(culprit.Tokens), blamed && culprit.Tokens > 0)
	r.text("steps", stepRanges(q.Steps))
	r.text("tenant", q.Tenant)
	r.text("aliases", strings.Join(q.Aliases, " "))
	r.causes(q)
	r.text("session", q.SessionID())
	r.optional("missed_tokens", q.Cache.MissedTokens)
	r.text("miss_reason", string(q.Cache.Reason))
	r.text("host", r.host)
}

func (r *row) causes(q *spans.Request) {
	main, _ := q.MainCause()
	explained := len(q.Causes) > 0
	r.text("cause", string(main.Cause))
	r.text("cause_by", main.By)
	r.text("cause_by_tenant", main.ByTenant)
	r.text("worst_gap_cause", string(q.WorstGap.Cause))
	r.add("causes_estimated", strconv.FormatBool(q.CausesEstimated), explained)
	times := map[spans.Cause]time.Duration{}
	for _, delay := range q.Causes {
		// A cause from a later release has no column, and its time must still add up.
		if !slices.Contains(spans.Causes(), delay.Cause) {
			delay.Cause = spans.CauseUnknown
		}
		times[delay.Cause] += delay.Time
	}
	spent := func(causes ...spans.Cause) {
		for _, cause := range causes {
			r.seconds("cause_"+string(cause)+"_s", times[cause], explained)
		}
	}
	spent(spans.CauseOwn, spans.CausePrefill, spans.CauseBatch, spans.CauseSlots, spans.CauseKV, spans.CauseAdapter, spans.CauseStall,
		spans.CauseFrontend, spans.CauseRemoteKV, spans.CauseGrammar, spans.CauseModelLoad, spans.CausePaused, spans.CauseClient, spans.CauseUnknown)
	r.seconds("engine_s", q.EngineTime, q.EngineTime > 0)
	r.text("summary", explain.Headline(q))
	spent(spans.CauseCacheMiss, spans.CauseSlowdown, spans.CausePeer)
	r.seconds("by_s", main.ByTime, main.ByTime > 0)
	r.text("cause_reason", string(main.Reason))
}

// stepRanges uses "..", because a spreadsheet takes "3-12" for a date.
func stepRanges(ranges []spans.StepRange) string {
	words := make([]string, len(ranges))
	for i, r := range ranges {
		words[i] = strconv.FormatInt(r.First, 10) + ".." + strconv.FormatInt(r.Last, 10)
	}
	return strings.Join(words, " ")
}

func (r *row) step(s *spans.Step) {
	r.add("step", strconv.FormatInt(s.Number, 10), true)
	r.origin(s.Engine, s.Export, s.Start)
	r.seconds("duration_s", s.Duration(), s.Duration() >= 0)
	r.text("error_type", s.ErrorType)
	r.count("batch_size", s.BatchSize)
	r.count("prefill_tokens", s.PrefillTokens)
	r.count("recompute_tokens", s.RecomputeTokens)
	r.count("decode_tokens", s.DecodeTokens)
	r.count("output_tokens", s.Tally.OutputTokens)
	r.text("heaviest_id", s.Heaviest.ID)
	r.add("heaviest_tokens", strconv.Itoa(s.Heaviest.Tokens), s.Heaviest.Tokens > 0)
	r.count("admitted", s.Admitted)
	r.count("preempted", s.Preempted)
	r.count("finished", s.Finished)
	r.count("running", s.Running)
	r.count("waiting", s.Waiting)
	r.number("kv_usage", s.KVUsage.Value, s.KVUsage.Known)
	r.count("prefix_queries", s.Tally.PrefixCache.Queries)
	r.count("prefix_hits", s.Tally.PrefixCache.Hits)
	r.count("draft_tokens", s.Speculation.DraftTokens)
	r.count("accepted_tokens", s.Speculation.AcceptedTokens())
	for _, name := range []string{semconv.PhaseSchedule, semconv.PhaseForward, semconv.PhaseSample} {
		r.measure(name+"_s", func() (time.Duration, bool) { return analysis.PhaseTime(s, name) })
	}
	r.seconds("stall_s", s.Stall, s.Stall > 0)
	r.text("profiled", strconv.FormatBool(s.Profiled))
	r.seconds("busy_s", s.Busy(), true)
	r.seconds("slowdown_s", s.Slowdown, s.Slowdown > 0)
	r.text("reason", string(s.Reason))
	r.text("host", r.host)
}

// An operator is one of a profiled step's.
type operator struct {
	spans.Operator
	step *spans.Step
}

func (r *row) operator(o operator) {
	r.add("step", strconv.FormatInt(o.step.Number, 10), true)
	r.origin(o.step.Engine, o.step.Export, o.step.Start)
	r.text("operator", o.Name)
	r.seconds("time_s", o.Time, true)
	r.seconds("step_duration_s", o.step.Duration(), o.step.Duration() >= 0)
	r.count("batch_size", o.step.BatchSize)
	r.count("prefill_tokens", o.step.PrefillTokens)
	r.text("host", r.host)
}

// RequestsCSV writes a row for each request.
func RequestsCSV(w io.Writer, runs []*analysis.Run) error {
	return writeCSV(w, runs, (*analysis.Run).All, &spans.Request{Engine: new(spans.Engine)}, (*row).request)
}

// StepsCSV writes a row for each step. The runs must have whole steps.
func StepsCSV(w io.Writer, runs []*analysis.Run) error {
	return writeCSV(w, runs, func(run *analysis.Run) (steps []*spans.Step) {
		for _, step := range run.Steps {
			steps = append(steps, step.Record)
		}
		return steps
	}, &spans.Step{Engine: new(spans.Engine)}, (*row).step)
}

// OperatorsCSV writes a row for each operator of each profiled step. The runs must
// have whole steps.
func OperatorsCSV(w io.Writer, runs []*analysis.Run) error {
	return writeCSV(w, runs, func(run *analysis.Run) (operators []operator) {
		for _, step := range run.Steps {
			for _, o := range step.Record.Operators {
				operators = append(operators, operator{o, step.Record})
			}
		}
		return operators
	}, operator{step: &spans.Step{Engine: new(spans.Engine)}}, (*row).operator)
}

// writeCSV takes the header from a blank record, so that there is one even
// without rows.
func writeCSV[T any](w io.Writer, runs []*analysis.Run, records func(*analysis.Run) []T, blank T, fill func(*row, T)) error {
	out := csv.NewWriter(w)
	var r row
	fill(&r, blank)
	if err := out.Write(r.names); err != nil {
		return err
	}
	for _, run := range runs {
		for _, record := range records(run) {
			r = row{r.names[:0], r.cells[:0], run.Host}
			fill(&r, record)
			if err := out.Write(r.cells); err != nil {
				return err
			}
		}
	}
	out.Flush()
	return out.Error()
}
