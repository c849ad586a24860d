package report

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A bar splits the mean time of some requests.
type bar struct {
	Name, Mean string
	Slices     []slice
}

type slice struct {
	Name, Class string
	Spent       time.Duration
	Share       float64
}

// causeClass gives a cause from a later release the colour of an unknown one.
func causeClass(cause spans.Cause) string { return "cause-" + string(spans.Causes()[cause.Index()]) }

// causeStyles gives each cause's class its colour, and white text where that is dark.
func causeStyles() string {
	var css strings.Builder
	for _, cause := range spans.Causes() {
		colour, on := cause.Info().Colour, ""
		rgb, _ := hex.DecodeString(colour[1:]) // The table's test checks the colours.
		if luma := 0.299*float64(rgb[0]) + 0.587*float64(rgb[1]) + 0.114*float64(rgb[2]); luma < 128 {
			on = " --on: #fff;"
		}
		fmt.Fprintf(&css, ".%s { --colour: %s;%s }\n", causeClass(cause), colour, on)
	}
	return css.String()
}

// CauseBars splits the slowest 1% by each measure, and all requests, by cause.
func (r *run) CauseBars() (bars []bar) {
	add := func(name string, band *analysis.Band) {
		b, rest := bar{Name: name, Mean: r.Mean(band)}, 1.0
		for _, cause := range band.Causes.Largest() {
			spent, share := band.Portion(band.Causes[cause])
			b.Slices, rest = append(b.Slices, slice{human.Text(string(cause)), causeClass(cause), spent, share}), rest-share
		}
		// Of a gap, only the largest cause is known.
		if rest > 0.001 {
			b.Slices = append(b.Slices, slice{"the rest", "rest", time.Duration(rest * float64(band.Length())), rest})
		}
		bars = append(bars, b)
	}
	for _, tail := range r.Tails() {
		add("Slowest 1% by "+tail.Name, tail.Band)
	}
	if r.All().Known {
		add("All requests", r.All())
	}
	return bars
}

// BudgetBars splits all requests, and then each band, by part.
func (r *run) BudgetBars() (bars []bar) {
	for i, band := range append([]*analysis.Band{r.All()}, r.Bands(analysis.Whole, 0, 0.5, 0.9, 0.99, 1)...) {
		b := bar{Name: fmt.Sprintf("p%.0f to p%.0f", 100*band.From, 100*band.To), Mean: r.Mean(band)}
		switch {
		case !band.Known:
			continue
		case i == 0:
			b.Name = "All requests"
		case band.From == 0:
			b.Name = "Fastest " + human.Percent(band.To)
		case band.To == 1:
			b.Name = fmt.Sprintf("Slowest %.0f%%", 100*(1-band.From))
		}
		for _, p := range parts {
			if spent, share := band.Portion(band.Parts[p.Part]); spent > 0 {
				b.Slices = append(b.Slices, slice{p.Part.String(), p.Part.String(), spent, share})
			}
		}
		bars = append(bars, b)
	}
	return bars
}

// A table has headings, and rows of which the first cells are names.
type table struct {
	Headings []string
	Rows     [][]string
	More     int
}

// ListedTenants are those that caused the most delay.
func (r *run) ListedTenants() *table {
	rows, more := r.TenantTable(20)
	if len(rows) == 0 {
		return nil
	}
	return &table{rows[0][1:], rows[1:], more}
}
