package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/heatmap"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// Three panels to a line of Grafana's 24 columns.
const panelWidth, panelHeight = 8, 8

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

type row struct {
	title  string
	panels []panel
}

type style int

const (
	lines style = iota
	stacked
	heat
)

type panel struct {
	title, description, unit string
	style                    style
	queries                  []query
}

type query struct {
	legend, expr string
	exemplars    bool
}

// percentiles draws the tail, median and mean of a histogram of seconds. Exemplars go with
// one line only, or each would be drawn four times.
func percentiles(title, histogram, description string) panel {
	var queries []query
	for _, p := range []float64{99, 95, 90, 50} {
		queries = append(queries, query{
			legend:    fmt.Sprintf("p%g", p),
			expr:      fmt.Sprintf("histogram_quantile(%g, %s)", p/100, rateBy("le", histogram+"_bucket")),
			exemplars: p == 99,
		})
	}
	return panel{title, description, "s", lines, append(queries, query{legend: "mean", expr: mean(histogram)})}
}

// heatMap draws a histogram of counts.
func heatMap(title, histogram, description string) panel {
	expr := "sum by (le) (increase(" + selected(histogram+"_bucket") + "[$__rate_interval]))"
	return panel{title, description, "short", heat, []query{{legend: "{{le}}", expr: expr}}}
}

// rates stacks a counter's rate by the values of a label.
func rates(title, unit, label, metric, description string) panel {
	return panel{title, description, unit, stacked, []query{{legend: "{{" + label + "}}", expr: rateBy(label, metric)}}}
}

// perRequest stacks the seconds that a counter gains for the mean request, by the values of a label.
func perRequest(title, label, metric, description string, matchers ...string) panel {
	expr := rateBy(label, metric, matchers...) + " / on () group_left " + rate("otelllm_requests_total")
	return panel{title, description, "s", stacked, []query{{legend: "{{" + label + "}}", expr: expr}}}
}

func (p panel) builder(id uint32) cog.Builder[dashboard.Panel] {
	if p.style == heat {
		return heatmap.NewPanelBuilder().
			Id(id).Title(p.title).Description(p.description).Span(panelWidth).Height(panelHeight).
			Datasource(datasource).Targets(p.targets(prometheus.PromQueryFormatHeatmap)).
			Calculate(false).
			Color(heatmap.NewHeatmapColorOptionsBuilder().Mode(heatmap.HeatmapColorModeScheme).
				Scheme("Blues").Fill("blue").Exponent(0.5).Steps(64)).
			Tooltip(heatmap.NewHeatmapTooltipBuilder().Mode(common.TooltipDisplayModeSingle)).
			YAxis(heatmap.NewYAxisConfigBuilder().Unit(p.unit))
	}
	chart := timeseries.NewPanelBuilder().
		Id(id).Title(p.title).Description(p.description).Span(panelWidth).Height(panelHeight).
		Datasource(datasource).Targets(p.targets(prometheus.PromQueryFormatTimeSeries)).
		Unit(p.unit).Min(0).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).
			DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	if p.style == stacked {
		chart.FillOpacity(60).Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
	}
	return chart
}

func (p panel) targets(format prometheus.PromQueryFormat) (targets []cog.Builder[variants.Dataquery]) {
	for i, q := range p.queries {
		targets = append(targets, prometheus.NewDataqueryBuilder().
			RefId(string(rune('A'+i))).Expr(q.expr).LegendFormat(q.legend).Exemplar(q.exemplars).Format(format).Range())
	}
	return targets
}
