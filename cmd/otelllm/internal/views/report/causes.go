package report

import (
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// A bar splits the mean time of some requests.
type bar struct {
	Name, Mean string
	Slices     []slice
}

type slice struct {
	Cause spans.Cause
	Spent time.Duration
	Share float64
}

// causeClass gives a cause from a later release the colour of an unknown one.
func causeClass(cause spans.Cause) string { return "cause-" + string(spans.Causes()[cause.Index()]) }

// CauseBars splits the slowest 1% by each measure, and all requests, by cause.
func (f *fleet) CauseBars() (bars []bar) {
	for _, tail := range f.Tails() {
		bars = append(bars, f.bar("Slowest 1% by "+tail.Name, tail.Band))
	}
	if f.All().Known {
		bars = append(bars, f.bar("All requests", f.All()))
	}
	return bars
}

func (f *fleet) bar(name string, band *analysis.Band) bar {
	b := bar{Name: name, Mean: explain.Mean(band)}
	for _, cause := range band.Causes.Largest() {
		spent, share := band.Portion(band.Causes[cause])
		b.Slices = append(b.Slices, slice{cause, spent, share})
	}
	return b
}
