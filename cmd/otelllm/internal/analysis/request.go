package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// Name is a request's id or, if it has none, the id of its trace.
func Name(r *spans.Request) string { return cmp.Or(r.ID, r.Span.TraceID.String()) }

// IsOpen reports whether a request had not ended when its record was made.
func IsOpen(r *spans.Request) bool { return r.Ended.IsZero() || r.Outcome == "" }

// Outcome is how a request ended. It is empty for an open one, even if the engine has
// decided it.
func Outcome(r *spans.Request) spans.Outcome {
	if IsOpen(r) {
		return ""
	}
	return r.Outcome
}

// Failed reports whether the engine failed or refused a request.
func Failed(r *spans.Request) bool {
	return (r.Outcome.Failure() || r.Outcome == spans.Rejected) && r.FinishReason != spans.IngestStopped
}

// ErrorType is the type of a request's error or, if it has none, its outcome.
func ErrorType(r *spans.Request) string {
	if r.ErrorType == "" || r.ErrorType == "_OTHER" { // OpenTelemetry's type for an error that has none
		return string(r.Outcome)
	}
	return r.ErrorType
}

// State is "running" for an open request that holds a slot. Any other is "waiting", for
// the scheduler or, before its queueing and after its outcome, for the frontend.
func State(r *spans.Request) string {
	if r.State == spans.StateRunning {
		return "running"
	}
	return "waiting"
}

// End is when a request ended, or how far an open one has come.
func End(r *spans.Request) time.Time { return r.Arrived.Add(r.Duration()) }

// A Measure is one of the ways in which a request can be slow.
type Measure int

// The measures.
const (
	Whole Measure = iota
	FirstToken
	WorstGap
)

// Measures lists them all.
var Measures = [...]Measure{Whole, FirstToken, WorstGap}

// Of returns the stretch of a request that is measured, if it has one.
func (m Measure) Of(r *spans.Request) (start time.Time, length time.Duration, known bool) {
	switch m {
	case FirstToken:
		length, known = r.TimeToFirstToken()
		return r.Arrived, length, known && length >= 0
	case WorstGap:
		gap := &r.WorstGap
		return gap.Ended.Add(-gap.Duration), gap.Duration, gap.Token > 0 && gap.Duration >= 0
	default:
		return r.Arrived, r.Duration(), true
	}
}

// Length is the length of that stretch, or 0.
func (m Measure) Length(r *spans.Request) time.Duration {
	if _, length, known := m.Of(r); known {
		return length
	}
	return 0
}

// Causes returns what took the time of that stretch, largest first. Of the worst
// gap only one cause is known, so that may leave some time over.
func (m Measure) Causes(r *spans.Request) []spans.Delay {
	switch gap := &r.WorstGap; {
	case m == Whole:
		return r.Causes
	case m == WorstGap && gap.Token > 0:
		delay := spans.Delay{Cause: gap.Cause, Time: gap.CauseTime, By: gap.By, ByTenant: gap.ByTenant}
		if whole := r.DelayOf(gap.Cause); whole.Time < 2*gap.CauseTime {
			delay.Reason = whole.Reason // The reason for most of a cause is that of a gap that is most of it.
		}
		return []spans.Delay{delay}
	case m == WorstGap:
		return nil
	}
	var delays []spans.Delay
	for _, delay := range r.Causes {
		if delay.ToFirstToken > 0 {
			// By is for the whole request, so it is no answer for a lesser part.
			if delay.ToFirstToken < delay.Time*2/3 {
				delay.By, delay.ByTenant = "", ""
			}
			delay.Time = delay.ToFirstToken
			delays = append(delays, delay)
		}
	}
	slices.SortStableFunc(delays, func(a, b spans.Delay) int { return cmp.Compare(b.Time, a.Time) })
	return delays
}

// Causes is [Measure.Causes], less the name of any request that the run shows to
// have begun only after the first token that it would be blamed for.
func (r *Run) Causes(request *spans.Request, m Measure) []spans.Delay {
	delays := m.Causes(request)
	if m != FirstToken {
		return delays
	}
	for i, delay := range delays {
		by := r.Named(delay.By, request.Arrived, End(request))
		if by != nil && !spans.Later(by.Arrived, by.Scheduled).Before(request.FirstToken) {
			delays[i].By, delays[i].ByTenant = "", ""
		}
	}
	return delays
}

// A Piece is some of a delay, which fell somewhere between Start and End.
type Piece struct {
	Start, End time.Time
	Time       time.Duration
}

// Pieces places a request's delay in time as well as its record allows: the part before
// the first token, that in the worst gap, and the rest.
func Pieces(r *spans.Request, delay spans.Delay) (pieces []Piece) {
	rest := Piece{r.Arrived, End(r), delay.Time}
	take := func(start time.Time, length, most time.Duration) {
		if part := min(most, rest.Time); part > 0 {
			pieces, rest.Time = append(pieces, Piece{start, start.Add(length), part}), rest.Time-part
		}
	}
	if start, length, known := FirstToken.Of(r); known {
		take(start, length, delay.ToFirstToken)
		rest.Start = start.Add(length)
	}
	if start, length, known := WorstGap.Of(r); known && r.WorstGap.Cause == delay.Cause {
		take(start, length, r.WorstGap.CauseTime)
	}
	take(rest.Start, rest.End.Sub(rest.Start), rest.Time)
	return pieces
}

// Holdup returns why an open request waits now or, if it does not, the main cause of
// its time so far. It is zero if nothing has held the request up much.
func Holdup(r *spans.Request) spans.Delay {
	if r.WaitingFor != "" {
		return r.DelayOf(r.WaitingFor)
	}
	main, _ := r.MainCause()
	return main
}

// Blame returns the delay that the request's summary names another request for,
// if it names one. So a view's culprit never contradicts its headline.
func Blame(r *spans.Request) (spans.Delay, bool) {
	named, _ := r.Headline()
	// A worst gap does not say what it owes to its culprit.
	if whole := r.DelayOf(named.Cause); whole.By == named.By {
		named.ByTime = min(whole.ByTime, named.Time)
	}
	return named, named.By != "" && named.Cause.Info().ByPhrase != ""
}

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
