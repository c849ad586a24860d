package analysis

import (
	"math"

	"github.com/otelllm/otelllm-go/spans"
)

// Sampling says how the source's spans stand to all that there were.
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

// Complete reports whether the source has every request, as far as it shows.
func (s Sampling) Complete() bool { return s.Sampled == 0 && s.Kept == 0 }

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
	if narrowed := !r.From.IsZero() || !r.to.IsZero(); narrowed && len(r.Steps) > 0 && r.Steps[0].Weight == 1 {
		// The steps that requests have outside the range were not asked for.
		first, last = r.Steps[0].Number, r.Steps[len(r.Steps)-1].Number
	}
	if first <= last {
		s.MissingSteps = max(last-first+1-int64(len(r.Steps)), 0)
	}
	return s
}

// A draw says how a record came to be in the sample: it stands for weight
// records, and was one of so many that were taken or left together.
type draw struct{ weight, together float64 }

func (s Sampling) draw(r *spans.Request) draw {
	switch {
	case s.OnlyKept:
		return draw{1, 1}
	case r.Role == spans.Sequence:
		return draw{r.Weight, float64(max(r.N, 1))}
	default:
		return draw{r.Weight, 1}
	}
}

// draw allows for the steps of one trace being sampled together. The first n odd
// numbers add up to n times n, so the size of the trace need not be known yet.
func (s *Step) draw() draw { return draw{s.Weight, float64(2*s.nth + 1)} }

// A Total estimates a sum over all records from those that were sampled.
type Total struct {
	Value    float64
	variance float64
}

func (t *Total) add(amount float64, from draw) {
	t.Value += from.weight * amount
	t.variance += from.weight * max(from.weight-1, 0) * from.together * amount * amount
}

// Plus returns the sum of two totals.
func (t Total) Plus(other Total) Total {
	return Total{t.Value + other.Value, t.variance + other.variance}
}

// draws is the number of equal, independent draws that would be as certain. It is
// infinite if nothing was sampled.
func (t Total) draws() float64 {
	if t.variance == 0 {
		return math.Inf(1)
	}
	return t.Value * t.Value / t.variance
}

// Margin is how far from Value the true sum may lie, about 19 times in 20. It is
// 0 if nothing was sampled. The second term is for a small sample, whose variance
// is lowest just when its sum is too low.
func (t Total) Margin() float64 { return 2*math.Sqrt(t.variance) + 2*t.Value/t.draws() }

// shareBounds is Wilson's 95% interval for a share of a sampled count.
func shareBounds(share float64, of Total) (low, high float64) {
	k := 4 / of.draws()
	lowest := func(share float64) float64 {
		return max(share+k/2-math.Sqrt(k*share*(1-share)+k*k/4), 0) / (1 + k)
	}
	if k == 0 {
		return share, share
	}
	return lowest(share), 1 - lowest(1-share)
}
