package analysis

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

// A counting is how far a run's records have been added to its stats. That is done once all are
// in or, in a source that is too large to hold, each time before some are dropped.
type counting struct {
	countedRequests, countedSteps int
	sampling                      Sampling
	// lastStep is the one that was counted last, and numbers spans all that were.
	lastStep *Step
	numbers  spans.StepRange
	// tenants has the exact stats of some tenants, which a sample could only estimate.
	tenants map[string]*Stats
}

// count adds the records that have come since it was last called. It keeps those of so many
// tenants apart.
func (r *Run) count(tenants int) {
	requests, steps := r.Requests[r.countedRequests:], r.Steps[r.countedSteps:]
	for _, request := range requests {
		r.sampling.add(request)
	}
	r.Stats.From, r.Stats.To = r.period()
	for _, request := range requests {
		if len(r.tenants) < tenants && r.tenants[request.Tenant] == nil {
			r.tenants[request.Tenant] = new(Stats)
		}
		into := cmp.Or(r.tenants[request.Tenant], r.Stats)
		into.From, into.To = r.Stats.From, r.Stats.To
		periods{into}.addRequest(request, r.sampling.draw(request))
	}
	if len(steps) > 0 {
		slices.SortFunc(steps, byNumber)
		periods{r.Stats}.addSteps(r.lastStep, steps)
		r.lastStep, r.sampling.Steps = steps[len(steps)-1], r.sampling.Steps+int64(len(steps))
		r.numbers = spans.StepRange{First: min(cmp.Or(r.numbers.First, math.MaxInt64), steps[0].Number), Last: max(r.numbers.Last, r.lastStep.Number)}
	}
}

// finishCount adds the rest, with the open requests.
func (r *Run) finishCount() {
	r.count(0)
	for _, name := range slices.Sorted(maps.Keys(r.tenants)) {
		r.Stats.Merge(r.tenants[name])
	}
	for _, request := range r.Open {
		periods{r.Stats}.addRequest(request, certain)
	}
	r.sampling.MissingSteps = r.missingSteps()
	r.Stats.Sampling = r.sampling
	if r.stepsTellTokens() {
		r.Stats.Emitted = r.Stats.emittedInSteps
	}
}

func (r *Run) missingSteps() int64 {
	// A file may begin long after its engine did, so steps count from the first that it mentions.
	first, last := cmp.Or(r.numbers.First, math.MaxInt64), r.numbers.Last
	// The steps that requests have outside a range were not asked for.
	if narrowed := !r.From.IsZero() || !r.to.IsZero(); !narrowed || r.lastStep == nil || r.lastStep.Weight != 1 {
		for _, request := range r.Requests {
			for _, steps := range request.Steps {
				first, last = min(first, steps.First), max(last, steps.Last)
			}
		}
	}
	return max(last-first+1-r.sampling.Steps, 0)
}

// stepsTellTokens is true of a source that has all steps, for all tenants. Steps tell just when
// each token came, where a request's are spread evenly over its time.
func (r *Run) stepsTellTokens() bool {
	return r.lastStep != nil && r.lastStep.Weight == 1 && r.sampling.MissingSteps == 0 && r.Tenant == ""
}
