package main

import "strings"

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

func mean(histogram string) string {
	return rate(histogram+"_sum") + " / " + rate(histogram+"_count")
}

func meanOfEach(label, histogram string) query {
	return query{legend: "{{" + label + "}}", expr: rateBy(label, histogram+"_sum") + " / " + rateBy(label, histogram+"_count")}
}
