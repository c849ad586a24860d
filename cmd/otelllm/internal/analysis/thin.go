package analysis

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/otelllm/otelllm-go/spans"
)

// A step takes less memory than a request. Steps are kept in blocks, since the idle time
// is only known between consecutive ones.
const stepsPerRequest, stepBlock = 3, 64

// A sieve bounds the records of one kind that are held, by priority sampling: each stays
// with a probability of its size over a threshold, and is weighted by the inverse. The
// threshold rises only as it must, so the sample does not depend on the order of reading.
type sieve[T any] struct {
	records func(*Run) *[]T
	// lot returns a record's size, and a number in [0, 1) that is fixed but as if random.
	lot        func(*Run, T) (size, luck float64)
	held, most int
	threshold  float64
}

func (s *sieve[T]) full() bool { return s.most > 0 && s.held > s.most }

// sift leaves half as many as fit, once there have been too many.
func (s *sieve[T]) sift(runs []*Run) {
	if s.threshold == 0 && !s.full() {
		return
	}
	for s.threshold = max(s.threshold, 1); ; s.threshold *= 1.25 {
		s.held = 0
		for _, run := range runs {
			records := s.records(run)
			*records = slices.DeleteFunc(*records, func(record T) bool {
				size, luck := s.lot(run, record)
				return size < s.threshold*luck
			})
			s.held += len(*records)
		}
		if s.held <= s.most/2 {
			return
		}
	}
}

func (s *sieve[T]) weight(run *Run, record T) float64 {
	size, _ := s.lot(run, record)
	return max(s.threshold/size, 1)
}

// requestLot makes slow requests and failures the last to go. The longest always stays, so
// that "slowest" finds it.
func (l *loader) requestLot(_ *Run, r *spans.Request) (size, luck float64) {
	size = 1 + r.Duration().Seconds()
	if r == l.longest {
		size = math.Inf(1)
	} else if Failed(r) {
		size *= 100
	}
	return size, luckOf(r.ID, r.Arrived.UnixNano())
}

func stepLot(run *Run, s *Step) (size, luck float64) {
	return 1 + float64(s.Stall)/float64(10*time.Millisecond), luckOf(run.Engine.Run, s.Number/stepBlock)
}

func luckOf(id string, number int64) float64 {
	return float64(rand.NewPCG(xxhash.Sum64String(id), uint64(number)).Uint64()>>11) / (1 << 53)
}

// mostTenants bounds the stats that are kept for the tenants of a thinned source, over all
// its runs. Those of any others are estimated from the sample.
const mostTenants = 5000

func (l *loader) thinned() bool { return l.requests.threshold+l.steps.threshold > 0 }

// thin adds the records that are held to the stats, and then keeps only a sample of them.
func (l *loader) thin() {
	l.foldRejected()
	for _, run := range l.runs {
		run.count(mostTenants / len(l.runs))
	}
	l.requests.sift(l.runs)
	l.steps.sift(l.runs)
	for _, run := range l.runs {
		run.sampling.Thinned = l.requests.threshold > 0
		run.countedRequests, run.countedSteps = len(run.Requests), len(run.Steps)
	}
}

// StepsThinned reports whether the source had too many steps to hold, so that Steps is a sample.
func (r *Run) StepsThinned() bool { return int64(len(r.Steps)) < r.sampling.Steps }

// weigh makes the sample stand for all that was read.
func (l *loader) weigh(run *Run) {
	for _, r := range run.Requests {
		r.Weight *= l.requests.weight(run, r)
	}
	if !run.StepsThinned() {
		return
	}
	for _, s := range run.Steps {
		s.Weight, s.placeInTrace = s.Weight*l.steps.weight(run, s), int32(s.Number%stepBlock)
	}
}
