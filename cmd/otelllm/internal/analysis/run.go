// Package analysis gathers the records of a source by engine, and works out
// what explanations, reports and exports have to show.
package analysis

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// A Run is what a source holds of one engine, from one start.
type Run struct {
	// Label tells the run from the others that were loaded with it. It is safe
	// to print.
	Label  string
	Engine *spans.Engine
	// Host is the pod or the host, if the source says.
	Host string
	// Tenant is set if the requests of all others were left out.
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
	// Stats are of the time for which the source has all of the run, and of all records, even if the run is thinned.
	Stats *Stats
	// Anatomy is what the steps said of their phases and operators.
	Anatomy Anatomy
	// Incomplete says why the source gave less than it has, if it did. All its runs have the same.
	Incomplete []sources.Incomplete
	// Losses mark what the engine's process could not write.
	Losses []spans.Loss

	file, service, instance string
	// byID has the requests in order of arrival, even those that [Find] has left out.
	byID func() map[string][]*spans.Request
	counting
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
	// Busy is as [spans.Step.Busy], and the others are as in the record.
	Busy    time.Duration
	Weight  float64
	KVUsage spans.Optional[float64]

	BatchSize, Waiting                           int32
	PrefillTokens, RecomputeTokens, OutputTokens int32
	DraftTokens, AcceptedTokens                  int32
	DecodeTokens, Running                        int32
	// placeInTrace counts the steps that came before it in its trace.
	placeInTrace              int32
	Context, PrefillAttention int
	// Gaps are the inter-token gaps that the step ended.
	Gaps []spans.Gaps
	*Unusual
}

// Unusual is what most steps lack. To save memory, those all point to [Usual].
type Unusual struct {
	Stall, Slowdown time.Duration
	Reason          spans.Reason
	Heaviest        spans.Share
	Profiled        bool
	// Record is nil unless [Options.WholeSteps] was set.
	Record *spans.Step
}

// Usual has nothing, and never changes.
var Usual = new(Unusual)

// End is when the step ended.
func (s *Step) End() time.Time { return s.Start.Add(s.Duration) }

// Load is what the step contained, for the step model.
func (s *Step) Load() stepmodel.Load {
	prefill := stepmodel.Chunk{Tokens: max(int(s.PrefillTokens), 0), Attention: max(s.PrefillAttention, 0)}
	// A chunk that begins its prompt attends to half of itself, on average.
	continues := prefill.Attention > prefill.Tokens*prefill.Tokens
	return stepmodel.Load{DecodeTokens: max(int(s.DecodeTokens), 0), Context: max(s.Context, 0), Prefill: prefill, Continues: continues}
}

func (r *Run) addRequest(request *spans.Request) {
	request.Engine = r.Engine
	if IsOpen(request) {
		r.Open = append(r.Open, request)
		return
	}
	r.cover(request.Arrived, End(request))
	r.Requests = append(r.Requests, request)
}

func (r *Run) addStep(record *spans.Step, whole bool) {
	step := &Step{
		Number: record.Number, Start: record.Start, Duration: max(record.Duration(), 0), Busy: record.Busy(), Weight: record.Weight,
		KVUsage: record.KVUsage, Unusual: Usual, BatchSize: int32(record.BatchSize), Waiting: int32(record.Waiting),
		PrefillTokens: int32(record.PrefillTokens), RecomputeTokens: int32(record.RecomputeTokens),
		OutputTokens: int32(record.Tally.OutputTokens),
		DraftTokens:  int32(record.Speculation.DraftTokens), AcceptedTokens: int32(record.Speculation.AcceptedTokens()),
		DecodeTokens: int32(record.DecodeTokens), Running: int32(record.Running),
		Context: record.ContextTokens, PrefillAttention: record.PrefillAttention, Gaps: record.Tally.Gaps,
	}
	if n := len(r.Steps); n > 0 && record.Span.TraceID == r.lastTrace {
		step.placeInTrace = r.Steps[n-1].placeInTrace + 1
	}
	r.lastTrace = record.Span.TraceID
	unusual := Unusual{record.Stall, record.Slowdown, record.Reason, record.Heaviest, record.Profiled, nil}
	if whole {
		unusual.Record = new(*record) // The source has only lent it.
		unusual.Record.Engine = r.Engine
	}
	if unusual != *Usual {
		step.Unusual = new(unusual)
	}
	r.Steps = append(r.Steps, step)
	r.cover(record.Start, record.End)
}

