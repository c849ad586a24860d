package analysis

import (
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

func TestNoRankIsSlowestByTheTimeItTookToLaunch(t *testing.T) {
	start := time.Unix(1, 0)
	phase := func(name string, took time.Duration, rank int) spans.Interval {
		return spans.Interval{Name: name, Start: start, Duration: took, Rank: spans.Known(rank)}
	}
	step := &spans.Step{Start: start, End: start.Add(10), Phases: []spans.Interval{phase("forward", 2, 0), phase("forward", 3, 1)}}
	var a Anatomy
	a.add(step)
	if ranks := a.Ranks(); len(ranks) != 2 || ranks[0].Number != 1 {
		t.Errorf("with no device to wait for, the ranks are %v, want 1 and 0", ranks)
	}
	step.Phases = append(step.Phases, phase("device_wait", 9, 0))
	a.add(step)
	if ranks := a.Ranks(); len(ranks) != 0 || a.Model != 3+9 {
		t.Errorf("with a device, the ranks are %v and the model took %v, want none and 12ns", ranks, a.Model)
	}
}
