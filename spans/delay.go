package spans

import "time"

// A Delay is the time that one cause took from a request.
type Delay struct {
	Cause Cause
	Time  time.Duration
	// ToFirstToken is the part of Time that came before the first output. It is 0
	// for a request that has no time to first token.
	ToFirstToken time.Duration
	// By is the request that had the largest hand in the delay, and ByTenant is
	// that request's tenant. They are empty if unknown, or if the cause is nobody's.
	By, ByTenant string
	// ByTime is the part of Time that is owed to By itself, or 0 if that is unknown.
	ByTime time.Duration
	// Reason is what the engine was doing for most of a stall or a slowdown, and Where
	// is the functions of its stack, innermost first. Either is empty if unknown.
	Reason Reason
	Where  string
}

// DelayOf returns what a cause took from the request, which may be no time.
func (r *Request) DelayOf(cause Cause) Delay {
	for _, delay := range r.Causes {
		if delay.Cause == cause {
			return delay
		}
	}
	return Delay{Cause: cause}
}

// A cause is worth a name only from a share of the request's time, and a floor.
// Others' prefill and decoding are the ordinary price of a shared engine, and on a
// healthy one that prefills first they reach a third, so they need a larger share.
const (
	mainCauseShare   = 0.2
	mainSharingShare = 0.45
	mainCauseFloor   = 50 * time.Millisecond
)

// MainCause returns the largest cause but [CauseOwn], if that took at least 50 ms
// and 20% of the request's time, or 45% for a cause that is [CauseInfo.Sharing].
func (r *Request) MainCause() (Delay, bool) {
	largest, share := r.largestDelay(), mainCauseShare
	if largest.Cause.Info().Sharing {
		share = mainSharingShare
	}
	if largest.Time < mainCauseFloor || float64(largest.Time) < share*float64(r.explained()) {
		return Delay{}, false
	}
	return largest, true
}

func (r *Request) largestDelay() (largest Delay) {
	for i := range r.Causes {
		if delay := &r.Causes[i]; delay.Cause != CauseOwn && delay.Time > largest.Time {
			largest = *delay
		}
	}
	return largest
}

// explained is the sum of the causes: the whole span, or an open request's age.
func (r *Request) explained() (total time.Duration) {
	for _, delay := range r.Causes {
		total += delay.Time
	}
	return total
}

// A WorstGap is a request's longest time between two outputs, and the earliest
// of several that are equal. Token is 0 if the request had no gap.
type WorstGap struct {
	Duration time.Duration
	// Token is the number, from 1, of the token that ended the gap.
	Token int
	Ended time.Time
	// Preempted is true if the request was evicted during the gap.
	Preempted bool
	// Step is the step that ended the gap.
	Step KeyStep

	// Cause is the largest cause but own, if that took a third of the gap, and
	// otherwise [CauseOwn]. CauseTime is how much of the gap it took.
	Cause     Cause
	CauseTime time.Duration
	// By and ByTenant are as in a [Delay].
	By, ByTenant string
}

// Culprit returns the request whose prefill caused the gap, if one did. Tokens is
// what the step that ended the gap prefilled for the culprit, which is 0 if the
// prefill lay in earlier steps, or the engine reports none.
func (g *WorstGap) Culprit() (Share, bool) {
	if g.Cause != CausePrefill || g.By == "" {
		return Share{}, false
	}
	if g.Step.Heaviest.ID != g.By {
		return Share{ID: g.By}, true
	}
	return g.Step.Heaviest, true
}
