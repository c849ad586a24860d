package main

import (
	"fmt"
	"strings"
)

// selected limits a metric to what the dashboard's variables select.
func selected(metric string, matchers ...string) string {
	all := []string{`job="$job"`, `instance=~"$instance"`}
	if !strings.HasPrefix(metric, "otelllm_sdk_") { // which are about a process, not a model
		all = append(all, `model_name=~"$model_name"`)
	}
	return metric + "{" + strings.Join(append(all, matchers...), ", ") + "}"
}

// rate is a counter's rise a second, over all selected engines.
func rate(metric string, matchers ...string) string {
	return "sum(rate(" + selected(metric, matchers...) + "[$__rate_interval]))"
}

func rateBy(label, metric string, matchers ...string) string {
	return "sum by (" + label + ") (rate(" + selected(metric, matchers...) + "[$__rate_interval]))"
}

// perRequest draws a counter's rise for the mean request, by the values of a label.
func perRequest(label, metric string, matchers ...string) query {
	return query{legend: "{{" + label + "}}", expr: rateBy(label, metric, matchers...) + " / on () group_left " + rate("otelllm_requests_total")}
}

func mean(histogram string) string {
	return rate(histogram+"_sum") + " / " + rate(histogram+"_count")
}

// each draws a counter's rate as a line for each value of a label.
func each(label, metric string) query {
	return query{legend: "{{" + label + "}}", expr: rateBy(label, metric)}
}

func meanOfEach(label, histogram string) query {
	return query{legend: "{{" + label + "}}", expr: rateBy(label, histogram+"_sum") + " / " + rateBy(label, histogram+"_count")}
}

// percentiles draws a histogram's tail, median and mean. Exemplars go with one
// line only, or each would be drawn four times.
func percentiles(histogram string) (queries []query) {
	for _, p := range []float64{99, 95, 90, 50} {
		queries = append(queries, query{
			legend:    fmt.Sprintf("p%g", p),
			expr:      fmt.Sprintf("histogram_quantile(%g, %s)", p/100, rateBy("le", histogram+"_bucket")),
			exemplars: p == 99,
		})
	}
	return append(queries, query{legend: "mean", expr: mean(histogram)})
}

// buckets feeds a heat map.
func buckets(histogram string) []query {
	return []query{{legend: "{{le}}", expr: "sum by (le) (increase(" + selected(histogram+"_bucket") + "[$__rate_interval]))"}}
}
