package launch

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// lastWords is a sink that can say what the engines were doing when they died.
type lastWords struct {
	mu    sync.Mutex
	byRun map[string]*lastMoments
}

type lastMoments struct {
	model string
	// The lists of step were only lent, and are not read.
	step spans.Step
	// These are of the requests that have failed together since the last step.
	failed, begun int
	abandoned     bool
	at            time.Time
	oldest        *spans.Request
	evidence      spans.Delay
}

func (w *lastWords) of(engine *spans.Engine) *lastMoments {
	if w.byRun[engine.Run] == nil {
		w.byRun[engine.Run] = &lastMoments{model: engine.Model}
	}
	return w.byRun[engine.Run]
}

func (w *lastWords) Step(s *spans.Step) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if m := w.of(s.Engine); s.ErrorType == "" {
		*m = lastMoments{model: m.model, step: *s}
	}
}

func (w *lastWords) Request(r *spans.Request) {
	if !r.Outcome.Failure() || r.Role == spans.Parent {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.of(r.Engine)
	if r.Ended.Sub(m.at) > time.Second {
		*m = lastMoments{model: m.model, step: m.step}
	}
	m.failed, m.at, m.abandoned = m.failed+1, r.Ended, m.abandoned || r.Outcome == spans.Abandoned
	if !r.Scheduled.IsZero() {
		m.begun++
	}
	if m.oldest == nil || r.Arrived.Before(m.oldest.Arrived) {
		m.oldest = r.Clone()
	}
	for _, delay := range r.Causes {
		if delay.Cause == spans.CauseStall && delay.Time > m.evidence.Time {
			m.evidence = delay
		}
	}
}

// write tells of the engines that left requests unfinished or, if the command failed, of all.
func (w *lastWords) write(out io.Writer, commandFailed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, run := range slices.Sorted(maps.Keys(w.byRun)) {
		m := w.byRun[run]
		if !commandFailed && !m.abandoned {
			continue
		}
		fmt.Fprintf(out, "otelllm: the engine of %s stopped with %s unfinished, %s of them still queued.\n",
			human.Text(m.model), human.Of(m.failed, "request"), human.Count(m.failed-m.begun))
		if s := &m.step; s.Number > 0 {
			fmt.Fprintf(out, "  Its last step, %d, ended at %s, with a batch of %s and %s of prefill", s.Number, human.Time(s.End), human.Count(s.BatchSize), human.Of(s.PrefillTokens, "token"))
			if s.KVUsage.Known {
				fmt.Fprintf(out, ", and the KV cache %s full", human.Percent(s.KVUsage.Value))
			}
			fmt.Fprintln(out, ".")
		}
		if doing := cmp.Or(m.evidence.Where, m.evidence.Reason.Info().Phrase); doing != "" {
			fmt.Fprintf(out, "  It was stalled in %s.\n", human.Text(doing))
		}
		if m.oldest != nil {
			fmt.Fprintf(out, "  The oldest request, %s: %s\n", human.Text(m.oldest.ID), explain.Headline(m.oldest))
		}
	}
}
