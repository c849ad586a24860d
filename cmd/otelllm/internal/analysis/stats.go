package analysis

import (
	"cmp"
	"maps"
	"math"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// Stats sum up any records: an engine's, a tenant's, a minute's or a fleet's. Totals
// are weighted, so from a sample they estimate all that there was, and those of time
// are in seconds. The zero value is ready.
type Stats struct {
	Sampling Sampling

	// These are of the requests that have ended. Judged ones had an SLO.
	Requests, Judged, Met Total
	Outcomes              Totals[spans.Outcome]
	// Failed counts those that the engine failed or refused.
	Failed                     Total
	PromptTokens, OutputTokens Total
	// CachedTokens were found in the prefix cache, of the SoughtTokens.
	CachedTokens, SoughtTokens Total
	// MissedTokens could have been found too, by what is known of the Fingerprinted requests.
	MissedTokens            Totals[spans.Reason]
	Fingerprinted           Total
	Preemptions, EngineTime Total
	// PerToken, EndToEnd and ReplySize leave out the requests that did not run to their end.
	Queue, FirstToken, Gap, WorstGap, PerToken, EndToEnd Distribution
	PromptSize, ReplySize                                DistributionOf[float64]
	// Spent says where the requests' time went.
	Spent Breakdown
	// DelayCaused is what the requests' shares of their steps cost all others. Blamed is,
	// by tenant, what the requests owe to those that they name. Open requests add to both.
	DelayCaused Total
	Blamed      Totals[string]

	Open  OpenStats
	Steps StepStats
	// These tokens were computed in vain.
	Unfinished, Recomputed, RejectedDrafts Total
	Flow
}

// OpenStats sum up the requests that had not ended.
type OpenStats struct {
	Running, Waiting int
	Oldest           time.Duration
	// WaitingFor counts the requests that each cause holds up now, and Causes sums
	// their time so far.
	WaitingFor, Causes Totals[spans.Cause]
}

// StepStats sum up steps.
type StepStats struct {
	Count              Total
	Time               Distribution
	BatchSize, KVUsage DistributionOf[float64]
}

// AddRequest counts a request. It leaves the [Flow] alone, which [Run.Split] fills.
func (s *Stats) AddRequest(r *spans.Request) { s.addRequest(r, Sampling{}.draw(r)) }

func (s *Stats) addRequest(r *spans.Request, from draw) {
	if IsOpen(r) {
		s.Open.add(r)
		s.addBlame(r, certain)
		return
	}
	s.Sampling.add(r)
	s.Requests.add(1, from)
	s.Outcomes.add(r.Outcome, 1, from)
	if Failed(r) {
		s.Failed.add(1, from)
	}
	if r.Verdict.Result.Judged() {
		s.Judged.add(1, from)
	}
	if r.Verdict.Result == spans.SLOMet {
		s.Met.add(1, from)
	}
	s.Preemptions.add(float64(r.Preemptions), from)
	s.EngineTime.add(r.EngineTime.Seconds(), from)
	s.addTokens(r, from)
	s.addLatencies(r, from)
	s.addBlame(r, from)
	s.Spent.add(r, Whole, from)
}

func (s *Stats) addTokens(r *spans.Request, from draw) {
	if r.PromptServed() {
		s.PromptTokens.addOptional(r.PromptTokens, from)
	}
	if r.PromptServed() && r.CachedTokens.Known && r.PromptTokens.Known {
		s.CachedTokens.addOptional(r.CachedTokens, from)
		s.SoughtTokens.addOptional(r.PromptTokens, from)
		if missed, known := r.Cache.MissedTokens.Get(); known {
			s.Fingerprinted.add(1, from)
			if missed > 0 {
				s.MissedTokens.add(r.Cache.Reason, float64(missed), from)
			}
		}
	}
	if r.Served() || r.OutputTokens.Known {
		s.OutputTokens.addOptional(r.OutputTokens, from)
	}
	if r.PromptTokens.Known {
		s.PromptSize.add(float64(r.PromptTokens.Value), 1, from)
	}
	if !r.Outcome.Success() {
		s.Unfinished.add(float64(r.PrefillTokens+r.OutputTokens.Value), from)
	} else if r.OutputTokens.Known {
		s.ReplySize.add(float64(r.OutputTokens.Value), 1, from)
	}
}

func (s *Stats) addLatencies(r *spans.Request, from draw) {
	observe := func(into *Distribution, measure func() (time.Duration, bool)) {
		if took, known := measure(); known {
			into.add(took, 1, from)
		}
	}
	observe(&s.Queue, r.QueueTime)
	observe(&s.FirstToken, r.TimeToFirstToken)
	observe(&s.WorstGap, r.LongestGap)
	if r.Outcome.Success() {
		observe(&s.PerToken, r.TimePerToken)
		observe(&s.EndToEnd, r.EndToEnd)
	}
	s.addGaps(r.Tally.Gaps, draw{from.weight, from.cluster * float64(len(r.Tally.Gaps))})
}

func (s *Stats) addGaps(groups []spans.Gaps, from draw) {
	for _, gaps := range groups {
		if gaps.Count > 0 {
			s.Gap.add(gaps.Total/time.Duration(gaps.Count), gaps.Count, from)
		}
	}
}

func (s *Stats) addBlame(r *spans.Request, from draw) {
	s.DelayCaused.add(r.DelayCaused.Value.Seconds(), from)
	for _, delay := range r.Causes {
		owed := delay.ByTime
		if !r.DelayCaused.Known {
			owed = cmp.Or(owed, delay.Time) // Such a record, as the proxy's, does not say what part.
		}
		if delay.ByTenant != "" && owed > 0 {
			s.Blamed.add(delay.ByTenant, owed.Seconds(), from)
		}
	}
}

func (s *Stats) addStep(step *Step) {
	from := step.draw()
	s.Steps.Count.add(1, from)
	s.Steps.Time.add(step.Busy, 1, from)
	s.Steps.BatchSize.add(float64(step.BatchSize), 1, from)
	if usage, known := step.KVUsage.Get(); known {
		s.Steps.KVUsage.add(usage, 1, from)
	}
	s.Recomputed.add(float64(step.RecomputeTokens), from)
	s.RejectedDrafts.add(float64(max(step.DraftTokens-step.AcceptedTokens, 0)), from)
	s.addGaps(step.Gaps, from)
}

func (o *OpenStats) add(r *spans.Request) {
	if r.State == spans.StateRunning {
		o.Running++
	} else {
		o.Waiting++
	}
	o.Oldest = max(o.Oldest, r.Duration())
	if r.WaitingFor != "" {
		o.WaitingFor.Add(r.WaitingFor, 1)
	}
	for _, delay := range r.Causes {
		o.Causes.Add(delay.Cause, delay.Time.Seconds())
	}
}

// Count is the number of open requests.
func (o *OpenStats) Count() int { return o.Running + o.Waiting }

// Merge adds other's records to s.
func (s *Stats) Merge(other *Stats) {
	totals, distributions := other.totals(), other.distributions()
	for i, total := range s.totals() {
		*total = total.Plus(*totals[i])
	}
	for i, distribution := range s.distributions() {
		distribution.merge(distributions[i])
	}
	s.PromptSize.merge(&other.PromptSize)
	s.ReplySize.merge(&other.ReplySize)
	s.Steps.BatchSize.merge(&other.Steps.BatchSize)
	s.Steps.KVUsage.merge(&other.Steps.KVUsage)
	s.Outcomes.Merge(other.Outcomes)
	s.MissedTokens.Merge(other.MissedTokens)
	s.Blamed.Merge(other.Blamed)
	s.Spent.merge(&other.Spent)
	s.Open.Running += other.Open.Running
	s.Open.Waiting += other.Open.Waiting
	s.Open.Oldest = max(s.Open.Oldest, other.Open.Oldest)
	s.Open.WaitingFor.Merge(other.Open.WaitingFor)
	s.Open.Causes.Merge(other.Open.Causes)
	s.Sampling.merge(other.Sampling)
	s.merge(&other.Flow)
}

func (s *Stats) totals() []*Total {
	return []*Total{
		&s.Requests, &s.Judged, &s.Met, &s.PromptTokens, &s.OutputTokens, &s.CachedTokens, &s.SoughtTokens, &s.Preemptions, &s.EngineTime,
		&s.Fingerprinted, &s.DelayCaused, &s.Steps.Count, &s.Unfinished, &s.Recomputed, &s.RejectedDrafts,
		&s.Failed, &s.Emitted, &s.emittedInSteps, &s.Good,
	}
}

func (s *Stats) distributions() []*Distribution {
	return []*Distribution{&s.Queue, &s.FirstToken, &s.Gap, &s.WorstGap, &s.PerToken, &s.EndToEnd, &s.Steps.Time}
}

// Rate returns a total of the [Flow] for each second, with its margin. It is not ok if
// the sample is too small to tell, or holds only the requests that went wrong.
func (s *Stats) Rate(t Total) (rate, margin float64, ok bool) {
	seconds := s.Period().Seconds()
	if seconds <= 0 || s.Sampling.OnlyKept() || !s.Requests.Reliable() {
		return 0, 0, false
	}
	if margin = t.Margin(); margin > 0 {
		// A sample also begins later and ends sooner than the run that it is from.
		margin = math.Hypot(margin, 4*t.Value/s.Requests.effectiveSize())
	}
	return t.Value / seconds, margin / seconds, true
}

// AllRequests counts the open requests too.
func (s *Stats) AllRequests() float64 { return s.Requests.Value + float64(s.Open.Count()) }

// AllTime is their seconds so far.
func (s *Stats) AllTime() float64 { return s.Spent.Time.Value + s.Open.Causes.Sum().Value }

// HitRate is the share of the prompts' tokens that the prefix cache held.
func (s *Stats) HitRate() (float64, bool) {
	return s.CachedTokens.Value / s.SoughtTokens.Value, s.SoughtTokens.Value > 0
}

// PossibleRate is the hit rate if nothing had been missed.
func (s *Stats) PossibleRate() (float64, bool) {
	return (s.CachedTokens.Value + s.MissedTokens.Sum().Value) / s.SoughtTokens.Value, s.Fingerprinted.Value > 0 && s.SoughtTokens.Value > 0
}

// Suffered is the requests' time that was not their own work.
func (s *Stats) Suffered() Total {
	causes := maps.Clone(s.Spent.Causes)
	delete(causes, spans.CauseOwn)
	return causes.Sum()
}

// Seconds converts a number of seconds.
func Seconds(s float64) time.Duration { return time.Duration(math.Round(s * 1e9)) }
