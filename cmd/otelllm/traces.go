package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/outfile"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/rotate"
)

// nothingStatus lets a script tell an empty range from a source that cannot be read.
const nothingStatus = 4

// A conversion reads a source and writes something of its runs.
type conversion struct {
	source     sourceFlags
	output     string
	wholeSteps bool
	write      func(io.Writer, []*analysis.Run) error
}

func (c conversion) run(cmd *cobra.Command, paths []string) error {
	// Nearly all that survives the reading is kept to the end. Where that has no bound, the
	// usual room for garbage would double the memory that a large input takes.
	garbagePercent := 50
	if c.source.maySample {
		garbagePercent = 200
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(800 << 20))
	}
	defer debug.SetGCPercent(debug.SetGCPercent(garbagePercent))
	// The output comes first, so that a wrong path is found before a long read.
	out, err := outfile.Create(cmd.Context(), c.output, rotate.CheckNoData, cmd.OutOrStdout(), paths...)
	if err != nil {
		return err
	}
	defer out.Discard()
	runs, err := c.source.load(cmd, paths, c.wholeSteps)
	if _, isEmpty := errors.AsType[sources.Nothing](err); isEmpty {
		return exitStatus{nothingStatus, err}
	} else if err != nil {
		return err
	}
	// An interrupt also ends the input from a pipe, which then looks whole.
	if err := cmp.Or(c.write(out, runs), context.Cause(cmd.Context())); err != nil {
		return err
	}
	return out.Commit()
}
