package analysis

import (
	"container/heap"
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

// Lanes puts intervals, which must come in order of their starts, on as few
// rows as will hold them side by side. The zero value is ready.
type Lanes struct {
	busy laneHeap // by when they come free
	free laneHeap // by number, so that the top rows fill first
}

// Place returns the row, from 0, for an interval.
func (l *Lanes) Place(start, end time.Time) int {
	for len(l.busy) > 0 && l.busy[0].order <= start.UnixNano() {
		row := heap.Pop(&l.busy).(lane).row
		heap.Push(&l.free, lane{order: int64(row), row: row})
	}
	row := len(l.busy)
	if len(l.free) > 0 {
		row = heap.Pop(&l.free).(lane).row
	}
	heap.Push(&l.busy, lane{order: end.UnixNano(), row: row})
	return row
}

type lane struct {
	order int64
	row   int
}

type laneHeap []lane

func (h laneHeap) Len() int           { return len(h) }
func (h laneHeap) Less(i, j int) bool { return h[i].order < h[j].order }
func (h laneHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *laneHeap) Push(x any)        { *h = append(*h, x.(lane)) }

func (h *laneHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
