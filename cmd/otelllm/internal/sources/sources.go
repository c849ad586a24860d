// Package sources says where records come from, and which of them are wanted.
// Every command that explains, draws or exports reads a [Source].
package sources

import (
	"context"
	"errors"
	"hash/maphash"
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

// Nothing is the error of a source that works, but has no record that is wanted.
type Nothing string

func (why Nothing) Error() string { return string(why) }

// Several sources are read one after the other. A record that two of them have comes once.
type Several []Source

// Read fails for a source that has [Nothing] only if all of them do. Otherwise it warns,
// unless one request is wanted, which most sources will lack.
func (all Several) Read(ctx context.Context, filter Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	if len(all) > 1 {
		each = Once(each)
	}
	var empty []error
	for _, source := range all {
		err := source.Read(ctx, filter, observer, each)
		if _, isEmpty := errors.AsType[Nothing](err); isEmpty {
			empty = append(empty, err)
		} else if err != nil {
			return err
		}
	}
	if len(empty) == len(all) {
		return errors.Join(empty...)
	}
	if filter.Request == "" {
		for _, err := range empty {
			observer.Tell(err)
		}
	}
	return nil
}

// Once leaves out the steps and ended requests that each has had. It takes memory for all of them.
func Once(each func(tracefile.Entry)) func(tracefile.Entry) {
	type step struct {
		run    string
		number int64
	}
	seed, seen := maphash.MakeSeed(), map[uint64]bool{}
	return func(entry tracefile.Entry) {
		var hash uint64
		if s, ok := entry.Record.(*spans.Step); ok {
			hash = maphash.Comparable(seed, step{s.Engine.Run, s.Number})
		} else if r, ok := entry.Record.(*spans.Request); ok && !r.Ended.IsZero() {
			hash = maphash.Comparable(seed, r.Identity())
		}
		if hash == 0 || !seen[hash] {
			seen[hash] = true
			each(entry)
		}
	}
}

// Read calls each for the records of a source that pass a filter. It is an error
// if the source has records, but the filter leaves nothing of use. The source's marks
// of loss are handed on as records too, and the observer is warned of their sums. A
// request that both a proxy and its engine recorded comes once, from the engine, and
// one that two ingests recorded, from the later.
func Read(ctx context.Context, source Source, filter Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	sieve, losses := sieve{Filter: filter}, lossTotals{}
	var proxied twins.Filter
	restarts := resumptions{requests: map[requestName][]stretch{}, runs: map[engineName][]stretch{}}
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
