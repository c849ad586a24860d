package findings

import (
	"cmp"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// longSilence is how long an engine with work may make no progress before that is said.
const longSilence = 2 * time.Second

// hang finds a running engine that has work and makes no progress. A hang that is over
// is a stall, or ended in a crash.
func hang(e *engine) {
	status, running := e.Status.Get()
	if !running {
		return
	}
	e.check(Hang, "")
	open := &e.Stats.Open
	var text human.Phrases
	switch {
	case open.WaitingFor[spans.CauseStall].Value > 0 && status.Stalled > 0:
		// The engine's step model knows that no step takes so long.
		text.Add("The engine has stopped stepping: no step")
	case status.Stalled < longSilence || open.Count() == 0:
		return
	case status.Steps > 0:
		text.Add("The engine has stopped stepping, or is in a very long step: none has ended")
	default:
		text.Add("The engine has stopped, or does not stream: no step and no output")
	}
	text.Add("for %v, with %v running and %v waiting.", status.Stalled, open.Running, open.Waiting)
	text.If(status.Where != "", "It is in %v.", status.Where)
	f := Finding{
		Kind: Hang, Reason: string(status.Reason), Since: status.Now.Add(-status.Stalled), Summary: text.Join(" "),
		Remedy: cmp.Or(status.Reason.Info().Remedy, "Look at the engine's log and its device, and restart it if it does not come back."),
	}
	for _, r := range e.Open {
		f.hit(r, 1, min(r.Duration(), status.Stalled))
	}
	e.addRoot(f, func(cause spans.Cause) bool { return cause == spans.CauseStall })
}
