package explain

import (
	"bytes"
	"io"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/playback"
	"github.com/otelllm/otelllm-go/internal/testkit/golden"
)

func TestTerminalOutput(t *testing.T) {
	traces := filepath.Join(t.TempDir(), "traces.jsonl")
	command := playback.Command{Events: "../../../../../testdata/recordings/mixed.events.jsonl.gz", TracesOut: traces, Stderr: io.Discard}
	if err := command.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	runs, err := analysis.Read(t.Context(), sources.Files{traces}, analysis.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for name, query := range map[string]Query{
		"summary.txt":    {},
		"details.txt":    {Details: true},
		"slowest.txt":    {Request: "slowest"},
		"preempted.txt":  {Request: "2_r78", Details: true},
		"sequences.json": {Request: "r78", JSON: true},
	} {
		t.Run(name, func(t *testing.T) {
			var out bytes.Buffer
			if err := query.Answer(&out, runs); err != nil {
				t.Fatal(err)
			}
			got := regexp.MustCompile(`[0-9a-f]{32}`).ReplaceAllString(out.String(), "TRACE_ID")
			golden.Check(t, filepath.Join("testdata", name), got)
		})
	}
}
