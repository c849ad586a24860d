package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/progress"
	"github.com/otelllm/otelllm-go/internal/outfile"
)

const aboutTraces = `TRACES is OTLP JSON, one export request a line, as --traces-out and the
Collector's file exporter write it. It may be gzipped, or - for standard input.`

func needTraces(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return fmt.Errorf("name a trace file, or - for standard input; see %s --help", cmd.CommandPath())
	}
	return nil
}

// A conversion reads trace files and writes something of their runs.
type conversion struct {
	output     string
	wholeSteps bool
	write      func(io.Writer, []*analysis.Run) error
}

func (c conversion) run(cmd *cobra.Command, paths []string) error {
	// The output comes first, so that a wrong path is found before a long read.
	out, err := outfile.Create(c.output, cmd.OutOrStdout(), paths...)
	if err != nil {
		return err
	}
	defer out.Discard()
	observer, done := progress.Observe(cmd.ErrOrStderr())
	runs, err := analysis.Load(cmd.Context(), paths, analysis.Options{Observer: observer, WholeSteps: c.wholeSteps})
	done()
	if err != nil {
		return err
	}
	// An interrupt also ends the input from a pipe, which then looks whole.
	if err := cmp.Or(c.write(out, runs), context.Cause(cmd.Context())); err != nil {
		return err
	}
	return out.Commit()
}
