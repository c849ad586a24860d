// Package analysis gathers the records of a source by engine, and works out
// what explanations, reports and exports have to show.
package analysis

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// A Run is what a source holds of one engine, from one start.
type Run struct {
	// Label tells the run from the others that were loaded with it. It is safe
	// to print.
	Label  string
	Engine *spans.Engine
	// Tenant is set if the requests of all other tenants were left out.
	Tenant string
	// Requests are in order of arrival. They leave out the parents of n > 1
	// sequences, which own no time or tokens.
	Requests []*spans.Request
	// Open requests had not ended when the source was read. They are in no total.
	Open []*spans.Request
	// Steps are in order of number.
	Steps      []*Step
	Start, End time.Time
	// From is set if a filter or a recorder has left out what had ended before it.
	From time.Time
	// Status is set if the engine was running when its recorder was read.
	Status spans.Optional[tracefile.Status]
	// Gaps holds the inter-token gaps of requests and steps.
	Gaps *Distribution
	// Anatomy is what the steps said of their phases and operators.
	Anatomy Anatomy
	// Incomplete says why the source gave less than it has, if it did.
	Incomplete []sources.Incomplete

	file, process string
	// arrivals holds all the requests, even after [Find] has left some out.
	arrivals []*spans.Request
	// These are the parts of the run's duration that are not [Run.Counted].
	uncountedBefore, uncountedAfter time.Duration
	// to is set if a filter has left out what began after it.
	to time.Time
	// lastTrace is that of the step that was read last.
	lastTrace trace.TraceID
}

// A Step is the part of a step's record that is kept in memory. An hour has
// some hundred thousand of them.
type Step struct {
	Number   int64
	Start    time.Time
	Duration time.Duration
	Weight   float64
	Heaviest spans.Share
	KVUsage  spans.Optional[float64]

	BatchSize, Waiting                           int32
	PrefillTokens, RecomputeTokens, OutputTokens int32
	RejectedDraftTokens                          int32
	DecodeTokens, Running                        int32
	Context, PrefillAttention                    int
	Stalled, Profiled                            bool
	// nth counts the steps that came before it in its trace.
	nth int32
	// Gaps are the inter-token gaps that the step ended.
	Gaps []spans.Gaps

	// Record is nil unless [Options.WholeSteps] was set.
	Record *spans.Step
}

// End is when the step ended.
func (s *Step) End() time.Time { return s.Start.Add(s.Duration) }

func (r *Run) addRequest(request *spans.Request) {
	request.Engine = r.Engine
	if IsOpen(request) {
		r.Open = append(r.Open, request)
		return
	}
	r.cover(request.Arrived, End(request))
	r.Requests = append(r.Requests, request)
	r.addGaps(request.Tally.Gaps, draw{request.Weight, float64(len(request.Tally.Gaps))})
}

func (r *Run) addStep(record *spans.Step, whole bool) {
	step := &Step{
		Number: record.Number, Start: record.Start, Duration: max(record.Duration(), 0), Weight: record.Weight,
		Heaviest: record.Heaviest, KVUsage: record.KVUsage, Stalled: record.Stall > 0, Profiled: record.Profiled,
		BatchSize: int32(record.BatchSize), Waiting: int32(record.Waiting),
		PrefillTokens: int32(record.PrefillTokens), RecomputeTokens: int32(record.RecomputeTokens),
		OutputTokens:        int32(record.Tally.OutputTokens),
		RejectedDraftTokens: int32(max(record.Speculation.DraftTokens-record.Speculation.AcceptedTokens(), 0)),
		DecodeTokens:        int32(record.DecodeTokens), Running: int32(record.Running),
		Context: record.ContextTokens, PrefillAttention: record.PrefillAttention, Gaps: record.Tally.Gaps,
	}
	if n := len(r.Steps); n > 0 && record.Span.TraceID == r.lastTrace {
		step.nth = r.Steps[n-1].nth + 1
	}
	r.lastTrace = record.Span.TraceID
	r.Anatomy.add(record)
	if whole {
		record.Engine = r.Engine
		step.Record = record
	}
	r.Steps = append(r.Steps, step)
	r.cover(record.Start, record.End)
	r.addGaps(record.Tally.Gaps, step.draw())
}

