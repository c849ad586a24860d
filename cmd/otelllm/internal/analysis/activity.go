package analysis

import (
	"math"
	"time"
)

// Activity is a run over time, as the means of equal bins from its start. A bin
// of which nothing is known is NaN.
type Activity struct {
	Bin time.Duration
	// Throughput is in output tokens a second, and KVUsage from 0 to 1.
	Throughput, BatchSize, Waiting, KVUsage []float64
}

// Activity reads the run's steps or, if it has none, its requests. BatchSize
// is then the number of requests that are under way.
func (r *Run) Activity(bins int) Activity {
	newSeries := func() *series {
		bin := r.Duration()/time.Duration(bins) + 1
		return &series{origin: r.Start, bin: bin, sum: make([]float64, bins), known: make([]float64, bins)}
	}
	tokens, batch, waiting, kv := newSeries(), newSeries(), newSeries(), newSeries()
	for i, step := range r.Steps {
		// Between consecutive steps the engine was idle; between others, unsampled.
		until := step.End()
		if i+1 < len(r.Steps) && r.Steps[i+1].Number == step.Number+1 {
			until = r.Steps[i+1].Start
		}
		busy := step.End()
		if until.Before(busy) {
			busy = until
		}
		for _, s := range []*series{tokens, batch, waiting} {
			s.know(step.Start, until)
		}
		tokens.spread(step.Start, busy, float64(step.OutputTokens))
		batch.hold(step.Start, busy, float64(step.BatchSize))
		waiting.hold(step.Start, until, float64(step.Waiting))
		if usage, known := step.KVUsage.Get(); known {
			kv.know(step.Start, until)
			kv.hold(step.Start, until, usage)
		}
	}
	if len(r.Steps) == 0 {
		r.activityOfRequests(tokens, batch, waiting)
	}
	return Activity{Bin: tokens.bin, Throughput: tokens.means(), BatchSize: batch.means(), Waiting: waiting.means(), KVUsage: kv.means()}
}

func (r *Run) activityOfRequests(tokens, batch, waiting *series) {
	sampling := r.sampling()
	queued := false
	for _, request := range r.Requests {
		weight := sampling.Weight(request)
		started := request.Arrived
		if !request.Queued.IsZero() {
			queued = true
			started = request.Scheduled
			if started.IsZero() {
				started = request.Ended
			}
			waiting.hold(request.Queued, started, weight)
		}
		batch.hold(started, request.Ended, weight)
		first, last := request.FirstToken, request.LastToken
		if first.IsZero() || last.IsZero() {
			first, last = started, request.Ended
		}
		tokens.spread(first, last, weight*float64(request.OutputTokens.Value))
	}
	tokens.know(r.Start, r.End)
	batch.know(r.Start, r.End)
	if queued {
		waiting.know(r.Start, r.End)
	}
}

// A series sums a level over time, and the seconds for which it is known.
type series struct {
	origin     time.Time
	bin        time.Duration
	sum, known []float64
}

func (s *series) know(from, to time.Time)                { s.add(s.known, from, to, 1) }
func (s *series) hold(from, to time.Time, level float64) { s.add(s.sum, from, to, level) }

// spread adds an amount at an even rate.
func (s *series) spread(from, to time.Time, amount float64) {
	if !to.After(from) {
		to = from.Add(1)
	}
	s.hold(from, to, amount/to.Sub(from).Seconds())
}

func (s *series) add(bins []float64, from, to time.Time, level float64) {
	start, end := max(from.Sub(s.origin), 0), to.Sub(s.origin)
	for i := start / s.bin; i < time.Duration(len(bins)) && start < end; i++ {
		edge := min((i+1)*s.bin, end)
		bins[i] += level * (edge - start).Seconds()
		start = edge
	}
}

func (s *series) means() []float64 {
	for i, known := range s.known {
		if s.sum[i] /= known; known == 0 {
			s.sum[i] = math.NaN()
		}
	}
	return s.sum
}
