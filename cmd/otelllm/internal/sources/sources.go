// Package sources says where records come from, and which of them are wanted.
// Every command that explains, draws or exports reads a [Source].
package sources

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/internal/twins"
	"github.com/otelllm/otelllm-go/spans"
)

// A Source yields the records of requests and steps.
type Source interface {
	// Read calls each for every record. A step is valid only during the call, and all
	// else, its lists too, is the caller's to keep. Records may share an engine. A
	// source that can search may use the filter to fetch less. It need not:
	// [Read] applies the filter to whatever comes.
	Read(ctx context.Context, filter Filter, observer tracefile.Observer, each func(tracefile.Entry)) error
}

// An Incomplete is a source's warning that it has more than it gave. Views repeat it
// beside their figures.
type Incomplete string

func (why Incomplete) Error() string { return string(why) }

// A Func is a function that is a [Source].
type Func func(context.Context, Filter, tracefile.Observer, func(tracefile.Entry)) error

// Read calls f.
func (f Func) Read(ctx context.Context, filter Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	return f(ctx, filter, observer, each)
}

// Files are the paths of trace files, of which "-" is standard input.
type Files []string

// Read reads the files whole.
func (f Files) Read(ctx context.Context, _ Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	return tracefile.ReadAll(ctx, f, observer, each)
}

// Read calls each for the records of a source that pass a filter. It is an error
// if the source has records, but the filter leaves nothing of use. The source's marks
// of loss are handed on as records too, and the observer is warned of their sums. A
// request that both a proxy and its engine recorded comes once, from the engine, and
// one that two ingests recorded, from the later.
func Read(ctx context.Context, source Source, filter Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	sieve, losses := sieve{Filter: filter}, lossTotals{}
	var proxied twins.Filter
	var restarts resumptions
	err := source.Read(ctx, filter, observer, func(entry tracefile.Entry) {
		if !sieve.passes(entry.Record) {
			return
		}
		if loss, ok := entry.Record.(*spans.Loss); ok {
			losses.add(*loss)
		}
		switch r, isRequest := entry.Record.(*spans.Request); {
		case isRequest && r.Server == "" && restarts.hold(entry, r):
			proxied.Note(r)
		case !isRequest, filter.Request != "": // both twins may explain the one request that is asked about
			each(entry)
		case r.Server == "":
			proxied.Note(r)
			each(entry)
		default:
			proxied.Hold(r, time.Time{}, func() { each(entry) })
		}
	})
	if err != nil {
		return err
	}
	restarts.release(each)
	proxied.Release(time.Time{})
	for _, reason := range slices.Sorted(maps.Keys(losses)) {
		observer.Tell(describe(losses[reason]))
	}
	return sieve.whyEmpty()
}
