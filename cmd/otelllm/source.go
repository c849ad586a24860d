package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/stored"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/stores"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm/history"
)

const aboutTraces = `Without TRACES, the source is this machine's history, which run, proxy and ingest
keep, with the requests that are open now. TRACES may be:

  a folder     a history, or any number of them below it
  a file       OTLP JSON, as --traces-out and the Collector's file exporter write
               it, with its rotated files; gzipped, or - for standard input
  an address   of a trace in Jaeger or Tempo, or of a running process, such as
               http://127.0.0.1:9464, for its latest records and open requests`

// sourceFlags are those of every command that reads records.
type sourceFlags struct {
	filter sources.Filter
	// The flags of a store are checked only when it is opened, since the error of a flag
	// would print its value, which may be a credential.
	jaeger, tempo string
	headers       []string
	// maySample is true of a command that can do with a sample of a very large source.
	maySample             bool
	noAnatomy, wholeSteps bool
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("since", "leave out what had ended before this `time`, such as 14:05 (local), \"2026-01-31 14:05\" (UTC) or 15m (ago)", setTime(&f.filter.Since))
	flags.Func("until", "leave out what began after this `time`", setTime(&f.filter.Until))
	flags.StringVar(&f.filter.Tenant, "tenant", "", "leave out the requests of all but this `tenant`")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "send this `header`, as 'Name: value', to Jaeger or Tempo; may be repeated")
	flags.StringVar(&f.jaeger, "jaeger", "", "in place of TRACES, search the Jaeger at this `URL`, by request or time")
	flags.StringVar(&f.tempo, "tempo", "", "in place of TRACES, search the Tempo at this `URL`, by request or time")
	cmd.MarkFlagsMutuallyExclusive("jaeger", "tempo")
}

// store returns the store that the flags or the arguments name, or nil.
func (f *sourceFlags) store(args []string) (*stores.Store, error) {
	switch pasted := slices.ContainsFunc(args, stores.IsTrace); {
	case f.jaeger != "" && len(args) == 0:
		return stores.Open(stores.Jaeger, f.jaeger, f.headers)
	case f.tempo != "" && len(args) == 0:
		return stores.Open(stores.Tempo, f.tempo, f.headers)
	case f.jaeger+f.tempo != "" || pasted && len(args) > 1:
		return nil, errors.New("a store or a trace's address must be the only source, and a --header needs quotes: 'Name: value'")
	case pasted:
		return stores.Open("", args[0], f.headers)
	case len(f.headers) > 0:
		return nil, errors.New("--header is for --jaeger, --tempo or a trace's address")
	}
	return nil, nil
}

// trace returns the id of the trace whose address is the source, if one is.
func (f *sourceFlags) trace(args []string) string {
	if store, _ := f.store(args); store != nil { // Reading reports the error.
		return store.Trace
	}
	return ""
}

// open returns the source that a command's arguments name.
func (f *sourceFlags) open(args []string) (sources.Source, error) {
	if !f.filter.Until.IsZero() && f.filter.Since.After(f.filter.Until) {
		return nil, errors.New("--since is later than --until, so the range is empty")
	}
	if store, err := f.store(args); store != nil || err != nil {
		return store, err
	}
	if len(args) == 0 {
		dir, err := history.DefaultDir()
		return stored.Histories{dir}, err
	}
	var files sources.Files
	var histories stored.Histories
	var several sources.Several
	for i, arg := range args {
		switch {
		case slices.Contains(args[:i], arg):
		case stored.IsHistory(arg):
			histories = append(histories, arg)
		case process.IsAddress(arg):
			running, err := process.At(arg)
			if err != nil {
				return nil, err
			}
			several = append(several, running)
		default:
			files = append(files, arg)
		}
	}
	// Of a record that two sources have, the first counts. So files, which may be a sample, come last.
	if len(histories) > 0 {
		several = slices.Insert(several, 0, sources.Source(histories))
	}
	if len(files) > 0 {
		several = append(several, files)
	}
	return several, nil
}

// records returns a function that calls each for the records of the source that args name.
func (f *sourceFlags) records(cmd *cobra.Command, args []string) func(each func(tracefile.Entry)) error {
	return func(each func(tracefile.Entry)) error {
		source, err := f.open(args)
		if err != nil {
			return err
		}
		observer, done := observe(cmd)
		defer done()
		// An interrupt also ends the input from a pipe, which then looks whole.
		return cmp.Or(sources.Read(cmd.Context(), source, f.filter, observer, each), context.Cause(cmd.Context()))
	}
}

const (
	// mostRequests, with their steps, stay well under a gigabyte.
	mostRequests = 100_000
	// mostRecords are about a gigabyte of requests and steps.
	mostRecords = 800_000
)

// load returns the runs in the source that a command's arguments name.
func (f *sourceFlags) load(cmd *cobra.Command, args []string) ([]*analysis.Run, error) {
	source, err := f.open(args)
	if err != nil {
		return nil, err
	}
	observer, done := observe(cmd)
	defer done()
	options := analysis.Options{NoAnatomy: f.noAnatomy, Observer: observer, Filter: f.filter, WholeSteps: f.wholeSteps}
	if f.maySample {
		options.MostRequests = mostRequests
	} else if byDefault, ok := source.(stored.Histories); ok {
		source = byDefault.AtMost(mostRecords)
	}
	return analysis.Read(cmd.Context(), source, options)
}

// observe returns an observer that shows warnings, and how many spans have been read.
func observe(cmd *cobra.Command) (observer tracefile.Observer, done func()) {
	observer.Progress, done = human.Progress(cmd.ErrOrStderr(), "Read", "span")
	observer.Warn = func(err error) {
		done()
		cmd.PrintErrln("warning:", err)
	}
	return observer, done
}
