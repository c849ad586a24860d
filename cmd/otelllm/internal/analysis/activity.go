package analysis

import (
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// Activity is a run over time, as the means of equal bins from its start. A bin
// of which nothing is known is NaN.
type Activity struct {
	Bin time.Duration
	// Throughput is in output tokens a second, and KVUsage from 0 to 1.
	Throughput, BatchSize, Waiting, KVUsage []float64
	// Worst is, by measure, the most seconds of any request in the source whose
	// wait began in the bin.
	Worst [len(Measures)][]float64
	// Delayed is, by cause, the mean number of requests in the source that it held up.
	Delayed map[spans.Cause][]float64
}

// Activity reads the run's steps or, if it has none, its requests. BatchSize
// is then the number of requests that are under way. Nothing is scaled up from a
// sample, which in so short a bin would be mostly noise.
func (r *Run) Activity(bins int) Activity {
	newSeries := func() *series { return r.newSeries(bins) }
	sampling := r.sampling()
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
	if len(r.Steps) == 0 && sampling.Complete() {
		r.activityOfRequests(tokens, batch, waiting)
	}
	if len(r.Steps) > 0 && sampling.MissingSteps > 0 {
		// Sampled steps do not show how long the engine was idle between them.
		tokens = newSeries()
	}
	a := Activity{Bin: tokens.bin, Throughput: tokens.means(), BatchSize: batch.means(), Waiting: waiting.means(), KVUsage: kv.means()}
	a.Worst, a.Delayed = r.worstOverTime(tokens.bin, bins), r.delayedOverTime(bins)
	return a
}

func (r *Run) worstOverTime(bin time.Duration, bins int) (worst [len(Measures)][]float64) {
	for _, m := range Measures {
		worst[m] = slices.Repeat([]float64{math.NaN()}, bins)
		for _, request := range r.Requests {
			start, length, known := m.Of(request)
			if i := start.Sub(r.Start) / bin; known && i >= 0 && i < time.Duration(bins) && !(worst[m][i] > length.Seconds()) {
				worst[m][i] = length.Seconds()
			}
		}
	}
	return worst
}

// delayedOverTime knows of each delay how much came before the first token, and
// how much in the worst gap. It spreads each such piece evenly.
func (r *Run) delayedOverTime(bins int) map[spans.Cause][]float64 {
	byCause := map[spans.Cause]*series{}
	for _, request := range r.All() {
		for _, delay := range request.Causes {
			if delay.Cause == spans.CauseOwn {
				continue
			}
			if byCause[delay.Cause] == nil {
				byCause[delay.Cause] = r.newSeries(bins)
				byCause[delay.Cause].know(r.Since(), r.Until())
			}
			s, rest, from := byCause[delay.Cause], delay.Time, request.Arrived
			if start, length, known := FirstToken.Of(request); known {
				rest, from = rest-delay.ToFirstToken, start.Add(length)
				s.spread(start, from, delay.ToFirstToken.Seconds())
			}
			if start, length, known := WorstGap.Of(request); known && request.WorstGap.Cause == delay.Cause {
				inGap := max(min(request.WorstGap.CauseTime, rest), 0)
				rest -= inGap
				s.spread(start, start.Add(length), inGap.Seconds())
			}
			s.spread(from, End(request), rest.Seconds())
		}
	}
	delayed := map[spans.Cause][]float64{}
	for cause, s := range byCause {
		delayed[cause] = s.means()
	}
	return delayed
}

func (r *Run) activityOfRequests(tokens, batch, waiting *series) {
	queued := false
	for _, request := range r.All() {
		started := request.Arrived
		if !request.Queued.IsZero() {
			queued = true
			started = request.Scheduled
			if started.IsZero() {
				started = End(request)
			}
			waiting.hold(request.Queued, started, 1)
		}
		batch.hold(started, End(request), 1)
		first, last := request.FirstToken, request.LastToken
		if first.IsZero() || last.IsZero() {
			first, last = started, End(request)
		}
		tokens.spread(first, last, float64(request.OutputTokens.Value))
	}
	tokens.know(r.Since(), r.Until())
	batch.know(r.Since(), r.Until())
	if queued {
		waiting.know(r.Since(), r.Until())
	}
}

// A series sums a level over time, and the seconds for which it is known.
type series struct {
	origin     time.Time
	bin        time.Duration
	sum, known []float64
}

func (r *Run) newSeries(bins int) *series {
	bin := r.Duration()/time.Duration(bins) + 1
	return &series{origin: r.Start, bin: max(bin, 1), sum: make([]float64, bins), known: make([]float64, bins)}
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
