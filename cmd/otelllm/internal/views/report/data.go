package report

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html/template"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// An object is for the script data.js. Its times are in microseconds, from the fleet's start.
type object = map[string]any

// pack returns a JSON string: lines of JSON, gzipped and in base64. That keeps an
// hour of traffic to some megabytes, and leaves no character that means anything
// to HTML. Line by line, the data is never all in memory at once.
func pack(fleets []*fleet) (_ template.JS, err error) {
	var packed strings.Builder
	text := base64.NewEncoder(base64.StdEncoding, &packed)
	zipped := gzip.NewWriter(text)
	lines := json.NewEncoder(zipped)
	write := func(line any) { err = errors.Join(err, lines.Encode(line)) }
	for _, f := range fleets {
		write(object{
			"origin": f.start.UnixMicro(), "length": f.at(f.end) + 1, "bins": bins, "sampled": !f.Sampling.Complete(),
			"marks": f.marks(), "charts": f.charts(), "added": []string{sources.AddedPrefix, sources.AddedSuffix},
		})
		for _, run := range f.Runs {
			write(object{"label": run.Label})
			for _, r := range run.All() {
				write(f.request(run, r))
			}
			f.steps(run, write)
		}
	}
	err = errors.Join(err, zipped.Close(), text.Close())
	return template.JS(`"` + packed.String() + `"`), err
}

// steps writes each as its differences from the last, which compress to a few bytes.
func (f *fleet) steps(run *analysis.Run, write func(any)) {
	var lastNumber, lastEnd int64
	for _, step := range run.Steps {
		// The last digit of a long step's times cannot be seen, and compresses worst.
		grain := int64(1)
		if step.Duration > 2*time.Millisecond {
			grain = 10
		}
		start, end := f.at(step.Start)/grain*grain, f.at(step.End())/grain*grain
		var remark human.Phrases
		remark.If(step.Profiled, "profiled")
		remark.If(step.Stall > 0, "stalled")
		remark.If(step.Slowdown > 0, "slowed")
		remark.If(len(remark) > 0 && step.Reason != "", "%v", step.Reason)
		write([]any{
			step.Number - lastNumber - 1, start - lastEnd, end - start, step.BatchSize, step.PrefillTokens, step.Waiting,
			human.Known(math.Round(100*min(step.KVUsage.Value, 1)), step.KVUsage.Known), f.refer(run, step.Heaviest.ID, step.Start, step.End()), remark.Join(" "),
		})
		lastNumber, lastEnd = step.Number, end
	}
}

// refer returns the index of the request that had an id during some time or, if the run lacks it, the id.
func (f *fleet) refer(run *analysis.Run, id string, from, to time.Time) any {
	if found := run.Named(id, from, to); found != nil {
		return f.place[found]
	}
	return human.Text(id)
}

func (f *fleet) request(run *analysis.Run, r *spans.Request) object {
	refer := func(id string) any { return f.refer(run, id, r.Arrived, analysis.End(r)) }
	sentences := explain.Sentences(run, r)
	sentenceOf := func(m analysis.Measure) int { return max(slices.Index(sentences, explain.Sentence(run, r, m)), 0) }
	segment := func(s analysis.Segment) []any { return []any{s.Part.String(), f.at(s.End) - f.at(s.Start)} }
	cause := func(d spans.Delay) object {
		return object{"name": human.Text(string(d.Cause)), "time": d.Time.Microseconds(), "reason": human.Text(d.Reason.Info().Phrase), "by": refer(d.By), "owed": d.ByTime.Microseconds()}
	}
	blame, _ := analysis.Blame(r)
	data := object{
		"id": human.Text(analysis.Name(r)), "parent": human.Text(r.ParentID), "aliases": human.Each(r.Aliases, human.Text),
		"trace": human.Known(r.Span.TraceID.String(), r.Span.TraceID.IsValid()), "open": analysis.IsOpen(r), "failed": !analysis.IsOpen(r) && !r.Outcome.Success(),
		"facts": explain.Facts(r), "sentences": sentences, "says": human.Each(analysis.Measures[:], sentenceOf),
		"start": f.at(r.Arrived), "firstToken": analysis.FirstToken.Length(r).Microseconds(), "segments": human.Each(analysis.Segments(r), segment),
		"causes": human.Each(r.Causes, cause), "culprit": refer(blame.By),
	}
	if gap := &r.WorstGap; gap.Token > 0 && gap.Duration >= 0 && !gap.Ended.IsZero() {
		// No request had a larger hand in a cause than the one that it names.
		most := gap.CauseTime
		if i := slices.IndexFunc(r.Causes, func(d spans.Delay) bool { return d.Cause == gap.Cause && d.ByTime > 0 }); i >= 0 {
			most = min(most, r.Causes[i].ByTime)
		}
		data["gap"] = object{"start": f.at(gap.Ended.Add(-gap.Duration)), "length": gap.Duration.Microseconds(), "step": gap.Step.Number, "by": refer(gap.By), "most": max(most, 0).Microseconds()}
	}
	return data
}
