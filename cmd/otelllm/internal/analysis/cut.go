package analysis

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// Cut returns what was under way up to a moment, and from then on. A request that
// was under way at that moment is in both. A part with no request is nil.
func (r *Run) Cut(at time.Time) (before, after *Run) {
	part := func(from, to time.Time) *Run {
		outside := func(start, end time.Time) bool { return end.Before(from) || !start.Before(to) }
		p := *r
		p.From, p.to, p.Open, p.sampling = from, to, nil, Sampling{}
		p.Requests = slices.DeleteFunc(slices.Clone(r.Requests), func(q *spans.Request) bool { return outside(q.Arrived, End(q)) })
		p.Steps = slices.DeleteFunc(slices.Clone(r.Steps), func(s *Step) bool { return outside(s.End(), s.End()) })
		p.Losses = slices.DeleteFunc(slices.Clone(r.Losses), func(l spans.Loss) bool { return outside(l.Start, l.End) })
		if len(p.Requests) == 0 {
			return nil
		}
		p.finish()
		return &p
	}
	return part(r.Since(), earlier(at, r.Until())), part(later(at, r.Since()), r.Until().Add(1))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