func (r *Run) addGaps(groups []spans.Gaps, from draw) {
	for _, gaps := range groups {
		if gaps.Count > 0 {
			r.Gaps.add(gaps.Total/time.Duration(gaps.Count), gaps.Count, from)
		}
	}
}

func (r *Run) cover(start, end time.Time) {
	if r.Start.IsZero() || start.Before(r.Start) {
		r.Start = start
	}
	r.End = slices.MaxFunc([]time.Time{r.End, start, end}, time.Time.Compare)
}

// finish is called once all records are in.
func (r *Run) finish() {
	// Totals are of what has ended, so a rate must not be spread over more time than that.
	start, end := r.Since(), r.countedEnd()
	r.dropOutdated()
	for _, request := range r.Open {
		r.cover(request.Arrived, End(request))
	}
	if end.IsZero() {
		start, end = r.End, r.End
	}
	r.uncountedBefore, r.uncountedAfter = start.Sub(r.Start), r.End.Sub(end)
	r.arrivals = r.All()
	slices.SortStableFunc(r.Requests, byArrival)
	slices.SortStableFunc(r.Open, byArrival)
	slices.SortFunc(r.Steps, func(a, b *Step) int { return cmp.Compare(a.Number, b.Number) })
}

// dropOutdated leaves of each open request only its latest record, since several
// readings of one recorder may have been joined.
func (r *Run) dropOutdated() {
	if len(r.Open) == 0 {
		return
	}
	type identity struct {
		id      string
		arrived int64
	}
	latest := map[identity]*spans.Request{}
	for _, request := range slices.Concat(r.Open, r.Requests) {
		k := identity{request.ID, request.Arrived.UnixNano()}
		if known := latest[k]; known == nil || !IsOpen(request) || Duration(request) > Duration(known) {
			latest[k] = request
		}
	}
	r.Open = slices.DeleteFunc(r.Open, func(open *spans.Request) bool { return latest[identity{open.ID, open.Arrived.UnixNano()}] != open })
}

// countedEnd is the end of the time that rates are of. Requests that outlast a filter's
// range are in the totals, so each adds the mean time between the ends in the range.
// To count up to the last end would let one long request spread the others over its life.
func (r *Run) countedEnd() time.Time {
	var all, inRange float64
	for _, request := range r.Requests {
		if all += request.Weight; !End(request).After(r.Until()) {
			inRange += request.Weight
		}
	}
	if inRange == 0 || r.Until().Equal(r.End) {
		return r.End
	}
	counted := float64(r.Until().Sub(r.Since())) * all / inRange
	return r.Since().Add(time.Duration(min(counted, float64(r.End.Sub(r.Since())))))
}

// Since is when the source begins to have all of the run. Requests may be older.
func (r *Run) Since() time.Time {
	if r.From.After(r.Start) && r.From.Before(r.End) {
		return r.From
	}
	return r.Start
}

// Until is when the source ceases to have all of the run. Requests may last longer.
func (r *Run) Until() time.Time {
	if !r.to.Before(r.Since()) && r.to.Before(r.End) {
		return r.to
	}
	return r.End
}

// Counted is the part of [Run.Duration] that totals and rates are of.
func (r *Run) Counted() time.Duration { return r.Duration() - r.uncountedBefore - r.uncountedAfter }

// CountedFrom is when that part begins.
func (r *Run) CountedFrom() time.Time { return r.Start.Add(r.uncountedBefore) }

// Duration is the time from the run's first span to the end of its last.
func (r *Run) Duration() time.Duration { return r.End.Sub(r.Start) }

// All returns the requests, ended or open, in order of arrival.
func (r *Run) All() []*spans.Request {
	all := slices.Concat(r.Requests, r.Open)
	slices.SortStableFunc(all, byArrival)
	return all
}

func byArrival(a, b *spans.Request) int {
	return cmp.Or(a.Arrived.Compare(b.Arrived), cmp.Compare(a.ID, b.ID))
}

// Step returns the step with a number, or nil if the source lacks it.
func (r *Run) Step(number int64) *Step {
	i, found := slices.BinarySearchFunc(r.Steps, number, func(s *Step, number int64) int { return cmp.Compare(s.Number, number) })
	if !found {
		return nil
	}
	return r.Steps[i]
}
