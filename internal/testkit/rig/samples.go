package rig

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelllm/otelllm-go/internal/text/promtext"
)

// Samples are values by series, as in `name_bucket{a=b,le=0.5}`, with the labels
// sorted. The labels of a rig's own engine are left out.
type Samples map[string]float64

// Absent is what to want of a series that must not be there.
const Absent = math.MaxFloat64

// Read returns what Prometheus would read of a producer.
func Read(t testing.TB, producer sdkmetric.Producer) Samples {
	t.Helper()
	var text bytes.Buffer
	if err := promtext.Write(&text, producer); err != nil {
		t.Fatal(err)
	}
	return Parse(t, &text)
}

// Parse reads Prometheus text, and keeps only the given types, if any.
func Parse(t testing.TB, text io.Reader, types ...dto.MetricType) Samples {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(text)
	if err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(families, func(_ string, f *dto.MetricFamily) bool {
		return len(types) > 0 && !slices.Contains(types, f.GetType())
	})
	vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	if err != nil {
		t.Fatal(err)
	}
	samples := Samples{}
	for _, sample := range vector {
		samples[seriesName(sample.Metric)] = float64(sample.Value)
	}
	return samples
}

func seriesName(metric model.Metric) string {
	var labels []string
	own := metric["model_name"] == "m" && metric["engine"] == "0"
	for name, value := range metric {
		if name != model.MetricNameLabel && (!own || name != "model_name" && name != "engine") {
			labels = append(labels, fmt.Sprintf("%s=%s", name, value))
		}
	}
	if slices.Sort(labels); len(labels) == 0 {
		return string(metric[model.MetricNameLabel])
	}
	return fmt.Sprintf("%s{%s}", metric[model.MetricNameLabel], strings.Join(labels, ","))
}

// Want checks the series in want, and no others.
func (s Samples) Want(t testing.TB, want Samples) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(want)) {
		got, there := s[name]
		switch wanted := want[name]; {
		case wanted == Absent && there:
			t.Errorf("%s = %v, want no such series", name, got)
		case wanted == Absent:
		case !there:
			t.Errorf("%s is missing, want %v", name, wanted)
		case math.Abs(got-wanted) > 1e-7:
			t.Errorf("%s = %v, want %v", name, got, wanted)
		}
	}
}

// Matching returns the series whose name starts with prefix.
func (s Samples) Matching(prefix string) Samples {
	found := maps.Clone(s)
	maps.DeleteFunc(found, func(name string, _ float64) bool { return !strings.HasPrefix(name, prefix) })
	return found
}
