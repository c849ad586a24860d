package analysis

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

// Sampling says how the source's records stand to all that there were.
type Sampling struct {
	// Records counts the ended requests in the source. The Sampled ones stand for more
	// than themselves. Kept ones were exported only because they failed or missed their
	// SLO, and stand for none.
	Records, Sampled, Kept int
	// The source has Steps, and MissingSteps are known, by their numbers, to be absent.
	Steps, MissingSteps int64
	// Thinned is true of a source that had too many requests to hold. Its stats are of all
	// of them, but only a sample is at hand.
	Thinned bool
}

// Complete reports whether every request is at hand, as far as the source shows.
func (s Sampling) Complete() bool { return s.Sampled == 0 && s.Kept == 0 && !s.Thinned }

// OnlyKept reports whether there is nothing but kept requests. A run's stats then
// describe those.
func (s Sampling) OnlyKept() bool { return s.Kept > 0 && s.Kept == s.Records }

func (s *Sampling) add(r *spans.Request) {
	s.Records++
	if r.Weight == 0 {
		s.Kept++
	} else if r.Weight > 1 {
		s.Sampled++
	}
}

func (s *Sampling) merge(other Sampling) {
	s.Records, s.Sampled, s.Kept = s.Records+other.Records, s.Sampled+other.Sampled, s.Kept+other.Kept
	s.Steps, s.MissingSteps, s.Thinned = s.Steps+other.Steps, s.MissingSteps+other.MissingSteps, s.Thinned || other.Thinned
}

// A draw is how a record came into the sample: its inverse-probability weight, and
// the size of the cluster of records that were sampled with it.
type draw struct{ weight, cluster float64 }

// certain is the draw of a record that was not sampled.
var certain = draw{1, 1}

// draw gives kept requests a weight if there are no others.
func (s Sampling) draw(r *spans.Request) draw {
	switch {
	case IsOpen(r), s.OnlyKept():
		return certain
	case r.Role == spans.Sequence:
		return draw{r.Weight, float64(max(r.N, 1))}
	default:
		return draw{r.Weight, 1}
	}
}

// draw treats the steps of a trace as one cluster. A cluster of n like steps has n²
// times the variance of one, and n is not known until the trace ends. So each step
// adds the increase, (k+1)² − k² for the k steps before it.
func (s *Step) draw() draw { return draw{s.Weight, float64(2*s.placeInTrace + 1)} }

// A Total is the Horvitz-Thompson estimate of a sum over all records.
type Total struct {
	Value float64
	// Untold counts the records that should have added to it, but did not say how much.
	Untold   int
	variance float64
}

// of is what a record with some amount adds to a total.
func (d draw) of(amount float64) Total {
	return Total{Value: d.weight * amount, variance: d.weight * max(d.weight-1, 0) * d.cluster * amount * amount}
}

func (t *Total) add(amount float64, from draw) { *t = t.Plus(from.of(amount)) }

func (t *Total) addOptional(amount spans.Optional[int], from draw) {
	if !amount.Known {
		t.Untold++
	}
	t.add(float64(amount.Value), from)
}

// Plus returns the sum of two totals.
func (t Total) Plus(other Total) Total {
	return Total{t.Value + other.Value, t.Untold + other.Untold, t.variance + other.variance}
}

// effectiveSize is the effective sample size. It is infinite if nothing was sampled.
func (t Total) effectiveSize() float64 {
	if t.variance == 0 {
		return math.Inf(1)
	}
	return t.Value * t.Value / t.variance
}

// smallestSample is the effective size below which a sample gives no figure.
const smallestSample = 5

// Reliable reports whether the total rests on enough records for its margin to hold.
func (t Total) Reliable() bool { return t.effectiveSize() >= smallestSample }

// Margin is half the width of the 95% interval, and 0 if nothing was sampled. The
// second term is for a small sample, whose variance is lowest just when its sum is too low.
func (t Total) Margin() float64 { return 2*math.Sqrt(t.variance) + 2*t.Value/t.effectiveSize() }

// Precise reports whether the margin is within 5%. Only then is a sample large enough to
// say how a time divides: a few requests that a small one missed can make most of a mean.
func (t Total) Precise() bool { return t.Margin() <= 0.05*t.Value }

// ShareOf returns the total's share of a whole, with a 95% interval that holds even if
// each record is all in the share or all out of it.
func (t Total) ShareOf(whole Total) (share, low, high float64, ok bool) {
	share = t.Value / whole.Value
	low, high = wilsonInterval(share, whole)
	return share, low, high, whole.Value > 0 && whole.Reliable()
}

// Totals hold a total for each of some keys. The zero value is ready.
type Totals[K cmp.Ordered] map[K]Total

// Add adds an amount that is certain.
func (all *Totals[K]) Add(key K, amount float64) { all.add(key, amount, certain) }

func (all *Totals[K]) add(key K, amount float64, from draw) { all.plus(key, from.of(amount)) }

// take is the opposite of add. A sample may stand for more than there is, and then leaves nothing.
func (all *Totals[K]) take(key K, amount float64, from draw) {
	all.add(key, -amount, from)
	if (*all)[key].Value <= 0 {
		delete(*all, key)
	}
}

func (all *Totals[K]) plus(key K, t Total) {
	if *all == nil {
		*all = Totals[K]{}
	}
	(*all)[key] = (*all)[key].Plus(t)
}

// Merge adds other's totals.
func (all *Totals[K]) Merge(other Totals[K]) {
	for key, t := range other {
		all.plus(key, t)
	}
}

// Largest lists the keys, those with the largest totals first.
func (all Totals[K]) Largest() []K {
	return slices.SortedFunc(maps.Keys(all), func(a, b K) int { return cmp.Or(cmp.Compare(all[b].Value, all[a].Value), cmp.Compare(a, b)) })
}

// Top returns the key with the largest total, and its share of all.
func (all Totals[K]) Top() (key K, share float64) {
	if sum := all.Sum().Value; sum > 0 {
		key = all.Largest()[0]
		share = all[key].Value / sum
	}
	return key, share
}

// Sum is the total over all keys.
func (all Totals[K]) Sum() (sum Total) {
	for _, key := range all.Largest() { // A fixed order rounds the same way each time.
		sum = sum.Plus(all[key])
	}
	return sum
}

// wilsonInterval is the 95% interval for a share of a sampled count.
func wilsonInterval(share float64, of Total) (low, high float64) {
	k := 4 / of.effectiveSize()
	if k == 0 {
		return share, share
	}
	lowest := func(share float64) float64 {
		return max(share+k/2-math.Sqrt(k*share*(1-share)+k*k/4), 0) / (1 + k)
	}
	return lowest(share), 1 - lowest(1-share)
}
