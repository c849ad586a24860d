package spans

import "time"

// An SLO is the most that a request may take. A zero field sets no limit.
//
// A request is judged when its outcome is decided, on what was measured. One
// that is cut short has missed a limit if it had waited longer by then.
type SLO struct {
	// TTFT bounds the time from arrival to the first output.
	TTFT time.Duration
	// WorstGap bounds the longest time between two outputs.
	WorstGap time.Duration
	// TimePerToken bounds the mean time for each token after the first.
	TimePerToken time.Duration
	// EndToEnd bounds the time from arrival to the finish.
	EndToEnd time.Duration
}

// An Objective is one of the limits in an SLO.
type Objective string

// The objectives.
const (
	ObjectiveTTFT         Objective = "ttft"
	ObjectiveWorstGap     Objective = "worst_gap"
	ObjectiveTimePerToken Objective = "time_per_token"
	ObjectiveEndToEnd     Objective = "end_to_end"
)

// A Verdict is how a request did against an SLO.
type Verdict struct {
	// Result is empty without an SLO, and for a request that was rejected, or
	// aborted before it had missed anything.
	Result SLOResult
	Missed []Objective
}

// An SLOResult sums up a [Verdict].
type SLOResult string

// The results.
const (
	SLOMet    SLOResult = "met"
	SLOMissed SLOResult = "missed"
	// SLOFailed is the result of an [Outcome.Failure].
	SLOFailed SLOResult = "failed"
	// SLOUnknown means that no limit was seen to be missed, but one may have been, as
	// by the first token of a slow reply that was not streamed.
	SLOUnknown SLOResult = "unknown"
)

// Judged reports whether the result counts towards the share that met the SLO.
func (r SLOResult) Judged() bool { return r == SLOMet || r == SLOMissed || r == SLOFailed }

// Judge returns the verdict on a request whose outcome is decided.
func (slo SLO) Judge(r *Request) Verdict {
	var verdict Verdict
	if slo == (SLO{}) || r.Outcome == Rejected {
		return verdict
	}
	certain := true
	for _, o := range slo.apply(r) {
		switch {
		case o.limit <= 0:
		case o.took.least > o.limit:
			verdict.Missed = append(verdict.Missed, o.name)
		case o.took.most > o.limit:
			certain = false
		}
	}
	switch {
	case r.Outcome.Failure():
		verdict.Result = SLOFailed
	case len(verdict.Missed) > 0:
		verdict.Result = SLOMissed
	case r.Outcome.Success() && certain:
		verdict.Result = SLOMet
	case r.Outcome.Success():
		verdict.Result = SLOUnknown
	}
	return verdict
}

// Strain is the factor by which all the limits would have to grow for the request to be
// within them for certain. A request that ran to its end met the SLO if that is at most 1.
func (slo SLO) Strain(r *Request) (strain float64) {
	for _, o := range slo.apply(r) {
		if o.limit > 0 {
			strain = max(strain, float64(o.took.most)/float64(o.limit))
		}
	}
	return strain
}

// bounds enclose a time. They are equal if it was measured, and zero if the request
// had no such time.
type bounds struct{ least, most time.Duration }

type objective struct {
	name  Objective
	limit time.Duration
	took  bounds
}

func (slo SLO) apply(r *Request) [4]objective {
	total, _ := r.EndToEnd()
	gap, perToken := r.decodeBounds(total)
	return [...]objective{
		{ObjectiveTTFT, slo.TTFT, r.firstTokenBounds(total)},
		{ObjectiveWorstGap, slo.WorstGap, gap},
		{ObjectiveTimePerToken, slo.TimePerToken, perToken},
		{ObjectiveEndToEnd, slo.EndToEnd, bounds{total, total}},
	}
}

func (r *Request) firstTokenBounds(total time.Duration) bounds {
	took, known := r.TimeToFirstToken()
	switch {
	case known || r.PriorTokens > 0:
		return bounds{took, took}
	case !r.Served() && r.OutputTokens.Value == 0:
		return bounds{total, total}
	}
	return bounds{0, total}
}

func (r *Request) decodeBounds(total time.Duration) (gap, perToken bounds) {
	sent := r.OutputTokens.Value - r.HiddenTokens
	if r.Outputs == 1 || r.OutputTokens.Known && sent < 2 {
		return gap, perToken
	}
	decode, known := r.DecodeTime()
	if !known {
		decode = total
	}
	gap.most, perToken.most = decode, decode
	if sent > 1 && (r.Role != Whole || r.N <= 1) {
		perToken.most /= time.Duration(sent - 1)
	}
	if took, known := r.LongestGap(); known {
		gap = bounds{took, took}
	}
	if took, known := r.TimePerToken(); known {
		perToken = bounds{took, took}
	}
	return gap, perToken
}
