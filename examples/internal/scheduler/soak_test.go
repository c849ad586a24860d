package scheduler

import (
	"context"
	"flag"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/examples/internal/workload"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

var (
	soakFiles    = flag.String("workloads", "", "files to soak, separated by spaces (default: the built-in workload)")
	soakRequests = flag.Int("requests", 2000, "how many requests to soak")
)

// A fate is what becomes of a request. It depends only on the request's number,
// so that the totals can be worked out from the workload alone.
type fate struct {
	outcome string
	tokens  int // put out before its end
}

func fateOf(i int, request workload.Request) fate {
	all := max(request.OutputTokens, 1)
	switch {
	case i%97 == 0:
		return fate{"abort", 0}
	case i%31 == 0 && all > 1:
		return fate{"abort", all / 2}
	case i%101 == 0:
		return fate{"abandoned", 0}
	}
	return fate{"stop", all}
}

// TestSoak is small as an ordinary test; "make soak" runs a million requests.
func TestSoak(t *testing.T) {
	requests, n := soakWorkload(t), *soakRequests
	config := Config{ // large enough to keep up with the public workloads, and small enough to preempt
		Model:        Model{Name: "soak", PerStep: 30 * time.Millisecond, PerToken: 5 * time.Microsecond},
		MaxSequences: 256, MaxBatchTokens: 16384, MaxWaiting: 4096, CacheTokens: 1 << 19, BlockTokens: 256,
	}
	tel, err := setup.New(t.Context(), setup.WithOffline(), setup.WithSampleRatio(0.01), setup.WithSpanExporter(tracetest.NewNoopExporter()))
	if err != nil {
		t.Fatal(err)
	}
	clock := &Clock{Origin: time.Unix(1e9, 0)}
	const idleLimit = 2 * time.Minute
	engine := tel.Engine(config.EngineInfo(), otelllm.WithClock(clock.Now), otelllm.WithIdleLimit(idleLimit),
		otelllm.WithPromptIndex(128<<10), otelllm.WithSLO(otelllm.SLO{TTFT: 2 * time.Second}))

	var heapKiB []uint64
	New(config, engine).Play(t.Context(), clock, workload.Loop(requests, n), func(i int, seq *Sequence) {
		switch f := fateOf(i, requests[i%len(requests)]); {
		case f.outcome == "abandoned": // its handler forgets it
			seq.Request = nil
			seq.Cancel()
		case f.tokens == 0:
			seq.Cancel()
		case f.outcome != "stop":
			leaveAfter(seq, f.tokens)
		}
		if (i+1)%max(n/20, 1) == 0 {
			heapKiB = append(heapKiB, liveHeap(t, tel)>>10)
		}
	})
	// The idle limit must end the forgotten requests, so count before Shutdown does.
	// The engine must go on working, or it would look hung.
	for range 8 {
		clock.moveTo(clock.Elapsed() + idleLimit/4)
		engine.StartStep().End()
	}
	got := totals(t, tel)
	if err := tel.Shutdown(context.Background()); err != nil {
		t.Fatal(err)
	}

	want := expectedTotals(requests, n)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		t.Logf("%-42s %12.0f", name, got[name])
		if got[name] != want[name] {
			t.Errorf("%s = %.0f, but the workload gives %.0f", name, got[name], want[name])
		}
	}
	t.Logf("%s simulated, with %.0f steps and %.0f preemptions",
		clock.Elapsed().Round(time.Second), got["otelllm_steps_total"], got["vllm:num_preemptions_total"])
	t.Logf("live heap in KiB, after each twentieth of the run: %v", heapKiB)

	// Peaks come and go with the load, but a leak raises the floor.
	early, late := slices.Min(heapKiB[:len(heapKiB)/2]), slices.Min(heapKiB[len(heapKiB)*3/4:])
	if late > early+early/10+128 {
		t.Errorf("the heap's floor rose from %d KiB in the first half to %d KiB in the last quarter", early, late)
	}
}

// soakWorkload is the files, one after the other.
func soakWorkload(t *testing.T) (all []workload.Request) {
	if *soakFiles == "" {
		return workload.Builtin(1)
	}
	var start time.Duration
	for path := range strings.FieldsSeq(*soakFiles) {
		requests, err := workload.Read(path, func(err error) { t.Log(err) })
		if err != nil {
			t.Fatal(err)
		}
		for _, request := range requests {
			request.Arrival += start
			all = append(all, request)
		}
		start = all[len(all)-1].Arrival
	}
	return all
}

func expectedTotals(requests []workload.Request, n int) map[string]float64 {
	want := map[string]float64{"vllm:num_requests_running": 0, "vllm:num_requests_waiting": 0, "otelllm_sdk_misuse_total": 0}
	for i, request := range workload.Loop(requests, n) {
		f := fateOf(i, request)
		want["otelllm_requests_started_total"]++
		want["otelllm_requests_total "+f.outcome]++
		if f.tokens > 0 {
			want["vllm:prompt_tokens_total"] += float64(max(request.PromptTokens, 1))
			want["vllm:generation_tokens_total"] += float64(f.tokens)
			want["vllm:time_to_first_token_seconds"]++
			want["vllm:inter_token_latency_seconds"] += float64(f.tokens - 1)
		}
		if f.outcome == "stop" {
			want["vllm:e2e_request_latency_seconds"]++
		}
	}
	return want
}

// totals sums each metric over its labels, but for outcome. A histogram gives its count.
func totals(t *testing.T, tel *setup.Telemetry) map[string]float64 {
	snapshot, err := tel.Produce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	add := func(name string, points []metricdata.DataPoint[float64]) {
		for _, point := range points {
			outcome, _ := point.Attributes.Value("outcome")
			got[strings.TrimSpace(name+" "+outcome.AsString())] += point.Value
		}
	}
	for _, metric := range snapshot[0].Metrics {
		switch data := metric.Data.(type) {
		case metricdata.Sum[float64]:
			add(metric.Name, data.DataPoints)
		case metricdata.Gauge[float64]:
			add(metric.Name, data.DataPoints)
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				got[metric.Name] += float64(point.Count)
			}
		}
	}
	return got
}

func liveHeap(t *testing.T, tel *setup.Telemetry) uint64 {
	if err := tel.Flush(t.Context()); err != nil { // so that the queue's fill is not taken for growth
		t.Error(err)
	}
	runtime.GC()
	runtime.GC() // what waits in a sync.Pool outlives one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
