package report

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// A fleet is the engines that the page shows at once, on one clock. There may be only one.
type fleet struct {
	explain.Overview
	Index      int
	Name       string
	start, end time.Time
	// place is each request's index in the page's data, which has one run after another.
	place map[*spans.Request]int
	// slowestFirst has the runs by the p99 of their requests.
	slowestFirst []*analysis.Run
	marks        []mark
}

// A mark shows a finding on the charts.
type mark struct {
	Number int      `json:"number"`
	Kind   string   `json:"kind"`
	Range  [2]int64 `json:"range"`
}

func newFleet(g *analysis.Group, index int) *fleet {
	f := &fleet{Overview: explain.Overview{Group: g}, Index: index, Name: explain.Name(g), place: map[*spans.Request]int{}}
	f.start = slices.MinFunc(g.Runs, func(a, b *analysis.Run) int { return a.Start.Compare(b.Start) }).Start
	f.end = slices.MaxFunc(g.Runs, func(a, b *analysis.Run) int { return a.End.Compare(b.End) }).End
	for _, run := range g.Runs {
		for _, r := range run.All() {
			f.place[r] = len(f.place)
		}
	}
	f.slowestFirst = slices.SortedStableFunc(slices.Values(g.Runs), func(a, b *analysis.Run) int {
		return cmp.Compare(b.Stats.EndToEnd.Quantile(0.99), a.Stats.EndToEnd.Quantile(0.99))
	})
	return f
}

// at is in microseconds from the fleet's start.
func (f *fleet) at(moment time.Time) int64 { return moment.Sub(f.start).Microseconds() }

// A link leads to a place in the page. The script address.js says how.
type link struct{ Text, Address string }

func (f *fleet) linkTo(r *spans.Request) link {
	id := human.Text(analysis.Name(r))
	return link{id, fmt.Sprintf("#fleet=%d&request=%s&n=%d", f.Index, url.QueryEscape(id), f.place[r])}
}

// A finding has links to its range and its examples.
type finding struct {
	*findings.Finding
	Number   int
	Range    string
	Examples []link
}

// placeFindings marks each finding on the fleets that have it, and links it to the worst.
func placeFindings(report *findings.Report, fleets []*fleet) (all []finding) {
	fleetOf := map[*analysis.Run]*fleet{}
	for _, f := range fleets {
		for _, run := range f.Runs {
			fleetOf[run] = f
		}
	}
	for i := range report.Findings {
		found := finding{Finding: &report.Findings[i], Number: i + 1}
		for _, run := range found.Runs {
			f := fleetOf[run]
			if len(f.marks) == 0 || f.marks[len(f.marks)-1].Number != found.Number {
				from := min(max(f.at(found.From), 0), f.at(f.end))
				f.marks = append(f.marks, mark{found.Number, human.Text(string(found.Kind)), [2]int64{from, min(max(f.at(found.To), from), f.at(f.end))}})
			}
		}
		worst := fleetOf[found.Runs[0]]
		for _, r := range found.Finding.Examples {
			found.Examples = append(found.Examples, worst.linkTo(r))
		}
		during := worst.marks[len(worst.marks)-1].Range
		found.Range = fmt.Sprintf("#fleet=%d&range=%f~%f", worst.Index, float64(during[0])/1e6, float64(during[1])/1e6)
		all = append(all, found)
	}
	return all
}
