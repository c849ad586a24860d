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
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
)

// pageData is the first line of JSON that the scripts get. Each run adds its steps,
// and a line for each request. Times are in microseconds, from the fleet's start unless
// a comment says otherwise.
type pageData struct {
	Fleets []fleetData `json:"fleets"`
	// Added holds the patterns of what an engine adds to an id.
	Added [2]string `json:"added"`
}

type fleetData struct {
	// Origin is the start, since 1970.
	Origin  int64     `json:"origin"`
	Length  int64     `json:"length"`
	Bins    int       `json:"bins"`
	Sampled bool      `json:"sampled"`
	Runs    []runData `json:"runs"`
	Marks   []mark    `json:"marks,omitempty"`
	Delayed chart     `json:"delayed"`
	Engines []chart   `json:"engines"`
}

type runData struct {
	Label string `json:"label"`
	// Count is the number of its requests.
	Count int `json:"count"`
}

// pack returns a JSON string: lines of JSON, gzipped and in base64. That keeps an
// hour of traffic to some megabytes, and leaves no character that means anything
// to HTML. Line by line, the data is never all in memory at once.
func pack(fleets []*fleet) (template.JS, error) {
	var packed strings.Builder
	text := base64.NewEncoder(base64.StdEncoding, &packed)
	zipped, _ := gzip.NewWriterLevel(text, gzip.BestCompression) // Only the level can be wrong.
	lines := json.NewEncoder(zipped)
	page := pageData{Added: [2]string{requestid.AddedPrefix, requestid.AddedSuffix}}
	for _, f := range fleets {
		data := fleetData{Origin: f.start.UnixMicro(), Length: f.at(f.end), Bins: bins, Sampled: !f.Sampling.Complete(), Marks: f.marks}
		data.Delayed, data.Engines = f.charts()
		for _, run := range f.Runs {
			data.Runs = append(data.Runs, runData{run.Label, len(run.Requests) + len(run.Open)})
		}
		page.Fleets = append(page.Fleets, data)
	}
	err := lines.Encode(page)
	for _, f := range fleets {
		for _, run := range f.Runs {
			err = errors.Join(err, lines.Encode(f.stepData(run)))
			for _, r := range run.All() {
				err = errors.Join(err, lines.Encode(f.requestData(run, r)))
			}
		}
	}
	err = errors.Join(err, zipped.Close(), text.Close())
	return template.JS(`"` + packed.String() + `"`), err
}

type stepData struct {
	// Columns have an entry for each step. Lists of differences compress to a few bytes a step.
	Columns map[string][]int64 `json:"columns"`
	// Remarks has a few words for the steps that need them, by their index.
	Remarks map[int]string `json:"remarks"`
}

func (f *fleet) stepData(run *analysis.Run) stepData {
	data := stepData{map[string][]int64{}, map[int]string{}}
	add := func(column string, value int64) { data.Columns[column] = append(data.Columns[column], value) }
	var lastNumber, lastEnd int64
	for i, step := range run.Steps {
		kv := int64(-1)
		if usage, known := step.KVUsage.Get(); known {
			kv = int64(math.Round(100 * min(usage, 1)))
		}
		// The last digit of a long step's times cannot be seen, and compresses worst.
		grain := int64(1)
		if step.Duration > 2*time.Millisecond {
			grain = 10
		}
		start, end := f.at(step.Start)/grain*grain, f.at(step.End())/grain*grain
		add("skip", step.Number-lastNumber-1)
		add("pause", start-lastEnd)
		add("length", end-start)
		add("batch", int64(step.BatchSize))
		add("prefill", int64(step.PrefillTokens))
		add("waiting", int64(step.Waiting))
		add("kv", kv)
		add("heaviest", int64(f.named(run, step.Heaviest.ID, step.Start, step.End())))
		lastNumber, lastEnd = step.Number, end
		switch {
		case step.Profiled:
			data.Remarks[i] = "profiled"
		case step.Stall > 0:
			data.Remarks[i] = strings.TrimSpace("stalled " + human.Text(string(step.Reason)))
		case step.Slowdown > 0:
			data.Remarks[i] = strings.TrimSpace("slowed " + human.Text(string(step.Reason)))
		}
	}
	return data
}
