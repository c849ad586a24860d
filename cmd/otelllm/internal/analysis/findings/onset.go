package findings

import (
	"slices"
	"time"
)

// A point is an amount of trouble at a moment.
type point struct {
	at     time.Time
	amount float64
}

// began dates some trouble of the engine. In a sample its rate must rise far more, since a few
// sampled requests that met one hiccup look like a change.
func (e *engine) began(points []point) time.Time {
	if e.Stats.Sampling.Complete() {
		return onset(points, e.Stats.From, e.Stats.To, 4)
	}
	return onset(points, e.Stats.From, e.Stats.To, 16)
}

// onset returns when trouble began, or zero if there was as much from the start. That is
// the change point at which the CUSUM of the amounts lies furthest below an even rate,
// if the rate then rises so many times.
func onset(points []point, from, to time.Time, rise float64) time.Time {
	slices.SortFunc(points, func(a, b point) int { return a.at.Compare(b.at) })
	var total float64
	for _, p := range points {
		total += p.amount
	}
	var change int
	var sum, before, deficit float64
	for i, p := range points {
		if d := total*p.at.Sub(from).Seconds()/to.Sub(from).Seconds() - sum; d > deficit {
			change, before, deficit = i, sum, d
		}
		sum += p.amount
	}
	if deficit == 0 {
		return time.Time{}
	}
	at, after := points[change].at, points[change:]
	calm, trouble := at.Sub(from).Seconds(), after[len(after)-1].at.Sub(at).Seconds()
	// Trouble that recurs has its calm spells too, so the first must be far longer than those.
	if calm < max(rise*trouble/float64(len(after)), 1) {
		return time.Time{}
	}
	// No rate is known over less time than lay between two points before.
	if change > 0 && rise*before/calm > (total-before)/max(trouble, calm/float64(change)) {
		return time.Time{}
	}
	if before > total/5 {
		if earlier := onset(points[:change], from, at, rise); !earlier.IsZero() {
			return earlier
		}
	}
	return at
}
