// Package analysis gathers the records of trace files by engine, and works out
// what explanations, reports and exports have to show.
package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Run is what the files hold of one engine, from one start.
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
	// Steps are in order of number.
	Steps      []*Step
	Start, End time.Time
	// Gaps holds the inter-token gaps of requests and steps.
	Gaps *Distribution

	file, process string
	paces         map[size]pace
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

	// Record is nil unless [Options.WholeSteps] was set.
	Record *spans.Step
}

// End is when the step ended.
func (s *Step) End() time.Time { return s.Start.Add(s.Duration) }

func (r *Run) addRequest(request *spans.Request) {
	request.Engine = r.Engine
	r.Requests = append(r.Requests, request)
	r.cover(request.Arrived, request.Ended)
	r.addGaps(request.Tally.Gaps, request.Weight)
}

func (r *Run) addStep(record *spans.Step, whole bool) {
	step := &Step{
		Number: record.Number, Start: record.Start, Duration: max(record.Duration(), 0), Weight: record.Weight,
		Heaviest: record.Heaviest, KVUsage: record.KVUsage,
		BatchSize: int32(record.BatchSize), Waiting: int32(record.Waiting),
		PrefillTokens: int32(record.PrefillTokens), RecomputeTokens: int32(record.RecomputeTokens),
		OutputTokens:        int32(record.Tally.OutputTokens),
		RejectedDraftTokens: int32(max(record.Speculation.DraftTokens-record.Speculation.AcceptedTokens(), 0)),
		DecodeTokens:        int32(record.DecodeTokens), Running: int32(record.Running),
		Context: record.Context, PrefillAttention: record.PrefillAttention,
	}
	if whole {
		record.Engine = r.Engine
		step.Record = record
	}
	r.Steps = append(r.Steps, step)
	r.cover(record.Start, record.End)
	r.addGaps(record.Tally.Gaps, record.Weight)
}

func (r *Run) addGaps(groups []spans.Gaps, weight float64) {
	for _, gaps := range groups {
		if gaps.Count > 0 {
			r.Gaps.Add(gaps.Total/time.Duration(gaps.Count), weight*float64(gaps.Count))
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
	r.paces = paces(r.Steps)
	slices.SortStableFunc(r.Requests, func(a, b *spans.Request) int {
		return cmp.Or(a.Arrived.Compare(b.Arrived), cmp.Compare(a.ID, b.ID))
	})
	slices.SortFunc(r.Steps, func(a, b *Step) int { return cmp.Compare(a.Number, b.Number) })
}

// Duration is the time from the run's first span to the end of its last.
func (r *Run) Duration() time.Duration { return r.End.Sub(r.Start) }

// Duration is the length of a request's span, which its budget adds up to.
func Duration(r *spans.Request) time.Duration { return max(r.Ended.Sub(r.Arrived), 0) }

// Name is a request's id or, if it has none, the id of its trace.
func Name(r *spans.Request) string {
	if r.ID != "" {
		return r.ID
	}
	return r.Span.TraceID.String()
}
