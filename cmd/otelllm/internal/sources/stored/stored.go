// Package stored reads histories.
package stored

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// Histories are a [sources.Source]. Each is a folder that holds any number of them, or
// one of their files.
type Histories []string

// AtMost is the histories for a reader that holds all it is given. It fails as soon as that
// is too much, where it would run out of memory some minutes later.
func (h Histories) AtMost(records int) sources.Source {
	return sources.Func(func(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		left := records
		return h.Read(ctx, filter, observer, func(entry tracefile.Entry) {
			if request, ok := entry.Record.(*spans.Request); !ok || filter.Tenant == "" || request.Tenant == filter.Tenant {
				left--
			}
			if left == -1 {
				fail(fmt.Errorf("the history has more than %s%s, which this command would hold in memory; narrow it with --since and --until, or name %s to read it all",
					human.Of(records, "record"), filter.Period(), strings.Join(h, " ")))
			}
			each(entry)
		})
	})
}

// IsHistory reports whether an argument names a folder or a Parquet file.
func IsHistory(arg string) bool {
	info, err := os.Stat(arg)
	return err == nil && (info.IsDir() || filepath.Ext(arg) == ".parquet")
}

// A reading is one pass over some histories.
type reading struct {
	sources.Filter
	observer tracefile.Observer
	files    []historyfile.Listed
	// wanted is the filter's range, or the lives of the requests that it names.
	wanted  selection
	damaged map[string]bool
	found   bool
}

// Read reads only the files that may hold the filter's range or, for one request, the time
// of its life. A damaged file costs only itself, and a warning.
func (h Histories) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	r := reading{Filter: filter, observer: observer, wanted: selection{{Start: filter.Since, End: filter.Until}}, damaged: map[string]bool{}}
	historyfile.Refresh(ctx, h)
	r.files = historyfile.List(h, r.observer.Tell)
	if historyfile.MayOverlap(r.files) {
		each = sources.Once(each)
	}
	place := "the history in " + strings.Join(h, ", ")
	if strings.TrimSpace(filter.Request) != "" {
		r.wanted = r.find(ctx)
	}
	if len(r.wanted) > 0 {
		r.read(ctx, each)
	}
	switch {
	case ctx.Err() != nil || r.found:
		return context.Cause(ctx)
	case len(r.files) == 0:
		return sources.Nothing(place + " is empty; otelllm run, proxy and ingest write one, or else name a source")
	case len(r.damaged) == len(r.files):
		return errors.New(place + " has no file that can be read")
	}
	r.wanted = selection{{}}
	for c := range r.scan(ctx, r.files, notesOnly) {
		if c.Table != historyfile.Open && !c.First.IsZero() {
			place += ", which reaches back to " + human.Time(c.First)
			break
		}
	}
	return sources.Nothing(filter.Unmet() + " in " + place)
}

// read holds the open tables until the others have been read, since those may have been
// written a moment later.
func (r *reading) read(ctx context.Context, each func(tracefile.Entry)) {
	var open []*contents
	stillOpen := map[spans.Identity]bool{}
	for c := range r.scan(ctx, r.files, r.mayHaveSession) {
		if c.Table == historyfile.Open {
			c.records, open = slices.Values(slices.Collect(c.records)), append(open, c)
			for record := range c.records {
				stillOpen[record.(*spans.Request).Identity()] = true
			}
			continue
		}
		r.deliver(c, each, func(request *spans.Request) bool {
			delete(stillOpen, request.Identity())
			return true
		})
	}
	for _, c := range open {
		if c.Died(c.file.Path) {
			c.abandon(r.observer.Tell)
		}
		r.deliver(c, each, func(request *spans.Request) bool { return stillOpen[request.Identity()] })
	}
}

// abandon ends the open requests of a process that has died, as it would have itself.
func (c *contents) abandon(warn func(error)) {
	for record := range c.records {
		r := record.(*spans.Request)
		r.Ended = r.Arrived.Add(r.Duration())
		if r.Outcome == "" {
			r.Outcome, r.Finished = spans.Abandoned, r.Ended
		}
	}
	warn(sources.Incomplete(human.Sprintf("%v died after %v, and what ended in its last 3 s is missing", c.Service, c.Last)))
	for _, engine := range c.Engines {
		if status := engine.Status; status != nil && (status.Where != "" || status.Reason != "") {
			warn(errors.New(human.Sprintf("%v died at %v, when %v had been stalled for %v: %v",
				c.Service, status.Now, engine.Record().Model, status.Stalled, cmp.Or(status.Where, status.Reason.Info().Phrase))))
		}
	}
	c.Engines = nil
}

func (r *reading) deliver(c *contents, each func(tracefile.Entry), passes func(*spans.Request) bool) {
	process := []attribute.KeyValue{
		attribute.String("host.name", c.Host), attribute.String("service.name", c.Service), attribute.String("service.instance.id", c.Instance),
	}
	entry, count := tracefile.Entry{Resource: tracefile.Resource{}.With(process), Path: c.file.Origin}, 0
	for entry.Record = range c.records {
		_, start, end := spans.Extent(entry.Record)
		if request, isRequest := entry.Record.(*spans.Request); (!isRequest || passes(request)) && r.wanted.overlaps(start, end) {
			count++
			each(entry)
		}
	}
	for _, loss := range c.Losses {
		entry.Record = &loss
		each(entry)
	}
	for _, engine := range c.Engines {
		entry.Record = engine.Record()
		if engine.Status != nil {
			entry.Resource = tracefile.Resource{}.With(process).With(engine.Status.Attributes())
		}
		each(entry)
	}
	r.found = r.found || count > 0
	if r.observer.Progress != nil {
		r.observer.Progress(count)
	}
}
