package replay

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// waitsForPeers matches a stack whose innermost frame is a collective call.
var waitsForPeers = regexp.MustCompile(`^[^<]*(all_?reduce|all_?gather|reduce_scatter|all_?to_?all|broadcast|barrier|recv|synchronize|c10d)`)

func (p *player) evidence(e *events.Evidence) {
	evidence := otelllm.Evidence{Start: p.time(e.Start), End: p.time(e.End), Reason: spans.Reason(e.Reason), Where: e.Where}
	if s := p.open[e.ID]; s != nil {
		evidence.Request = s.Request
	}
	p.engine.Evidence(evidence)
}

// playEvidence gives a frontend's or a worker's to the engine that has its request or,
// failing that, the sender's labels.
func (g *group) playEvidence(l *Line, e *events.Evidence) {
	from, to := l.stream, l.stream
	if !from.schedules() {
		hasRequest := func(s *Stream) bool { return s.schedules() && s.open[e.ID] != nil }
		to = cmp.Or(g.find(hasRequest), g.find(from.sameEngine))
	}
	if to == nil {
		return
	}
	if e.Reason == "stack" {
		from.stack = *e
		e.Where = g.likeliestStack(to, e)
	}
	if from.schedules() {
		from.deliver(l)
	} else {
		to.evidence(e)
	}
}

// likeliestStack chooses among those that an engine's workers gave during e. The scheduler only
// waits for them, and they all for the slowest: the one that is in no collective call, or the odd one out.
func (g *group) likeliestStack(engine *Stream, e *events.Evidence) string {
	doubt := map[string]int{}
	for _, s := range g.streams {
		if where := s.stack.Where; where != "" && !s.schedules() && s.sameEngine(engine) && s.stack.End >= e.Start {
			doubt[where]++
			if waitsForPeers.MatchString(where) {
				doubt[where] += MaxStreams
			}
		}
	}
	if len(doubt) == 0 {
		return e.Where
	}
	return slices.MinFunc(slices.Sorted(maps.Keys(doubt)), func(a, b string) int { return doubt[a] - doubt[b] })
}
