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

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
)

// listedCulprits is the length of the list of a run's worst.
const listedCulprits = 3

// pageData is the first line of what the page's scripts get. For each run there
// follow a line of runData and a line for each of its requests. Times are in
// microseconds, from the run's start unless a comment says otherwise.
type pageData struct {
	Latencies []latency `json:"latencies"`
	// Added holds the patterns of what an engine adds to an id.
	Added [2]string `json:"added"`
}

type runData struct {
	Label string `json:"label"`
	// Origin is the run's start, since 1970.
	Origin   int64         `json:"origin"`
	Length   int64         `json:"length"`
	Sampled  bool          `json:"sampled"`
	Count    int           `json:"count"`
	Steps    stepColumns   `json:"steps"`
	OverTime overTime      `json:"overTime"`
	Culprits []culpritData `json:"culprits"`
}

type culpritData struct {
	Who      reference `json:"who"`
	Sentence string    `json:"sentence"`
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
	// Remarks has a word for the few steps that need one, by their index.
	Remarks map[int]string `json:"remarks"`
}

// pack returns a JSON string: lines of JSON, gzipped and in base64. That keeps an
// hour of traffic to some megabytes, and leaves no character that means anything
// to HTML. Line by line, the data is never all in memory at once.
func pack(runs []*run, latencies []latency) (template.JS, error) {
	var packed strings.Builder
	text := base64.NewEncoder(base64.StdEncoding, &packed)
	zipped, _ := gzip.NewWriterLevel(text, gzip.BestCompression) // Only the level can be wrong.
	lines := json.NewEncoder(zipped)
	err := lines.Encode(pageData{latencies, [2]string{requestid.AddedPrefix, requestid.AddedSuffix}})
	for _, r := range runs {
		t := newTimeline(r.Run)
		err = errors.Join(err, lines.Encode(t.runData(r.overTime())))
		for i := range t.requests {
			err = errors.Join(err, lines.Encode(t.requestData(i)))
		}
	}
	err = errors.Join(err, zipped.Close(), text.Close())
	return template.JS(`"` + packed.String() + `"`), err
}

func (t *timeline) at(moment time.Time) int64 { return moment.Sub(t.Start).Microseconds() }

func (t *timeline) runData(charts overTime) runData {
	data := runData{
		Label: t.Label, Origin: t.Start.UnixMicro(), Length: t.at(t.End), Sampled: !t.Stats.Sampling.Complete(), Count: len(t.requests),
		Steps: stepColumns{Remarks: map[int]string{}}, OverTime: charts, Culprits: []culpritData{},
	}
	for _, c := range t.Culprits(listedCulprits) {
		data.Culprits = append(data.Culprits, culpritData{t.refer(c.ID, c.Worst), explain.Blame(c)})
	}
	var number, end int64
	for i, step := range t.Steps {
		kv := int32(-1)
		if usage, known := step.KVUsage.Get(); known {
			kv = int32(math.Round(100 * min(usage, 1)))
		}
		// The last digit of a long step's times cannot be seen, and compresses worst.
		grain := int64(1)
		if step.Duration > 2*time.Millisecond {
			grain = 10
		}
		c, start := &data.Steps, t.at(step.Start)/grain*grain
		c.Skip = append(c.Skip, step.Number-number-1)
		c.Pause = append(c.Pause, start-end)
		number, end = step.Number, t.at(step.End())/grain*grain
		c.Length = append(c.Length, end-start)
		c.Batch = append(c.Batch, step.BatchSize)
		c.Prefill = append(c.Prefill, step.PrefillTokens)
		c.Waiting = append(c.Waiting, step.Waiting)
		c.KV = append(c.KV, kv)
		c.Heaviest = append(c.Heaviest, int32(t.named(step.Heaviest.ID, step.Start, step.End())))
		if step.Profiled {
			c.Remarks[i] = "profiled"
		} else if step.Stall > 0 {
			c.Remarks[i] = "stalled"
		}
	}
	return data
}

func texts(all []string) []string {
	for i, text := range all {
		all[i] = human.Text(text)
	}
	return all
}
