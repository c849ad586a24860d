package explain

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/playback"
	"github.com/otelllm/otelllm-go/internal/testkit/golden"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// legacyFiles are trace files as the first release would have written them.
type legacyFiles struct{ sources.Files }

func (f legacyFiles) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	return f.Files.Read(ctx, filter, observer, func(entry tracefile.Entry) {
		if r, ok := entry.Record.(*spans.Request); ok {
			asLegacy(r)
		}
		each(entry)
	})
}

func TestTerminalOutput(t *testing.T) {
	traces := filepath.Join(t.TempDir(), "traces.jsonl")
	command := playback.Command{Events: "../../../../../testdata/recordings/mixed.events.jsonl.gz", TracesOut: traces, Stderr: io.Discard}
	if err := command.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	checkOutputs(t, "testdata", sources.Files{traces})
	checkOutputs(t, "testdata/legacy", legacyFiles{sources.Files{traces}})
}

func checkOutputs(t *testing.T, folder string, source sources.Source) {
	runs, err := analysis.Read(t.Context(), source, analysis.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for name, query := range map[string]Query{
		"summary.txt":    {},
		"slowest.txt":    {Request: "slowest"},
		"preempted.txt":  {Request: "2_r78"},
		"sequences.json": {Request: "r78", JSON: true},
	} {
		t.Run(folder+"/"+name, func(t *testing.T) {
			var out bytes.Buffer
			if err := query.Answer(&out, runs); err != nil {
				t.Fatal(err)
			}
			got := regexp.MustCompile(`[0-9a-f]{32}`).ReplaceAllString(out.String(), "TRACE_ID")
			golden.Check(t, filepath.Join(folder, name), got)
		})
	}
}
