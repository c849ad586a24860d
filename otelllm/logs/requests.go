package logs

import (
	"context"
	"log/slog"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/asynclog"
	"github.com/otelllm/otelllm-go/spans"
)

// Requests is a sink that logs each request as it ends: at level Warn if it
// failed or was abandoned, and otherwise at Info. What is unknown is left out.
type Requests struct {
	out *asynclog.Handler
}

// NewRequests returns a sink that writes to logger, or to the default if it is nil.
func NewRequests(logger *slog.Logger) *Requests {
	return &Requests{out: background(logger)}
}

// Request implements [spans.Sink].
func (l *Requests) Request(r *spans.Request) {
	level := slog.LevelInfo
	if r.Outcome.Failure() {
		level = slog.LevelWarn
	}
	if r.Role == spans.Parent || !l.out.Enabled(context.Background(), level) {
		return
	}
	line := slog.NewRecord(r.Ended, level, "request", 0)
	add := func(attr slog.Attr, known bool) {
		if known {
			line.AddAttrs(attr)
		}
	}
	duration := func(key string) func(time.Duration, bool) {
		return func(d time.Duration, known bool) { add(slog.Duration(key, d.Round(time.Microsecond)), known) }
	}
	line.AddAttrs(slog.String("model", r.Engine.Model), slog.String("engine", r.Engine.Name),
		slog.String("id", r.ID), slog.String("outcome", string(r.Outcome)))
	add(slog.String("tenant", r.Tenant), r.Tenant != "")
	add(slog.String("error_type", r.ErrorType), r.ErrorType != "")
	add(slog.Int("prompt_tokens", r.PromptTokens.Value), r.PromptTokens.Known)
	add(slog.Int("output_tokens", r.OutputTokens.Value), r.OutputTokens.Known)
	duration("queue")(r.QueueTime())
	duration("ttft")(r.TimeToFirstToken())
	duration("time_per_token")(r.TimePerToken())
	duration("worst_gap")(r.WorstGap.Duration, r.WorstGap.Token > 0)
	duration("e2e")(r.EndToEnd())
	if main, found := r.MainCause(); found {
		line.AddAttrs(slog.String("cause", string(main.Cause)))
		duration("cause_time")(main.Time, true)
		add(slog.String("by", main.By), main.By != "")
		add(slog.String("by_tenant", main.ByTenant), main.ByTenant != "")
		add(slog.Bool("cause_estimated", true), r.CausesEstimated)
	}
	culprit, found := r.WorstGap.Culprit()
	add(slog.String("culprit", culprit.ID), found)
	add(slog.Int("preemptions", r.Preemptions), r.Preemptions > 0)
	add(slog.String("slo", string(r.Verdict.Result)), r.Verdict.Result != "")
	if r.Span.TraceID.IsValid() {
		line.AddAttrs(slog.String("trace_id", r.Span.TraceID.String()), slog.Bool("exported", r.Exported))
	}
	_ = l.out.Handle(context.Background(), line) // it never fails
}

// Step implements [spans.Sink], and does nothing.
func (*Requests) Step(*spans.Step) {}

// Flush waits until the lines so far are written, or ctx is done.
func (l *Requests) Flush(ctx context.Context) error { return l.out.Flush(ctx) }
