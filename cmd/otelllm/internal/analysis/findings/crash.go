package findings

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// crash finds an engine whose last act was to lose its open requests. It takes the
// requests in the order of their ends, and returns those that it did not lose so.
func crash(e *engine, byEnd []*spans.Request) []*spans.Request {
	first := len(byEnd)
	for first > 0 && byEnd[first-1].Outcome.Failure() && e.End.Sub(byEnd[first-1].Ended) < time.Second {
		first--
	}
	lost := byEnd[first:]
	abandoned := slices.ContainsFunc(lost, func(r *spans.Request) bool { return r.Outcome == spans.Abandoned })
	// A source may just happen to end on an error or two.
	if e.Status.Known || !abandoned && len(lost) < 3 {
		return byEnd
	}
	f := Finding{
		Kind: Crash, Since: lost[0].Ended, Summary: "The engine stopped with " + human.Of(len(lost), "request") + " unfinished.",
		Remedy: "Read the end of its log, and look for a kill for lack of memory. If it was stopped on purpose, drain it first.",
	}
	for _, r := range lost {
		f.hit(r, 1, r.Duration())
	}
	e.add(f)
	return byEnd[:first]
}