func (r *Run) cover(start, end time.Time) {
	r.Start, r.End = spans.Earlier(r.Start, start), spans.Later(r.End, spans.Later(start, end))
}

// finish is called once all records are in.
func (r *Run) finish() {
	r.dropOutdated()
	for _, request := range r.Open {
		r.cover(request.Arrived, End(request))
	}
	slices.SortFunc(r.Requests, byArrival)
	slices.SortStableFunc(r.Open, byArrival)
	slices.SortFunc(r.Steps, byNumber)
	r.finishCount()
	r.byID = sync.OnceValue(func() map[string][]*spans.Request {
		byID := map[string][]*spans.Request{}
		for _, request := range r.All() {
			byID[request.ID] = append(byID[request.ID], request)
		}
		return byID
	})
}

// dropOutdated leaves of each open request only its latest record, since several
// readings of one recorder may have been joined.
func (r *Run) dropOutdated() {
	latest := map[spans.Identity]*spans.Request{}
	for _, open := range r.Open {
		if known := latest[open.Identity()]; known == nil || open.Duration() > known.Duration() {
			latest[open.Identity()] = open
		}
	}
	for i := 0; i < len(r.Requests) && len(latest) > 0; i++ {
		delete(latest, r.Requests[i].Identity())
	}
	r.Open = slices.DeleteFunc(r.Open, func(open *spans.Request) bool { return latest[open.Identity()] != open })
}

// period is the time for which the source has all of the run. Requests may reach beyond it.
func (r *Run) period() (from, to time.Time) {
	from, to = r.Start, r.End
	if r.From.After(from) && r.From.Before(to) {
		from = r.From
	}
	if !r.to.Before(from) && r.to.Before(to) {
		to = r.to
	}
	return from, to
}

// All returns the requests, ended or open, in order of arrival.
func (r *Run) All() []*spans.Request {
	all := slices.Concat(r.Requests, r.Open)
	if len(r.Open) > 0 {
		slices.SortStableFunc(all, byArrival)
	}
	return all
}

// Between returns what was under way from one moment until before another, in those of
// some runs that had a request then.
func Between(runs []*Run, from, to time.Time) (parts []*Run) {
	for _, run := range runs {
		p := *run
		p.From, p.to, p.Open, p.Stats = spans.Later(from, run.Stats.From), spans.Earlier(to, run.Stats.To.Add(1)), nil, new(Stats)
		p.counting = counting{sampling: Sampling{Thinned: run.sampling.Thinned}}
		outside := func(start, end time.Time) bool { return end.Before(p.From) || !start.Before(p.to) }
		p.Requests = slices.DeleteFunc(slices.Clone(run.Requests), func(r *spans.Request) bool { return outside(r.Arrived, End(r)) })
		p.Steps = slices.DeleteFunc(slices.Clone(run.Steps), func(s *Step) bool { return outside(s.End(), s.End()) })
		p.Losses = slices.DeleteFunc(slices.Clone(run.Losses), func(l spans.Loss) bool { return outside(l.Start, l.End) })
		if len(p.Requests) > 0 {
			p.finish()
			parts = append(parts, &p)
		}
	}
	return parts
}

// Weight is how many requests one of the run's stands for.
func (r *Run) Weight(request *spans.Request) float64 { return r.sampling.draw(request).weight }

// latestUses is how many uses of one id are searched, so that a search takes bounded time.
const latestUses = 64

// Named returns the request that had an id during some time. Clients may reuse an id, or
// give none, and it returns nil rather than a guess.
func (r *Run) Named(id string, from, to time.Time) (found *spans.Request) {
	if id == "" {
		return nil
	}
	uses := r.byID()[id]
	begun := sort.Search(len(uses), func(i int) bool { return uses[i].Arrived.After(to) })
	for _, use := range uses[max(begun-latestUses, 0):begun] {
		if len(uses) > 1 && End(use).Before(from) {
			continue
		}
		if found != nil {
			return nil
		}
		found = use
	}
	return found
}

func byArrival(a, b *spans.Request) int {
	if order := a.Arrived.Compare(b.Arrived); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.ID, b.ID), a.Ended.Compare(b.Ended))
}

func byNumber(a, b *Step) int { return cmp.Compare(a.Number, b.Number) }

// Step returns the step with a number, or nil if the source lacks it.
func (r *Run) Step(number int64) *Step {
	i, found := slices.BinarySearchFunc(r.Steps, number, func(s *Step, number int64) int { return cmp.Compare(s.Number, number) })
	if !found {
		return nil
	}
	return r.Steps[i]
}
