package main

import (
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// BenchmarkTelemetry gives the real model's output tokens a second, as clients
// see them, with no telemetry and with every request and step written to a file.
// An iteration is a round of each, and which goes first alternates.
func BenchmarkTelemetry(b *testing.B) {
	c := testConfig(realModel)
	c.slots, c.batchTokens, c.context = 4, 256, 64
	m := mustLoad(b, c)
	traces := filepath.Join(b.TempDir(), "traces.jsonl")

	round := func(on bool) (tokensPerSecond float64) {
		tel, err := setup.New(b.Context(), setup.WithDisabled(!on), setup.WithTraceFile(traces))
		if err != nil {
			b.Fatal(err)
		}
		url, stop := start(b, c, m, tel.Engine(c.engineInfo(m)))
		var tokens atomic.Int64
		var clients sync.WaitGroup
		began := time.Now()
		for i := range c.slots {
			clients.Go(func() { tokens.Add(int64(ask(b, url, fmt.Sprintf("%d, %d, %d,", i, i+1, i+2), 24).Usage.Output)) })
		}
		clients.Wait()
		stop()
		if err := tel.Shutdown(b.Context()); err != nil { // timed, since it does the export
			b.Fatal(err)
		}
		return float64(tokens.Load()) / time.Since(began).Seconds()
	}

	round(true) // to warm up
	var off, on, change []float64
	for i := 0; b.Loop(); i++ {
		speed := map[bool]float64{}
		for _, enabled := range []bool{i%2 == 0, i%2 != 0} {
			speed[enabled] = round(enabled)
		}
		off, on = append(off, speed[false]), append(on, speed[true])
		change = append(change, 100*(speed[true]/speed[false]-1))
	}
	b.ReportMetric(0, "ns/op")
	for name, samples := range map[string][]float64{"off-tokens/s": off, "on-tokens/s": on, "change-%": change} {
		mean, standardError := estimate(samples)
		b.ReportMetric(mean, name)
		b.ReportMetric(standardError, name+"-stderr")
	}
}

func estimate(samples []float64) (mean, standardError float64) {
	n := float64(len(samples))
	for _, x := range samples {
		mean += x / n
	}
	var squares float64
	for _, x := range samples {
		squares += (x - mean) * (x - mean)
	}
	return mean, math.Sqrt(squares / (n - 1) / n)
}
