package spans

import "time"

// This file has the one definition of each measure of a request.

// TimeToFirstToken is the time from arrival to the first output.
func (r *Request) TimeToFirstToken() (time.Duration, bool) {
	if r.PriorTokens > 0 {
		return 0, false
	}
	took, known := between(r.Arrived, r.FirstToken)
	return took + r.Handover, known
}

// QueueTime is the time from being queued to the start of the first step.
func (r *Request) QueueTime() (time.Duration, bool) { return between(r.Queued, r.Scheduled) }

// PrefillTime is the time from the start of the first step to the first output.
func (r *Request) PrefillTime() (time.Duration, bool) {
	if r.PriorTokens > 0 {
		return 0, false
	}
	return between(r.Scheduled, r.FirstToken)
}

// DecodeTime is the time from the first output to the last.
func (r *Request) DecodeTime() (time.Duration, bool) { return between(r.FirstToken, r.LastToken) }

// InferenceTime is the time from the start of the first step to the last output.
func (r *Request) InferenceTime() (time.Duration, bool) { return between(r.Scheduled, r.LastToken) }

// EndToEnd is the time from arrival until the outcome was decided. Whatever is called
// end to end, in a metric, an SLO or a prediction, is this.
func (r *Request) EndToEnd() (time.Duration, bool) { return between(r.Arrived, r.Finished) }

// Duration is the length of the request's span, which lasts until its handler has ended
// it, or the age of an open request. Its causes add up to that.
func (r *Request) Duration() time.Duration {
	if r.Ended.IsZero() {
		return r.explained()
	}
	return max(r.Ended.Sub(r.Arrived), 0)
}

// LongestGap is the longest time between two outputs.
func (r *Request) LongestGap() (time.Duration, bool) {
	return r.WorstGap.Duration, r.WorstGap.Token > 0
}

// TimePerToken is the mean time for each token after the first. It is unknown
// if they all came in one output, or in several sequences side by side.
func (r *Request) TimePerToken() (time.Duration, bool) {
	decode, ok := r.DecodeTime()
	sent := r.OutputTokens.Value - r.HiddenTokens
	if !ok || sent < 2 || r.Outputs == 1 || r.Role == Whole && r.N > 1 {
		return 0, false
	}
	return decode / time.Duration(sent-1), true
}

// Served reports whether the request got an output, or ran to its end without one.
func (r *Request) Served() bool { return r.Outcome.Success() || !r.FirstToken.IsZero() }

// PromptServed reports whether this engine got through the request's prompt. That
// counts a prompt once, even if another engine takes the request over.
func (r *Request) PromptServed() bool { return r.Served() && r.PriorTokens == 0 }

// Good reports whether the request counts as goodput: it ran to its end, and is known
// to have met its SLO if it had one.
func (r *Request) Good() bool {
	return r.Outcome.Success() && (r.Verdict.Result == "" || r.Verdict.Result == SLOMet)
}

func between(from, to time.Time) (time.Duration, bool) {
	if from.IsZero() || to.IsZero() {
		return 0, false
	}
	return to.Sub(from), true
}
