package analysis

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Segment is a stretch of a request's life. It is coarser than the budget,
// which only has sums: prefill and decode take in the time between their steps,
// shared steps, and recomputing.
type Segment struct {
	Part       spans.Part
	Start, End time.Time
}

// Segments cuts a request's span into stretches that follow one another.
func Segments(r *spans.Request) []Segment {
	cuts := []time.Time{r.Arrived, r.Queued, r.Scheduled, r.FirstToken, r.LastToken, r.Finished, End(r)}
	for _, eviction := range r.Evictions {
		cuts = append(cuts, eviction.Preempted, eviction.Resumed)
	}
	cuts = slices.DeleteFunc(cuts, func(t time.Time) bool { return t.Before(r.Arrived) || t.After(End(r)) })
	slices.SortFunc(cuts, time.Time.Compare)
	cuts = slices.CompactFunc(cuts, time.Time.Equal)

	var segments []Segment
	for i := 1; i < len(cuts); i++ {
		part := partAt(r, cuts[i-1])
		if n := len(segments); n > 0 && segments[n-1].Part == part {
			segments[n-1].End = cuts[i]
		} else {
			segments = append(segments, Segment{Part: part, Start: cuts[i-1], End: cuts[i]})
		}
	}
	return segments
}

func partAt(r *spans.Request, t time.Time) spans.Part {
	reached := func(moment time.Time) bool { return !moment.IsZero() && !t.Before(moment) }
	switch {
	case reached(r.Finished), r.Outcome.Success() && reached(r.LastToken):
		return spans.PartFrontend
	case slices.ContainsFunc(r.Evictions, func(e spans.Eviction) bool { return reached(e.Preempted) && !reached(e.Resumed) }):
		return spans.PartPreempted
	case reached(r.FirstToken):
		return spans.PartDecode
	case reached(r.Scheduled):
		return spans.PartPrefill
	case r.Scheduled.IsZero() && r.Budget[spans.PartPrefill] > 0 && (r.Queued.IsZero() || reached(r.Queued)):
		// Nobody said when it began to run. The budget counts that as prefill.
		return spans.PartPrefill
	case reached(r.Queued):
		return spans.PartQueue
	default:
		return spans.PartFrontend
	}
}
