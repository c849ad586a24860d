package analysis

import (
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A thinner bounds the records that are held, by priority sampling: each is kept with a
// probability of its size over a threshold, which rises as needed, and is weighted by the
// inverse. So slow requests, failures and stalls are the last to go, and totals stay unbiased.
type thinner struct {
	mostRequests    int
	requests, steps sieve
	// longest is always kept, so that "slowest" finds it.
	longest *spans.Request
}

// A step takes less memory than a request. Steps are kept in blocks, since the idle time
// is only known between consecutive ones.
const stepsPerRequest, stepBlock = 3, 64

// A sieve counts the records that pass its threshold, which is 0 while all do.
type sieve struct {
	held      int
	threshold float64
}

// A lot is a record's size, and a number in [0, 1) that is fixed but as if random.
type lot struct{ size, luck float64 }

func (s *sieve) passes(l lot) bool    { return l.size >= s.threshold*l.luck }
func (s *sieve) weight(l lot) float64 { return max(s.threshold/l.size, 1) }

func luck(run *Run, id string, number int64) float64 {
	hash := fnv.New64a()
	hash.Write([]byte(run.Engine.Run + id))
	return float64(rand.NewPCG(hash.Sum64(), uint64(number)).Uint64()>>11) / (1 << 53)
}

func (t *thinner) requestLot(run *Run, r *spans.Request) lot {
	l := lot{1 + r.Duration().Seconds(), luck(run, r.ID, r.Arrived.UnixNano())}
	if r.Outcome.Failure() {
		l.size *= 100
	}
	if r == t.longest {
		l.size = math.Inf(1)
	}
	return l
}

func stepLot(run *Run, s *Step) lot {
	return lot{1 + float64(s.Stall)/float64(10*time.Millisecond), luck(run, "", s.Number/stepBlock)}
}

// addRequest adds a request to one of the runs, if it passes.
func (t *thinner) addRequest(runs []*Run, run *Run, r *spans.Request) {
	run.addRequest(r)
	if t.mostRequests == 0 || IsOpen(r) {
		return
	}
	if t.longest == nil || r.Duration() > t.longest.Duration() {
		t.longest = r
	}
	if t.requests.passes(t.requestLot(run, r)) {
		t.hold(runs, &t.requests, t.mostRequests)
	} else {
		run.Requests = run.Requests[:len(run.Requests)-1]
	}
}

// addStep is addRequest for a step.
func (t *thinner) addStep(runs []*Run, run *Run, record *spans.Step, whole bool) {
	run.addStep(record, whole)
	if t.mostRequests == 0 {
		return
	}
	if last := len(run.Steps) - 1; t.steps.passes(stepLot(run, run.Steps[last])) {
		t.hold(runs, &t.steps, stepsPerRequest*t.mostRequests)
	} else {
		run.Steps = run.Steps[:last]
	}
}

// hold counts one more record, and makes room if there are then too many.
func (t *thinner) hold(runs []*Run, s *sieve, most int) {
	s.held++
	if s.held <= most {
		return
	}
	for s.held > most*3/4 {
		s.threshold = max(1.25*s.threshold, 1)
		t.sift(runs)
	}
}

func (t *thinner) sift(runs []*Run) {
	t.requests.held, t.steps.held = 0, 0
	for _, run := range runs {
		run.Requests = slices.DeleteFunc(run.Requests, func(r *spans.Request) bool { return !t.requests.passes(t.requestLot(run, r)) })
		run.Steps = slices.DeleteFunc(run.Steps, func(s *Step) bool { return !t.steps.passes(stepLot(run, s)) })
		t.requests.held += len(run.Requests)
		t.steps.held += len(run.Steps)
	}
}

// finish weights what is left, and reports whether anything was dropped.
func (t *thinner) finish(runs []*Run) bool {
	if t.requests.threshold == 0 && t.steps.threshold == 0 {
		return false
	}
	t.sift(runs)
	for _, run := range runs {
		run.Thinned = true
		for _, r := range run.Requests {
			r.Weight *= t.requests.weight(t.requestLot(run, r))
		}
		for _, s := range run.Steps {
			s.Weight *= t.steps.weight(stepLot(run, s))
			s.placeInTrace = int32(s.Number % stepBlock)
		}
	}
	return true
}
