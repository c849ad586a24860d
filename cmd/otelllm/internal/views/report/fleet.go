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
	Index int
	Name  string
	// findings are those of the whole page.
	findings   []findings.Finding
	start, end time.Time
	// place is each request's index in the page's data, which has one run after another.
	place map[*spans.Request]int
	// slowestFirst has the runs by the p99 of their requests.
	slowestFirst []*analysis.Run
}

func (p *page) addFleet(g *analysis.Group) *fleet {
	f := &fleet{Overview: explain.Overview{Group: g}, Index: len(p.Fleets), Name: explain.Name(g), findings: p.Report.Findings, place: map[*spans.Request]int{}}
	for _, run := range g.Runs {
		f.start, f.end = spans.Earlier(f.start, run.Start), spans.Later(f.end, run.End)
		for _, r := range run.All() {
			f.place[r] = len(f.place)
		}
	}
	f.slowestFirst = slices.SortedStableFunc(slices.Values(g.Runs), func(a, b *analysis.Run) int {
		return cmp.Compare(b.Stats.EndToEnd.Quantile(0.99), a.Stats.EndToEnd.Quantile(0.99))
	})
	p.Fleets = append(p.Fleets, f)
	return f
}

// FleetOf returns the fleet that has a finding worst.
func (p *page) FleetOf(found *findings.Finding) *fleet {
	return p.Fleets[slices.IndexFunc(p.Fleets, func(f *fleet) bool { return f.has(found.Runs[0]) })]
}

func (f *fleet) has(run *analysis.Run) bool { return slices.Contains(f.Runs, run) }

// at is in microseconds from the fleet's start.
func (f *fleet) at(moment time.Time) int64 { return moment.Sub(f.start).Microseconds() }

// during is the part of a finding's range that lies in the fleet's time.
func (f *fleet) during(found *findings.Finding) [2]int64 {
	from := min(max(f.at(found.From), 0), f.at(f.end))
	return [2]int64{from, min(max(f.at(found.To), from), f.at(f.end))}
}

// marks show the fleet's first findings on the charts, which more would dwarf.
func (f *fleet) marks() []object {
	const most = 4
	marks := []object{}
	for i, found := range f.findings {
		if len(marks) < most && slices.ContainsFunc(found.Runs, f.has) {
			marks = append(marks, object{"name": human.Sprintf("%v %v", i+1, found.Kind), "range": f.during(&found)})
		}
	}
	return marks
}

// Range is the address of a finding's range. The script address.js says how addresses work.
func (f *fleet) Range(found *findings.Finding) string {
	during := f.during(found)
	return fmt.Sprintf("#fleet=%d&range=%f~%f", f.Index, float64(during[0])/1e6, float64(during[1])/1e6)
}

// Address is that of a request.
func (f *fleet) Address(r *spans.Request) string {
	return fmt.Sprintf("#fleet=%d&request=%s&n=%d", f.Index, url.QueryEscape(human.Text(analysis.Name(r))), f.place[r])
}
