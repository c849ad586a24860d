package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/stored"
	"github.com/otelllm/otelllm-go/internal/outfile"
	"github.com/otelllm/otelllm-go/internal/rotate"
)

// nothingStatus lets a script, and Python's window, tell an empty range from a source that cannot be read.
const nothingStatus = 4

// convert reads a source, and writes something of its runs to an output.
func (f *sourceFlags) convert(cmd *cobra.Command, paths []string, output string, write func(io.Writer, []*analysis.Run) error) error {
	// Nearly all that survives the reading is kept to the end, so room for garbage adds to the
	// peak. A history leaves little garbage, and a sample of it has a bound: there, time comes first.
	if f.maySample && (len(paths) == 0 || slices.ContainsFunc(paths, stored.IsHistory)) {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(800 << 20))
		paceCollector(cmd.Context(), 200, 160<<20)
	} else {
		paceCollector(cmd.Context(), 30, 96<<20)
	}
	// The output comes first, so that a wrong path is found before a long read.
	out, err := outfile.Create(cmd.Context(), output, rotate.CheckNoData, cmd.OutOrStdout(), paths...)
	if err != nil {
		return err
	}
	defer out.Discard()
	runs, err := f.load(cmd, paths)
	if _, isEmpty := errors.AsType[sources.Nothing](err); isEmpty {
		return exitStatus{nothingStatus, err}
	} else if err != nil {
		return err
	}
	// An interrupt also ends the input from a pipe, which then looks whole.
	if err := cmp.Or(write(out, runs), context.Cause(cmd.Context())); err != nil {
		return err
	}
	return out.Commit()
}

// paceCollector is GOGC with a least size of the heap, below which collecting would cost more
// time than the memory is worth. It sets the pace anew after each collection, until ctx is done.
func paceCollector(ctx context.Context, percent, floor uint64) {
	if ctx.Err() != nil {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// The runtime takes a heap of under 4 MiB to be that large.
	debug.SetGCPercent(int(max(100+percent, 100*floor/max(live[0].Value.Uint64(), 4<<20)) - 100))
	runtime.AddCleanup(new(*byte), func(ctx context.Context) { paceCollector(ctx, percent, floor) }, ctx)
}
