package analysis

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Band is the mean of the requests between two quantiles of a measure.
type Band struct {
	From, To float64
	// Length is the mean of the measure, and Margin is as for a [Total].
	Length, Margin time.Duration
	// Known is false if there are no such requests, or too few were sampled.
	Known bool

	// These are in seconds. The parts are of the whole span, whatever the measure.
	parts  [len(spans.Budget{})]float64
	causes map[spans.Cause]float64
}

func seconds(s float64) time.Duration { return time.Duration(s * 1e9) }

func (b *Band) portion(s float64) (time.Duration, float64) {
	return seconds(s), float64(seconds(s)) / float64(max(b.Length, 1))
}

// Part returns the mean time in one part of the budget, and its share of Length.
func (b *Band) Part(part spans.Part) (time.Duration, float64) { return b.portion(b.parts[part]) }

// Cause returns the mean time that one cause took, and its share of Length.
func (b *Band) Cause(cause spans.Cause) (time.Duration, float64) { return b.portion(b.causes[cause]) }

// Causes lists the causes that took time, largest first.
func (b *Band) Causes() []spans.Cause {
	return slices.SortedFunc(maps.Keys(b.causes), func(x, y spans.Cause) int {
		return cmp.Or(cmp.Compare(b.causes[y], b.causes[x]), cmp.Compare(x, y))
	})
}

// MainCause returns the largest cause but own, with its share of Length.
func (b *Band) MainCause() (cause spans.Cause, share float64) {
	for _, cause := range b.Causes() {
		if cause != spans.CauseOwn {
			_, share = b.Cause(cause)
			return cause, share
		}
	}
	return "", 0
}

func (s *Summary) addBands(requests []*spans.Request) {
	for _, m := range Measures {
		sorted := slices.DeleteFunc(slices.Clone(requests), func(r *spans.Request) bool {
			_, _, known := m.Of(r)
			return !known
		})
		slices.SortStableFunc(sorted, func(a, b *spans.Request) int { return cmp.Compare(m.Length(a), m.Length(b)) })
		for _, from := range []float64{0.99, 0.9, 0.5} {
			if s.Slowest[m] = s.band(sorted, m, from, 1); s.Slowest[m].Known {
				break
			}
		}
		if m == Whole {
			s.Mean = s.band(sorted, m, 0, 1)
			s.Bands = []Band{s.band(sorted, m, 0, 0.5), s.band(sorted, m, 0.5, 0.9), s.band(sorted, m, 0.9, 0.99), s.band(sorted, m, 0.99, 1)}
		}
	}
}

// band takes of each request the weight that lies between two quantiles, so
// that even the last hundredth of ten requests has a mean.
func (s *Summary) band(sorted []*spans.Request, m Measure, from, to float64) Band {
	var count Total
	for _, request := range sorted {
		count.add(1, s.Sampling.draw(request))
	}
	band := Band{From: from, To: to, causes: map[spans.Cause]float64{}}
	low, high := from*count.Value, to*count.Value
	var before, mean, square, lowest, highest float64
	for _, request := range sorted {
		after := before + s.Sampling.draw(request).weight
		if inside := min(after, high) - max(before, low); inside > 0 {
			share, length := inside/(high-low), m.Length(request).Seconds()
			if before <= low {
				lowest = length
			}
			mean, square, highest = mean+share*length, square+share*length*length, length
			for part, spent := range request.Budget.All() {
				band.parts[part] += share * spent.Seconds()
			}
			for _, delay := range m.Causes(request) {
				band.causes[delay.Cause] += share * delay.Time.Seconds()
			}
		}
		before = after
	}
	// Chance moves the mean of the requests within the band, and also its two edges.
	spread := max(square-mean*mean, 0) + from*(mean-lowest)*(mean-lowest) + (1-to)*(highest-mean)*(highest-mean)
	draws := count.draws() * (to - from)
	band.Length, band.Margin = seconds(mean), seconds(2.5*math.Sqrt(spread/draws))
	if !math.IsInf(draws, 1) {
		// A sample whose requests all took the same is still an estimate.
		band.Margin = max(band.Margin, band.Length/100)
	}
	band.Known = band.Length > 0 && draws >= fewestDraws
	return band
}
