package analysis

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Summary describes a run. Its counts and sums are weighted, so they estimate
// all that the engine served from the sample in the file.
type Summary struct {
	Sampling Sampling
	Requests float64
	Outcomes map[spans.Outcome]float64
	// Judged requests had an SLO, and Met of them met it.
	Judged, Met                float64
	PromptTokens, OutputTokens float64
	Preemptions                float64
	Waste                      Waste

	// EndToEnd and PerToken are of the requests that ran to their end.
	FirstToken, Queue, PerToken, WorstGap, EndToEnd *Distribution

	// All is the mean budget. Bands split it by the percentile of the span's length.
	All   Band
	Bands []Band
}

// Sampling says how the file's spans stand to all that there were.
type Sampling struct {
	// Sampled requests stand for more than themselves. Kept ones were exported
	// only because they failed or missed their SLO, and stand for none.
	Sampled, Kept int
	// OnlyKept means that there is nothing else, so the summary describes the
	// kept requests themselves.
	OnlyKept bool
	// MissingSteps are known, by their numbers, to be absent.
	MissingSteps int64
	// Estimated requests have times or counts that were inferred.
	Estimated int
}

// Waste counts the tokens that were computed in vain.
type Waste struct {
	Unfinished, Recomputed, RejectedDrafts float64
}

// A Band is the mean budget, in seconds, of the requests between two quantiles.
type Band struct {
	From, To float64
	Seconds  [len(spans.Budget{})]float64
}

// Mean is the mean length of the band's requests.
func (b *Band) Mean() time.Duration {
	var total float64
	for _, seconds := range b.Seconds {
		total += seconds
	}
	return time.Duration(total * 1e9)
}

// Part returns the mean time in one part, and its share of the whole.
func (b *Band) Part(part spans.Part) (time.Duration, float64) {
	spent := time.Duration(b.Seconds[part] * 1e9)
	return spent, float64(spent) / float64(max(b.Mean(), 1))
}

// Summarize sums up the run.
func (r *Run) Summarize() *Summary {
	s := &Summary{
		Sampling: r.sampling(), Outcomes: map[spans.Outcome]float64{},
		FirstToken: NewDistribution(), Queue: NewDistribution(), PerToken: NewDistribution(),
		WorstGap: NewDistribution(), EndToEnd: NewDistribution(),
	}
	for _, request := range r.Requests {
		s.addRequest(request)
	}
	for _, step := range r.Steps {
		s.Waste.Recomputed += step.Weight * float64(step.RecomputeTokens)
		s.Waste.RejectedDrafts += step.Weight * float64(step.RejectedDraftTokens)
	}
	byLength := slices.SortedStableFunc(slices.Values(r.Requests), func(a, b *spans.Request) int {
		return cmp.Compare(Duration(a), Duration(b))
	})
	s.All = s.band(byLength, 0, 1)
	for _, edges := range [][2]float64{{0, 0.5}, {0.5, 0.9}, {0.9, 0.99}, {0.99, 1}} {
		s.Bands = append(s.Bands, s.band(byLength, edges[0], edges[1]))
	}
	return s
}

func (r *Run) sampling() Sampling {
	var s Sampling
	// A file may begin long after its engine did, so steps count from the first
	// that it mentions.
	first, last := int64(math.MaxInt64), int64(0)
	if n := len(r.Steps); n > 0 {
		first, last = r.Steps[0].Number, r.Steps[n-1].Number
	}
	for _, request := range r.Requests {
		if request.Weight == 0 {
			s.Kept++
		} else if request.Weight > 1 {
			s.Sampled++
		}
		if request.Estimated {
			s.Estimated++
		}
		for _, steps := range request.Steps {
			first, last = min(first, steps.First), max(last, steps.Last)
		}
	}
	s.OnlyKept = s.Kept > 0 && s.Kept == len(r.Requests)
	if first <= last {
		s.MissingSteps = max(last-first+1-int64(len(r.Steps)), 0)
	}
	return s
}

// Weight is how many requests r stands for in the summary.
func (s *Sampling) Weight(r *spans.Request) float64 {
	if s.OnlyKept {
		return 1
	}
	return r.Weight
}

func (s *Summary) addRequest(r *spans.Request) {
	weight := s.Sampling.Weight(r)
	s.Requests += weight
	s.Outcomes[r.Outcome] += weight
	s.Preemptions += weight * float64(r.Preemptions)
	if r.Verdict.Result != "" {
		s.Judged += weight
	}
	if r.Verdict.Result == spans.SLOMet {
		s.Met += weight
	}
	if r.PriorTokens == 0 && (r.Outputs > 0 || r.Outcome.Success()) {
		s.PromptTokens += weight * float64(r.PromptTokens.Value)
	}
	s.OutputTokens += weight * float64(r.OutputTokens.Value)

	observe := func(into *Distribution, measure func() (time.Duration, bool)) {
		if value, known := measure(); known {
			into.Add(value, weight)
		}
	}
	observe(s.FirstToken, r.TimeToFirstToken)
	observe(s.Queue, r.QueueTime)
	if r.WorstGap.Token > 0 {
		s.WorstGap.Add(r.WorstGap.Duration, weight)
	}
	if r.Outcome.Success() {
		observe(s.PerToken, r.TimePerToken)
		observe(s.EndToEnd, r.EndToEnd)
	} else {
		s.Waste.Unfinished += weight * float64(r.PrefillTokens+r.OutputTokens.Value)
	}
}

// band takes of each request the weight that lies between two quantiles, so
// that even the last hundredth of ten requests has a budget.
func (s *Summary) band(byLength []*spans.Request, from, to float64) Band {
	band := Band{From: from, To: to}
	low, high := from*s.Requests, to*s.Requests
	var before float64
	for _, request := range byLength {
		after := before + s.Sampling.Weight(request)
		if inside := min(after, high) - max(before, low); inside > 0 {
			for part, spent := range request.Budget.All() {
				band.Seconds[part] += spent.Seconds() * inside / (high - low)
			}
		}
		before = after
	}
	return band
}
