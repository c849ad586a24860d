package explain

import (
	"bufio"
	"io"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A requestLine has null for what is not known, or does not apply.
type requestLine struct {
	ID        string             `json:"id"`
	Outcome   spans.Outcome      `json:"outcome"`
	EndToEnd  float64            `json:"e2e_s"`
	Budget    map[string]float64 `json:"budget_s"`
	WorstGap  *float64           `json:"worst_gap_s"`
	CulpritID *string            `json:"culprit_id"`

	FirstToken *float64     `json:"ttft_s"`
	Tenant     *string      `json:"tenant"`
	Cause      *spans.Cause `json:"cause"`
	Causes     []delay      `json:"causes"`
	Estimated  bool         `json:"causes_estimated"`
	GapCause   *spans.Cause `json:"worst_gap_cause"`
	EngineTime *float64     `json:"engine_s"`
	Summary    *string      `json:"summary"`
	// These two are only in the line of an open request.
	State      string      `json:"state,omitempty"`
	WaitingFor spans.Cause `json:"waiting_for,omitempty"`

	Start        time.Time `json:"start"`
	TraceID      *string   `json:"trace_id"`
	ErrorType    *string   `json:"error_type"`
	PromptTokens *int      `json:"prompt_tokens"`
	OutputTokens *int      `json:"output_tokens"`
	Model        string    `json:"model"`
	Engine       string    `json:"engine"`
	Host         *string   `json:"host"`
	Session      *string   `json:"session"`
	Cache        *cache    `json:"cache"`
}

type cache struct {
	CachedTokens int          `json:"cached_tokens"`
	MissedTokens *int         `json:"missed_tokens"`
	AtToken      *int         `json:"at_token"`
	Reason       spans.Reason `json:"reason,omitempty"`
	Part         string       `json:"part,omitempty"`
	Replica      string       `json:"replica,omitempty"`
	Estimated    bool         `json:"estimated,omitempty"`
}

type delay struct {
	Cause        spans.Cause  `json:"cause"`
	Seconds      float64      `json:"seconds"`
	By           *string      `json:"by"`
	ByTenant     *string      `json:"by_tenant"`
	ToFirstToken *float64     `json:"ttft_s"`
	BySeconds    float64      `json:"by_s,omitempty"`
	Reason       spans.Reason `json:"reason,omitempty"`
	Where        string       `json:"where,omitempty"`
}

// seconds rounds once, unlike Duration.Seconds, so that 1.1 s prints as 1.1.
func seconds(d time.Duration) float64 { return float64(d) / 1e9 }

func orNull[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

func text[T ~string](value T) *T { return orNull(value, value != "") }

// writeRequestLines prints a line of JSON for each request.
func writeRequestLines(w io.Writer, runs []*analysis.Run) error {
	out := bufio.NewWriter(w)
	for _, run := range runs {
		for _, r := range run.All() {
			if err := human.WriteJSONLine(out, newRequestLine(run, r)); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func newRequestLine(run *analysis.Run, r *spans.Request) requestLine {
	_, wait, came := analysis.FirstToken.Of(r)
	culprit, _ := r.WorstGap.Culprit()
	main, _ := r.MainCause()
	l := requestLine{
		ID: analysis.Name(r), Outcome: analysis.Outcome(r), EndToEnd: seconds(r.Duration()), Budget: map[string]float64{}, Causes: []delay{},
		WorstGap: orNull(seconds(r.WorstGap.Duration), r.WorstGap.Token > 0), CulpritID: text(culprit.ID),
		FirstToken: orNull(seconds(wait), came), Tenant: text(r.Tenant), Cause: text(main.Cause), Estimated: r.CausesEstimated,
		GapCause: text(r.WorstGap.Cause), EngineTime: orNull(seconds(r.EngineTime), r.EngineTime > 0), Summary: text(r.Summary()),
		Start: r.Arrived.UTC(), TraceID: orNull(r.Span.TraceID.String(), r.Span.TraceID.IsValid()), ErrorType: text(r.ErrorType),
		PromptTokens: orNull(r.PromptTokens.Get()), OutputTokens: orNull(r.OutputTokens.Get()),
		Model: run.Engine.Model, Engine: run.Engine.Name, Host: text(run.Host), Session: text(r.SessionID()),
	}
	if c := &r.Cache; r.CachedTokens.Known {
		l.Cache = &cache{r.CachedTokens.Value, orNull(c.MissedTokens.Get()), orNull(c.AtToken.Get()), c.Reason, c.Part, c.Replica, c.Estimated}
	}
	for part, spent := range r.Budget.All() {
		l.Budget[part.String()] = seconds(spent)
	}
	for _, d := range r.Causes {
		l.Causes = append(l.Causes, delay{
			d.Cause, seconds(d.Time), text(d.By), text(d.ByTenant), orNull(seconds(d.ToFirstToken), came),
			seconds(d.ByTime), d.Reason, d.Where,
		})
	}
	if analysis.IsOpen(r) {
		l.State = analysis.State(r)
	}
	l.WaitingFor = r.WaitingFor
	return l
}
