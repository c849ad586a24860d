package bridge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/testkit/golden"
	"github.com/otelllm/otelllm-go/semconv"
)

const generated = "<!-- Generated from bridge/metrics.go by `go test ./bridge -update`. -->\n\n"

func TestMetricReference(t *testing.T) {
	var page strings.Builder
	page.WriteString(generated + "# Metric reference\n\n[Metrics](metrics.md#rules) has the rules. Unless it says otherwise, a histogram of requests takes those that finished. What no engine reports is absent.\n")
	var bucketSets []string
	for _, section := range []struct {
		vocabulary semconv.Vocabulary
		intro      string
		common     int
	}{
		{semconv.VLLM, "All but the `_info` series have the labels `model_name` and `engine`.", 2},
		{semconv.GenAI, "All have the labels `gen_ai.request.model`, `engine`, `gen_ai.provider.name` and `gen_ai.operation.name`. Prometheus sees underscores for the dots, and `_seconds` after each name.", 4},
		{semconv.Otelllm, "All have the labels `model_name` and `engine`.", 2},
		{semconv.Health, "These are the process's, and alone may depend on sampling.", 0},
	} {
		fmt.Fprintf(&page, "\n## `%s`\n\n%s\n\n| name{further labels} | type | meaning |\n|---|---|---|\n", section.vocabulary, section.intro)
		for _, m := range bridge.Metrics() {
			if m.Vocabulary != section.vocabulary {
				continue
			}
			if !strings.HasSuffix(m.Name, "_info") {
				m.Labels = m.Labels[section.common:]
			}
			kind := string(m.Kind)
			if m.Kind == bridge.Histogram {
				bounds := "1 2 5 10 20 50 … up to the engine's context length"
				if m.Buckets != nil {
					bounds = strings.Trim(fmt.Sprint(m.Buckets), "[]")
				}
				if !slices.Contains(bucketSets, bounds) {
					bucketSets = append(bucketSets, bounds)
				}
				kind += fmt.Sprintf(" (%c)", 'A'+slices.Index(bucketSets, bounds))
			}
			if len(m.Labels) > 0 {
				m.Name += "{" + strings.Join(m.Labels, ",") + "}"
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", m.Name, kind, m.Help)
		}
	}
	page.WriteString("\n## Buckets\n\n| set | upper bounds |\n|---|---|\n")
	for i, bounds := range bucketSets {
		fmt.Fprintf(&page, "| %c | %s |\n", 'A'+i, bounds)
	}
	golden.Check(t, "../docs/reference-metrics.md", page.String())
}
