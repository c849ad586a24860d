package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/examples/internal/workload"
)

func TestOnlyASuccessReplacesAnEarlierOutput(t *testing.T) {
	const traces, requests = `{"resourceSpans":[]}`, `{"timestamp": 0, "input_length": 9, "output_length": 2}`
	for _, tc := range []struct {
		name, input, earlier  string
		interrupted, replaced bool
	}{
		{name: "success", input: "in", earlier: traces, replaced: true},
		{name: "failure", input: "in", earlier: traces, interrupted: true},
		{name: "the output is the input", input: "out", earlier: requests},
		{name: "a file of another kind", input: "in", earlier: "notes"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for name, text := range map[string]string{"in": requests, "out": tc.earlier} {
				if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			if tc.interrupted {
				interrupt()
			}
			var traffic workload.Choice
			traffic.AddFlags(new(flag.FlagSet))
			traffic.File, *tracesOut = tc.input, "out"
			err := simulate(ctx, scheduler.DefaultConfig(), &traffic)
			got, _ := os.ReadFile("out")
			files, _ := filepath.Glob("*")
			if (string(got) != tc.earlier) != tc.replaced || (err == nil) != tc.replaced || len(files) != 2 {
				t.Errorf("got %.40q, error %v and the files %v; want it replaced: %v", got, err, files, tc.replaced)
			}
		})
	}
}
