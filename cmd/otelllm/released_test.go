package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/golden"
)

// These tests hold later releases to the files of earlier ones. The files named v1 and v2,
// and the folders, are what users may have stored, so nothing rewrites them.

const released = "testdata/released/"

var ofCauses = regexp.MustCompile(`^otelllm_(\w+_cause|tenant_\w+)_seconds_total`)

func TestReleasedFilesOpenWhole(t *testing.T) {
	const events, traces = released + "v1.events.jsonl", released + "v1.traces.jsonl"
	for name, args := range map[string][]string{
		"events.metrics.txt":    {"replay", events},
		"traces.metrics.txt":    {"metrics", traces},
		"v2.events.metrics.txt": {"replay", released + "v2.events.jsonl"},
		"rotated.metrics.txt":   {"replay", released + "rotated/events.jsonl"},
		"v2.traces.metrics.txt": {"metrics", released + "v2.traces.jsonl"},
	} {
		// Where causes are worked out anew, a later release may divide them better.
		samples := slices.DeleteFunc(strings.Split(outputOf(t, args...), "\n"), func(line string) bool {
			return line == "" || line[0] == '#' || strings.Contains(line, "_bucket{") || name != "v2.traces.metrics.txt" && ofCauses.MatchString(line)
		})
		golden.Promise(t, released+name, samples)
	}
	// Later releases add fields and columns after those that were released.
	startsAlike := func(name, end, traces string, args ...string) {
		file, err := os.ReadFile(released + name)
		if err != nil {
			t.Fatal(err)
		}
		output := outputOf(t, append(args, traces)...)
		want, got := strings.Split(string(file), "\n"), strings.Split(output, "\n")
		if !slices.EqualFunc(got, want, func(got, want string) bool {
			return got == want || strings.HasPrefix(got, strings.TrimSuffix(want, end)+",")
		}) {
			t.Errorf("%v gives\n%s\nwant each line to begin as in\n%s", args, strings.Join(got, "\n"), file)
		}
	}
	startsAlike("explain.jsonl", "}", traces, "explain", "--json")
	startsAlike("v2.explain.jsonl", "}", released+"v2.traces.jsonl", "explain", "--json")
	startsAlike("requests.csv", "", traces, "export", "--format", "requests-csv")
	startsAlike("steps.csv", "", traces, "export", "--format", "steps-csv")
	startsAlike("v2.requests.csv", "", released+"v2.traces.jsonl", "export", "--format", "requests-csv")
	startsAlike("v2.requests.csv", "", released+"history1", "export", "--format", "requests-csv")
	startsAlike("v2.explain.jsonl", "}", released+"history1", "explain", "--json")
	for name, file := range map[string]string{"rotated": "rotated/traces.jsonl", "recorder": "v2.recorder.jsonl.gz"} {
		startsAlike(name+".requests.csv", "", released+file, "export", "--format", "requests-csv")
		startsAlike(name+".steps.csv", "", released+file, "export", "--format", "steps-csv")
	}
	startsAlike("recorder.explain.jsonl", "}", released+"v2.recorder.jsonl.gz", "explain", "--json")
}
