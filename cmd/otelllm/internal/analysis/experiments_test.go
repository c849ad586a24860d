package analysis

import (
	"testing"

	"github.com/otelllm/otelllm-go/spans"
)

func TestFilesOfAFleetAreOneExperiment(t *testing.T) {
	run := func(file, host, request string, start float64) *Run {
		r := runOf([]*spans.Request{lasting(request, start, start+10)})
		r.file, r.Host = file, host
		return r
	}
	for name, test := range map[string]struct {
		runs []*Run
		want int
	}{
		"restarts in one file": {[]*Run{run("a", "h", "x", 0), run("a", "h", "y", 60)}, 1},
		"before and after":     {[]*Run{run("a", "pod-1", "x", 0), run("b", "pod-2", "y", 60)}, 2},
		"two pods":             {[]*Run{run("a", "pod-1", "x", 0), run("b", "pod-2", "y", 1)}, 1},
		"servers of one host":  {[]*Run{run("a", "h", "x", 0), run("b", "h", "y", 1), run("c", "h", "z", 2)}, 1},
		"two replays":          {[]*Run{run("a", "h", "x", 0), run("b", "h", "y", 0)}, 2},
		"three replays":        {[]*Run{run("a", "h", "x", 0), run("b", "h", "x", 0), run("c", "h", "x", 0)}, 3},
	} {
		if got := len(Experiments(test.runs)); got != test.want {
			t.Errorf("%s are %d experiments, want %d", name, got, test.want)
		}
	}
}
