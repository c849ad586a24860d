package report

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html/template"
	"math"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// timelineData is what the page's scripts get of a run. Times are in
// microseconds, from the run's start unless a comment says otherwise.
type timelineData struct {
	Length   int64         `json:"length"`
	Requests []requestData `json:"requests"`
	Steps    stepColumns   `json:"steps"`
}

type requestData struct {
	ID        string   `json:"id"`
	Trace     string   `json:"trace"`
	Facts     string   `json:"facts"`
	Sentences []string `json:"sentences"`
	Finished  bool     `json:"finished"`
	Lane      int      `json:"lane"`
	Start     int64    `json:"start"`
	// Segments pairs each part with its length.
	Segments [][2]int64 `json:"segments,omitempty"`
	Budget   []int64    `json:"budget"`
	// Steps pairs the first step of each range with the number of steps in it.
	Steps [][2]int64 `json:"steps,omitempty"`
	// Gap is the worst gap's start, after the request's, and its length.
	Gap     []int64 `json:"gap,omitempty"`
	Culprit int     `json:"culprit"`
}

// stepColumns has an entry for each step in each list. Lists of differences
// compress to a few bytes a step.
type stepColumns struct {
	// Skip counts the steps missing before this one, and Pause the time since the
	// end of the one before.
	Skip     []int64 `json:"skip"`
	Pause    []int64 `json:"pause"`
	Length   []int64 `json:"length"`
	Batch    []int32 `json:"batch"`
	Prefill  []int32 `json:"prefill"`
	Waiting  []int32 `json:"waiting"`
	KV       []int32 `json:"kv"`
	Heaviest []int32 `json:"heaviest"`
}

// pack returns a JSON string: the runs' timelines as JSON, gzipped and in base64.
// That keeps an hour of traffic to some megabytes, and leaves no character that
// means anything to HTML.
func pack(runs []*run) (template.JS, error) {
	timelines := make([]timelineData, len(runs))
	for i, r := range runs {
		timelines[i] = r.timeline()
	}
	var packed strings.Builder
	text := base64.NewEncoder(base64.StdEncoding, &packed)
	zipped := gzip.NewWriter(text)
	err := errors.Join(json.NewEncoder(zipped).Encode(timelines), zipped.Close(), text.Close())
	return template.JS(`"` + packed.String() + `"`), err
}

func (r *run) at(t time.Time) int64 { return t.Sub(r.Start).Microseconds() }

func (r *run) timeline() timelineData {
	data := timelineData{Length: r.at(r.End), Requests: make([]requestData, len(r.Run.Requests))}
	var lanes analysis.Lanes
	for i, request := range r.Run.Requests {
		data.Requests[i] = r.request(request)
		data.Requests[i].Lane = lanes.Place(request.Arrived, request.Ended)
	}
	var number, end int64
	for _, step := range r.Steps {
		kv := int32(-1)
		if usage, known := step.KVUsage.Get(); known {
			kv = int32(math.Round(100 * min(usage, 1)))
		}
		c, start := &data.Steps, r.at(step.Start)
		c.Skip = append(c.Skip, step.Number-number-1)
		c.Pause = append(c.Pause, start-end)
		number, end = step.Number, r.at(step.End())
		c.Length = append(c.Length, end-start)
		c.Batch = append(c.Batch, step.BatchSize)
		c.Prefill = append(c.Prefill, step.PrefillTokens)
		c.Waiting = append(c.Waiting, step.Waiting)
		c.KV = append(c.KV, kv)
		c.Heaviest = append(c.Heaviest, int32(r.Named(step.Heaviest.ID)))
	}
	return data
}

func (r *run) request(request *spans.Request) requestData {
	culprit, _ := request.WorstGap.Culprit()
	data := requestData{
		ID: human.Text(analysis.Name(request)), Trace: request.Span.TraceID.String(),
		Facts: explain.Facts(request), Sentences: explain.Sentences(r.Run, request),
		Finished: request.Outcome.Success(), Start: r.at(request.Arrived), Culprit: r.Named(culprit.ID),
	}
	for _, s := range analysis.Segments(request) {
		data.Segments = append(data.Segments, [2]int64{int64(s.Part), r.at(s.End) - r.at(s.Start)})
	}
	for _, spent := range request.Budget.All() {
		data.Budget = append(data.Budget, spent.Microseconds())
	}
	for _, steps := range request.Steps {
		data.Steps = append(data.Steps, [2]int64{steps.First, steps.Last - steps.First + 1})
	}
	if gap := request.WorstGap; gap.Token > 0 && !gap.Ended.IsZero() {
		data.Gap = []int64{r.at(gap.Ended.Add(-gap.Duration)) - data.Start, gap.Duration.Microseconds()}
	}
	return data
}
