package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/progress"
)

const aboutTraces = `TRACES is OTLP JSON, one export request a line, as --traces-out and the
Collector's file exporter write it. It may be gzipped, or - for standard input.
Its rotated files are read with it. A trace's address in Jaeger or Tempo will do
too, or their reply in a file. The address of a running process, such as
http://127.0.0.1:9464, gives its latest requests and steps, whether sampled or
not, and the requests that are still open.`

func needTraces(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 && cmd.Flag("jaeger").Value.String()+cmd.Flag("tempo").Value.String() == "" {
		return fmt.Errorf("name a trace file, or - for standard input; see %s --help", cmd.CommandPath())
	}
	return nil
}

// sourceFlags are those of every command that reads records.
type sourceFlags struct {
	filter sources.Filter
	store  storeFlags
	// maySample is true of a command that can do with a sample of a very large source.
	maySample bool
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	f.registerWithoutSearch(cmd)
	f.store.registerSearch(cmd)
}

// registerWithoutSearch is for a command whose sources can only be arguments.
func (f *sourceFlags) registerWithoutSearch(cmd *cobra.Command) {
	moment := func(into *time.Time) func(string) error {
		return func(text string) (err error) {
			*into, err = sources.ParseTime(text, time.Now())
			return err
		}
	}
	flags := cmd.Flags()
	flags.Func("since", "leave out what had ended before this `time`, such as 14:05 (local), \"2026-01-31 14:05\" (UTC) or 15m (ago)", moment(&f.filter.Since))
	flags.Func("until", "leave out what began after this `time`", moment(&f.filter.Until))
	flags.StringVar(&f.filter.Tenant, "tenant", "", "leave out the requests of all but this `tenant`")
	f.store.registerHeader(cmd)
}

// open returns the source that a command's arguments name.
func (f *sourceFlags) open(args []string) (sources.Source, error) {
	if !f.filter.Until.IsZero() && f.filter.Since.After(f.filter.Until) {
		return nil, errors.New("--since is later than --until, so the range is empty")
	}
	if store, err := f.store.open(args); store != nil || err != nil {
		return store, err
	}
	var several sources.Several
	if files := slices.DeleteFunc(slices.Clone(args), process.IsAddress); len(files) > 0 {
		several = append(several, sources.Files(files))
	}
	for i, arg := range args {
		if !process.IsAddress(arg) || slices.Contains(args[:i], arg) {
			continue
		}
		running, err := process.At(arg)
		if err != nil {
			return nil, err
		}
		several = append(several, running)
	}
	return several, nil
}

// mostRequests, with their steps, stay well under a gigabyte.
const mostRequests = 100_000

// load returns the runs in the source that a command's arguments name.
func (f *sourceFlags) load(cmd *cobra.Command, args []string, wholeSteps bool) ([]*analysis.Run, error) {
	source, err := f.open(args)
	if err != nil {
		return nil, err
	}
	observer, done := progress.Observe(cmd.ErrOrStderr())
	defer done()
	options := analysis.Options{Observer: observer, Filter: f.filter, WholeSteps: wholeSteps}
	if f.maySample {
		options.MostRequests = mostRequests
	}
	return analysis.Read(cmd.Context(), source, options)
}
