package rig

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	dto "github.com/prometheus/client_model/go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/text/promtext"
)

// CheckInvariant shuts down a rig that sampled everything, and checks that its
// exported spans, shuffled, give exactly the live counters and histograms.
func (g *Rig) CheckInvariant() {
	g.t.Helper()
	g.Shutdown()
	derived, err := bridge.New()
	if err != nil {
		g.t.Fatal(err)
	}
	exported := g.Spans("").Snapshots()
	rand.New(rand.NewPCG(1, uint64(len(exported)))).Shuffle(len(exported), func(i, j int) {
		exported[i], exported[j] = exported[j], exported[i]
	})
	for _, span := range exported {
		derived.SpanProcessor().OnEnd(span)
	}
	if live, fromSpans := totals(g.t, g.Tel), totals(g.t, derived); !maps.Equal(live, fromSpans) {
		g.t.Errorf("metrics (-live +from spans):\n%s", cmp.Diff(live, fromSpans))
	}
}

func totals(t testing.TB, producer sdkmetric.Producer) Samples {
	var text bytes.Buffer
	if err := promtext.Write(&text, producer); err != nil {
		t.Fatal(err)
	}
	samples := Parse(t, &text, dto.MetricType_COUNTER, dto.MetricType_HISTOGRAM)
	maps.DeleteFunc(samples, func(name string, _ float64) bool { return strings.HasPrefix(name, "otelllm_sdk_") })
	return samples
}
