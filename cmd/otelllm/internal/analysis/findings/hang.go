package findings

import (
	"cmp"
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// longSilence is how long an engine with work may make no progress before that is said.
const longSilence = 2 * time.Second

// hang finds a running engine that has work and makes no progress. A hang that is over
// is a stall, or ended in a crash.
func hang(report *Report, run *analysis.Run) {
	status, running := run.Status.Get()
	if !running {
		return
	}
	report.checked(Hang)
	open := &run.Stats.Open
	var what string
	switch {
	case open.WaitingFor[spans.CauseStall].Value > 0 && status.Stalled > 0:
		// The engine's step model knows that no step takes so long.
		what = "has stopped stepping: no step"
	case status.Stalled < longSilence || open.Count() == 0:
		return
	case status.Steps > 0:
		what = "has stopped stepping, or is in a very long step: none has ended"
	default:
		what = "has stopped, or does not stream: no step and no output"
	}
	f := Finding{
		Kind: Hang, Reason: string(status.Reason), Since: status.Now.Add(-status.Stalled), Requests: float64(open.Count()), Examples: run.Open,
		Summary: fmt.Sprintf("The engine %s for %s, with %s running and %s waiting.",
			what, human.Duration(status.Stalled), human.Count(open.Running), human.Count(open.Waiting)),
		Remedy: cmp.Or(status.Reason.Info().Remedy, "Look at the engine's log and its device, and restart it if it does not come back."),
	}
	if status.Where != "" {
		f.Summary += " It is in " + human.Text(status.Where) + "."
	}
	for _, r := range run.Open {
		f.Lost += min(r.Duration(), status.Stalled)
	}
	report.addRoot(run, f, func(cause spans.Cause) bool { return cause == spans.CauseStall })
}
