// Package interval keeps the named intervals inside a span: a request's stages,
// or a step's phases.
package interval

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/spans"
)

// stillOpen is the duration of an interval that has not ended.
const stillOpen = time.Duration(math.MaxInt64)

// A List is the intervals of one span, in the order in which they were started.
type List []spans.Interval

// Start starts an interval, and returns its index.
func (l *List) Start(name string, on time.Time) int {
	*l = append(*l, spans.Interval{Name: cmp.Or(bounded.Text(name), "unnamed"), Start: on, Duration: stillOpen})
	return len(*l) - 1
}

// End ends an interval, unless it has ended.
func (l List) End(index int, on time.Time) {
	if in := &l[index]; in.Duration == stillOpen {
		in.Duration = min(on.Sub(in.Start), stillOpen-1)
	}
}

// Ended takes out the intervals that have not ended.
func (l List) Ended() []spans.Interval {
	return slices.DeleteFunc(l, func(in spans.Interval) bool { return in.Duration == stillOpen })
}

// Close ends the open intervals with their span, and cuts all of them to it. It
// drops those that run backwards, and returns how many did.
func (l *List) Close(start time.Time, length time.Duration) (backwards int) {
	kept := (*l)[:0]
	for _, in := range *l {
		if in.Duration < 0 {
			backwards++
			continue
		}
		offset := in.Start.Sub(start)
		from := min(max(offset, 0), length)
		if in.Duration != stillOpen {
			in.Duration = max(offset+in.Duration-from, 0)
		}
		in.Start, in.Duration = start.Add(from), min(in.Duration, length-from)
		kept = append(kept, in)
	}
	*l = kept
	return backwards
}
