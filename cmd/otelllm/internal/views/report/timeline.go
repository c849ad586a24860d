package report

import (
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// nobody is the index of a request that is not in the timeline, and noLane the
	// lane of a stretch that has no length.
	nobody, noLane = -1, -1
	// With more lanes than this, waits move to lanes of their own, so that a long
	// queue does not hide the requests that are running.
	mostSharedLanes = 48
)

// A timeline numbers a run's requests and lays them out.
type timeline struct {
	*analysis.Run
	requests []*spans.Request
	index    map[*spans.Request]int
	// A request is in its wait's lane until it is served, and then in its own.
	served           []time.Time
	waitLanes, lanes []int
}

func newTimeline(r *analysis.Run) *timeline {
	t := &timeline{Run: r, requests: r.All(), index: map[*spans.Request]int{}}
	var arrivals, ends []time.Time
	for i, request := range t.requests {
		t.index[request] = i
		arrivals, ends = append(arrivals, request.Arrived), append(ends, analysis.End(request))
	}
	t.served, t.lanes = arrivals, place(arrivals, ends)
	if len(t.lanes) > 0 && slices.Max(t.lanes) >= mostSharedLanes {
		t.served = slices.Clone(ends)
		for i, request := range t.requests {
			segments := analysis.Segments(request)
			if first := slices.IndexFunc(segments, func(s analysis.Segment) bool { return s.Part > spans.PartQueue }); first >= 0 {
				t.served[i] = segments[first].Start
			}
		}
		t.lanes = place(t.served, ends)
	}
	t.waitLanes = place(arrivals, t.served)
	return t
}

func place(starts, ends []time.Time) []int {
	order, placed := make([]int, len(starts)), make([]int, len(starts))
	for i := range order {
		order[i], placed[i] = i, noLane
	}
	slices.SortStableFunc(order, func(a, b int) int { return starts[a].Compare(starts[b]) })
	var lanes analysis.Lanes
	for _, i := range order {
		if ends[i].After(starts[i]) {
			placed[i] = lanes.Place(starts[i], ends[i])
		}
	}
	return placed
}

// named returns the index of the request that had an id during some time, or nobody.
func (t *timeline) named(id string, from, to time.Time) int {
	if found := t.Named(id, from, to); found != nil {
		return t.index[found]
	}
	return nobody
}

// A reference is the index of a request or, if that is not known, its id.
type reference any

// refer finds the request that another names.
func (t *timeline) refer(id string, from *spans.Request) reference {
	if i := t.named(id, from.Arrived, analysis.End(from)); i != nobody {
		return i
	}
	return human.Text(id)
}

type requestData struct {
	ID string `json:"id"`
	// Parent and Aliases are its other ids.
	Parent    string   `json:"parent,omitempty"`
	Aliases   []string `json:"aliases,omitempty"`
	Trace     string   `json:"trace,omitempty"`
	Facts     string   `json:"facts"`
	Sentences []string `json:"sentences"`
	// Says has the index of the sentence for each measure, and Named the requests
	// that the sentences may name.
	Says     [len(analysis.Measures)]int `json:"says"`
	Named    []int                       `json:"named,omitempty"`
	Finished bool                        `json:"finished"`
	Open     bool                        `json:"open,omitempty"`
	// After is the time since the arrival before.
	After    int64 `json:"after"`
	Lane     int   `json:"lane"`
	WaitLane int   `json:"waitLane"`
	// Waits counts the segments in the wait's lane.
	Waits      int     `json:"waits,omitempty"`
	FirstToken float64 `json:"firstToken,omitempty"`
	// Gap is the worst gap's start, after the request's, and its length.
	Gap []int64 `json:"gap,omitempty"`
	// Segments pairs each part with its length.
	Segments [][2]int64 `json:"segments,omitempty"`
	Budget   []float64  `json:"budget"`
	// Causes has each one's name and time, and then a reference if it is by another.
	Causes [][]any `json:"causes,omitempty"`
	// Steps pairs the first step of each range with the number of steps in it. The
	// first counts from that of the request before, if that had any.
	Steps [][2]int64 `json:"steps,omitempty"`
	// Blame is a reference to the culprit, and the time that is blamed on it.
	Blame []any `json:"blame,omitempty"`
}

// roughly keeps the three digits of a time that are shown, which compress far
// better than all of them.
func roughly(d time.Duration) float64 {
	micros := float64(max(d.Microseconds(), 0))
	unit := math.Pow(10, max(math.Floor(math.Log10(micros))-2, 0))
	return math.Round(micros/unit) * unit
}

func (t *timeline) requestData(i int) requestData {
	r := t.requests[i]
	data := requestData{
		ID: human.Text(analysis.Name(r)), Parent: human.Text(r.ParentID), Aliases: texts(slices.Clone(r.Aliases)),
		Facts: explain.Facts(r), Sentences: explain.Sentences(t.Run, r), Named: t.mentions(r), Finished: r.Outcome.Success(),
		Open:  analysis.IsOpen(r),
		After: t.at(r.Arrived), Lane: t.lanes[i], WaitLane: t.waitLanes[i],
		FirstToken: roughly(analysis.FirstToken.Length(r)),
	}
	var firstStep int64
	if i > 0 {
		before := t.requests[i-1]
		if data.After -= t.at(before.Arrived); len(before.Steps) > 0 {
			firstStep = before.Steps[0].First
		}
	}
	if r.Span.TraceID.IsValid() {
		data.Trace = r.Span.TraceID.String()
	}
	for _, m := range analysis.Measures {
		data.Says[m] = max(slices.Index(data.Sentences, explain.Sentence(t.Run, r, m)), 0)
	}
	if start, length, known := analysis.WorstGap.Of(r); known && !r.WorstGap.Ended.IsZero() {
		data.Gap = []int64{t.at(start) - t.at(r.Arrived), length.Microseconds()}
	}
	for _, s := range analysis.Segments(r) {
		data.Segments = append(data.Segments, [2]int64{int64(s.Part), t.at(s.End) - t.at(s.Start)})
		if s.Start.Before(t.served[i]) {
			data.Waits++
		}
	}
	for _, spent := range r.Budget.All() {
		data.Budget = append(data.Budget, roughly(spent))
	}
	for _, delay := range r.Causes {
		cause := []any{human.Text(string(delay.Cause)), roughly(delay.Time)}
		if delay.By != "" {
			cause = append(cause, t.refer(delay.By, r))
		}
		data.Causes = append(data.Causes, cause)
	}
	for _, steps := range r.Steps {
		data.Steps = append(data.Steps, [2]int64{steps.First - firstStep, steps.Last - steps.First + 1})
	}
	if blame, ok := analysis.Blame(r); ok {
		data.Blame = []any{t.refer(blame.By, r), roughly(blame.ByTime)}
	}
	return data
}

// mentions returns the requests that r's sentences may name, besides its causes' own.
func (t *timeline) mentions(r *spans.Request) []int {
	if i := t.named(r.WorstGap.By, r.Arrived, analysis.End(r)); i != nobody {
		return []int{i}
	}
	return nil
}
