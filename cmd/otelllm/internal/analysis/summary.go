package analysis

import (
	"math"

	"github.com/otelllm/otelllm-go/spans"
)

// A Summary describes a run. Its counts and sums are weighted, so they estimate
// all that the engine served from the sample in the source.
type Summary struct {
	Sampling Sampling
	Requests Total
	Outcomes map[spans.Outcome]Total
	// Judged requests had an SLO, and Met of them met it. Good ones are [spans.Request.Good].
	Judged, Met, Good          Total
	PromptTokens, OutputTokens Total
	// These count the requests that were served, but do not say how many tokens.
	UncountedPrompts, UncountedOutputs int
	Preemptions                        Total
	Waste                              Waste

	// EndToEnd and PerToken are of the requests that ran to their end.
	FirstToken, Queue, PerToken, WorstGap, EndToEnd *Distribution

	// Mean is the mean request. Bands split it by the percentile of the span's
	// length, and Slowest holds the slowest 1% by each measure or, if the sample is
	// too small for that, the slowest tenth or half.
	Mean    Band
	Bands   []Band
	Slowest [len(Measures)]Band

	// Tenants and Interferences have those that caused the most delay first.
	Tenants       []*Tenant
	Interferences []*Interference

	seconds float64
}

// Waste counts the tokens that were computed in vain.
type Waste struct {
	Unfinished, Recomputed, RejectedDrafts Total
}

// Summarize sums up the run.
func (r *Run) Summarize() *Summary {
	s := &Summary{
		Sampling: r.sampling(), Outcomes: map[spans.Outcome]Total{}, seconds: r.Counted().Seconds(),
		FirstToken: NewDistribution(), Queue: NewDistribution(), PerToken: NewDistribution(),
		WorstGap: NewDistribution(), EndToEnd: NewDistribution(),
	}
	for _, request := range r.Requests {
		s.addRequest(request)
	}
	for _, step := range r.Steps {
		s.Waste.Recomputed.add(float64(step.RecomputeTokens), step.draw())
		s.Waste.RejectedDrafts.add(float64(step.RejectedDraftTokens), step.draw())
	}
	s.addBands(r.Requests)
	if s.Tenants, s.Interferences = s.tenants(r.Requests); r.Tenant != "" {
		// What the others did, and lost to this one, is in requests that were left out.
		s.Tenants = nil
	}
	return s
}

// promptTokens counts a prompt once, on the engine that prefilled it.
func promptTokens(r *spans.Request) int {
	if r.PromptServed() {
		return r.PromptTokens.Value
	}
	return 0
}

func (s *Summary) addRequest(r *spans.Request) {
	from := s.Sampling.draw(r)
	count := func(into *Total, when bool) {
		if when {
			into.add(1, from)
		}
	}
	ended := s.Outcomes[r.Outcome]
	ended.add(1, from)
	s.Outcomes[r.Outcome] = ended
	s.Requests.add(1, from)
	count(&s.Judged, r.Verdict.Result.Judged())
	count(&s.Met, r.Verdict.Result == spans.SLOMet)
	count(&s.Good, r.Good())
	s.Preemptions.add(float64(r.Preemptions), from)
	s.PromptTokens.add(float64(promptTokens(r)), from)
	s.OutputTokens.add(float64(r.OutputTokens.Value), from)
	if r.Served() && !r.PromptTokens.Known {
		s.UncountedPrompts++
	}
	if r.Served() && !r.OutputTokens.Known {
		s.UncountedOutputs++
	}

	if wait, known := r.TimeToFirstToken(); known {
		s.FirstToken.add(wait, 1, from)
	}
	if wait, known := r.QueueTime(); known {
		s.Queue.add(wait, 1, from)
	}
	if r.WorstGap.Token > 0 {
		s.WorstGap.add(r.WorstGap.Duration, 1, from)
	}
	if !r.Outcome.Success() {
		s.Waste.Unfinished.add(float64(r.PrefillTokens+r.OutputTokens.Value), from)
		return
	}
	if each, known := r.TimePerToken(); known {
		s.PerToken.add(each, 1, from)
	}
	if length, known := r.EndToEnd(); known {
		s.EndToEnd.add(length, 1, from)
	}
}

// Rate returns a total for each second of the run, with its margin. It is not ok
// if the sample is too small to tell, or holds only the requests that went wrong.
func (s *Summary) Rate(t Total) (rate, margin float64, ok bool) {
	if s.seconds <= 0 || s.Requests.Value == 0 || s.Sampling.OnlyKept || s.Requests.draws() < fewestDraws {
		return 0, 0, false
	}
	// A sample also begins later and ends sooner than the run that it is from.
	margin = math.Hypot(t.Margin(), 4*t.Value/s.Requests.draws())
	return t.Value / s.seconds, margin / s.seconds, true
}

// MetShare returns the share of judged requests that met their SLO, and the range
// that holds it about 19 times in 20. It is not ok where [Summary.Rate] is not.
func (s *Summary) MetShare() (share, low, high float64, ok bool) {
	if s.Judged.Value == 0 || s.Sampling.OnlyKept || s.Judged.draws() < fewestDraws {
		return 0, 0, 0, false
	}
	share = s.Met.Value / s.Judged.Value
	low, high = shareBounds(share, s.Judged)
	return share, low, high, true
}

// fewestDraws is the smallest sample from which a rate, a share or a mean is given.
const fewestDraws = 5
