package findings

import (
	"slices"
	"sort"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// roots moves the blame for a queue to what built it up. By Lindley's recursion, time
// that the engine loses while it has a queue delays all who join that queue, until it is
// next empty.
type roots struct {
	// lost has the running totals of the engine's time that each trouble took.
	lost map[trouble][]point
	// The queue has not been empty from busyFrom to busyUntil.
	busyFrom, busyUntil time.Time
}

// rootShare is the least share of a queue's life that its root must have taken. A queue
// that never empties would otherwise be blamed on all the hiccups of its past.
const rootShare = 0.1

func excessOf(step *analysis.Step, cause spans.Cause) time.Duration {
	switch cause {
	case spans.CauseStall:
		return step.Stall
	case spans.CauseSlowdown:
		return step.Slowdown
	default:
		return 0
	}
}

func newRoots(run *analysis.Run) *roots {
	lost := missPoints(run)
	for _, step := range run.Steps {
		for _, cause := range []spans.Cause{spans.CauseStall, spans.CauseSlowdown} {
			if excess, t := excessOf(step, cause), (trouble{cause, step.Reason}); excess > 0 {
				lost[t] = append(lost[t], point{step.End(), step.Weight * excess.Seconds()})
			}
		}
	}
	for _, points := range lost {
		slices.SortFunc(points, func(a, b point) int { return a.at.Compare(b.at) })
		for i := 1; i < len(points); i++ {
			points[i].amount += points[i-1].amount
		}
	}
	return &roots{lost: lost}
}

// missPoints spreads the engine's time that each miss took over its request's prefill.
func missPoints(run *analysis.Run) map[trouble][]point {
	points := map[trouble][]point{}
	if run.Stats.Spent.Causes[spans.CauseCacheMiss].Value == 0 {
		return points
	}
	for _, r := range run.Requests {
		miss := r.DelayOf(spans.CauseCacheMiss)
		took, known := r.PrefillTime()
		chunks, t := min(r.PrefillChunks, 64), trouble{miss.Cause, miss.Reason}
		for i := 0; known && miss.Time > 0 && i < chunks; i++ {
			middle := r.Scheduled.Add(took * time.Duration(2*i+1) / time.Duration(2*chunks))
			points[t] = append(points[t], point{middle, r.Weight * miss.Time.Seconds() / float64(chunks)})
		}
	}
	return points
}

// reassign returns a request's delays, with its wait in the queue given to the root, as
// far as that explains it. It reuses hits. Requests must come in order of arrival.
func (q *roots) reassign(r *spans.Request, hits []hit) []hit {
	hits = hits[:0]
	for _, delay := range r.Causes {
		hits = append(hits, hit{Delay: delay, request: r})
	}
	waited, known := r.QueueTime()
	if !known {
		return hits
	}
	if r.Queued.After(q.busyUntil) {
		q.busyFrom = r.Queued
	}
	q.busyUntil = spans.Later(q.busyUntil, r.Scheduled)
	root, lost := q.largest(r.Scheduled)
	if lost <= 0 || lost.Seconds() < rootShare*r.Scheduled.Sub(q.busyFrom).Seconds() {
		return hits
	}
	at := slices.IndexFunc(hits, func(h hit) bool { return h.Cause == root.cause && (h.Reason == root.reason || root.reason == "") })
	if at < 0 {
		at, hits = len(hits), append(hits, hit{Delay: spans.Delay{Cause: root.cause, Reason: root.reason}, request: r})
	}
	unexplained := min(lost, waited)
	if root.cause != spans.CauseCacheMiss { // whose own time comes after the queue
		unexplained -= hits[at].ToFirstToken
	}
	for i := range hits {
		if moved := min(hits[i].ToFirstToken, unexplained); moved > 0 && isCrowding(hits[i].Cause) {
			hits[i].shift(-moved)
			hits[at].shift(moved)
			hits[at].queued += moved
			unexplained -= moved
		}
	}
	return hits
}

func (h *hit) shift(by time.Duration) {
	h.Time += by
	h.ToFirstToken += by
}

// largest returns the trouble that took most of the engine's time in the present queue.
func (q *roots) largest(until time.Time) (root trouble, most time.Duration) {
	for t, points := range q.lost {
		upTo := func(moment time.Time) float64 {
			if n := sort.Search(len(points), func(i int) bool { return points[i].at.After(moment) }); n > 0 {
				return points[n-1].amount
			}
			return 0
		}
		if lost := analysis.Seconds(upTo(until) - upTo(q.busyFrom)); lost > most {
			root, most = t, lost
		}
	}
	return root, most
}
