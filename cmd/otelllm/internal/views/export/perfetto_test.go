package export

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// Perfetto cannot show slices that cross on one thread.
func TestPhasesOfOverlappingStepsShareNoThread(t *testing.T) {
	const steps, phases = 50, 3
	random := rand.New(rand.NewPCG(1, 2))
	run := &analysis.Run{Start: time.Unix(1.7e9, 0)}
	for i := range steps {
		step := &spans.Step{Start: run.Start.Add(time.Duration(i) * 5 * time.Millisecond)}
		step.End = step.Start
		for range phases {
			length := time.Duration(1+random.IntN(9)) * time.Millisecond
			step.Phases = append(step.Phases, spans.Interval{Name: "phase", Start: step.End, Duration: length})
			step.End = step.End.Add(length)
		}
		run.Steps = append(run.Steps, &analysis.Step{Unusual: &analysis.Unusual{Record: step}})
	}

	var out bytes.Buffer
	if err := Perfetto(&out, []*analysis.Run{run}); err != nil {
		t.Fatal(err)
	}
	var file struct{ TraceEvents []event }
	if err := json.Unmarshal(out.Bytes(), &file); err != nil {
		t.Fatal(err)
	}
	var drawn []event
	for _, e := range file.TraceEvents {
		if e.Name != "phase" {
			continue
		}
		for _, other := range drawn {
			if other.Thread == e.Thread && other.Time < e.Time+*e.Duration && e.Time < other.Time+*other.Duration {
				t.Fatalf("the phases at %d and %d µs overlap on thread %d", other.Time, e.Time, e.Thread)
			}
		}
		drawn = append(drawn, e)
	}
	if len(drawn) != steps*phases {
		t.Errorf("got %d phases, want %d", len(drawn), steps*phases)
	}
}

func TestThereAreNoMoreThreadsThanSlicesAtOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	line := timeline{out: bufio.NewWriter(io.Discard), groups: map[string][]thread{}}
	var open []int
	most := 0
	for start := range 2000 {
		end := start + 1 + random.IntN(50)
		open = append(slices.DeleteFunc(open, func(end int) bool { return end <= start }), end)
		most = max(most, len(open))
		line.thread("requests", time.Unix(int64(start), 0), time.Unix(int64(end), 0))
	}
	if line.threads != most {
		t.Errorf("%d slices at once have %d threads", most, line.threads)
	}
}
