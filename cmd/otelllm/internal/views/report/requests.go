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

// nobody is the index of a request that the fleet lacks.
const nobody = -1

// named returns the index of the request that had an id during some time, or nobody.
func (f *fleet) named(run *analysis.Run, id string, from, to time.Time) int {
	if found := run.Named(id, from, to); found != nil {
		return f.place[found]
	}
	return nobody
}

// A reference is the index of a request or, if that is not known, its id.
type reference any

type requestData struct {
	ID string `json:"id"`
	// Parent and Aliases are its other ids.
	Parent    string   `json:"parent,omitempty"`
	Aliases   []string `json:"aliases,omitempty"`
	Trace     string   `json:"trace,omitempty"`
	Facts     string   `json:"facts"`
	Sentences []string `json:"sentences"`
	// Says has the index of the sentence for each measure.
	Says       [len(analysis.Measures)]int `json:"says"`
	Finished   bool                        `json:"finished"`
	Open       bool                        `json:"open,omitempty"`
	Start      int64                       `json:"start"`
	FirstToken float64                     `json:"firstToken,omitempty"`
	Gap        *gapData                    `json:"gap,omitempty"`
	// Segments pairs the name of each part with its length.
	Segments [][2]any    `json:"segments,omitempty"`
	Causes   []causeData `json:"causes,omitempty"`
	// Culprit is the request that its first sentence names.
	Culprit reference `json:"culprit,omitempty"`
}

type causeData struct {
	Name   string    `json:"name"`
	Time   float64   `json:"time"`
	Reason string    `json:"reason,omitempty"`
	By     reference `json:"by,omitempty"`
	// Owed is the part of the time that is owed to By, if that is known.
	Owed float64 `json:"owed,omitempty"`
}

// gapData is of the worst gap.
type gapData struct {
	Start  int64     `json:"start"`
	Length int64     `json:"length"`
	Step   int64     `json:"step,omitempty"`
	By     reference `json:"by,omitempty"`
	// Most bounds what is owed to By.
	Most float64 `json:"most,omitempty"`
}

// roughly keeps the three digits of a time that are shown, which compress far
// better than all of them.
func roughly(d time.Duration) float64 {
	micros := float64(max(d.Microseconds(), 0))
	unit := math.Pow(10, max(math.Floor(math.Log10(micros))-2, 0))
	return math.Round(micros/unit) * unit
}

func (f *fleet) requestData(run *analysis.Run, r *spans.Request) requestData {
	refer := func(id string) reference {
		if i := f.named(run, id, r.Arrived, analysis.End(r)); i != nobody {
			return i
		}
		return human.Text(id)
	}
	data := requestData{
		ID: human.Text(analysis.Name(r)), Parent: human.Text(r.ParentID), Facts: explain.Facts(r), Sentences: explain.Sentences(run, r),
		Finished: r.Outcome.Success(), Open: analysis.IsOpen(r), Start: f.at(r.Arrived), FirstToken: roughly(analysis.FirstToken.Length(r)),
	}
	for _, alias := range r.Aliases {
		data.Aliases = append(data.Aliases, human.Text(alias))
	}
	if r.Span.TraceID.IsValid() {
		data.Trace = r.Span.TraceID.String()
	}
	for _, m := range analysis.Measures {
		data.Says[m] = max(slices.Index(data.Sentences, explain.Sentence(run, r, m)), 0)
	}
	for _, s := range analysis.Segments(r) {
		data.Segments = append(data.Segments, [2]any{s.Part.String(), f.at(s.End) - f.at(s.Start)})
	}
	gap := &r.WorstGap
	if start, length, known := analysis.WorstGap.Of(r); known && !gap.Ended.IsZero() {
		data.Gap = &gapData{f.at(start), length.Microseconds(), gap.Step.Number, refer(gap.By), roughly(gap.CauseTime)}
	}
	for _, d := range r.Causes {
		data.Causes = append(data.Causes, causeData{human.Text(string(d.Cause)), roughly(d.Time), human.Text(d.Reason.Info().Phrase), refer(d.By), roughly(d.ByTime)})
		// No request had a larger hand in a cause than the one that it names.
		if data.Gap != nil && d.Cause == gap.Cause && d.ByTime > 0 {
			data.Gap.Most = min(data.Gap.Most, roughly(d.ByTime))
		}
	}
	if blame, ok := analysis.Blame(r); ok {
		data.Culprit = refer(blame.By)
	}
	return data
}
