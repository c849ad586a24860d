// Package stored reads histories.
package stored

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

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
	// periods are those that are wanted: the filter's, or the lives of the requests that it names.
	periods []period
	damaged map[string]bool
}

// A period's ends may be zero, for no limit.
type period struct{ from, to time.Time }

func (r *reading) overlaps(start, end time.Time) bool {
	return slices.ContainsFunc(r.periods, func(p period) bool { return !end.Before(p.from) && (p.to.IsZero() || !start.After(p.to)) })
}

func (r *reading) wants(record spans.Record) bool {
	_, start, end := spans.Extent(record)
	return r.overlaps(start, end)
}

// Read reads only the files that may hold the filter's range or, for one request, the time
// of its life. A damaged file costs only itself, and a warning.
func (h Histories) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	r := reading{Filter: filter, observer: observer, periods: []period{{filter.Since, filter.Until}}, damaged: map[string]bool{}}
	var open []string
	for _, f := range historyfile.List(h, func(error) {}) {
		if f.Table == historyfile.Open {
			open = append(open, f.Path)
		}
	}
	historyfile.Refresh(ctx, open)
	r.files = historyfile.List(h, r.observer.Tell)
	if historyfile.MayOverlap(r.files) {
		each = sources.Once(each)
	}
	place := "the history in " + strings.Join(h, ", ")
	if strings.TrimSpace(filter.Request) != "" {
		if err := r.find(ctx); err != nil {
			return err
		}
		if len(r.periods) == 0 {
			return sources.Nothing(fmt.Sprintf("no request%s has the id or trace id %q in %s%s", filter.Period(), filter.Request, place, r.reach()))
		}
	}
	found, err := r.read(ctx, each)
	switch {
	case err != nil || found:
		return err
	case len(r.files) == 0:
		return sources.Nothing(place + " is empty; otelllm run, proxy and ingest write one, or else name a source")
	case len(r.damaged) == len(r.files):
		return errors.New(place + " has no file that can be read")
	case filter.Session != "":
		return sources.Nothing(fmt.Sprintf("no request%s has the session or trace id %q in %s%s", filter.Period(), filter.Session, place, r.reach()))
	}
	return sources.Nothing(fmt.Sprintf("nothing was under way%s in %s%s", filter.Period(), place, r.reach()))
}

// reach finishes a sentence about the history.
func (r *reading) reach() (words string) {
	for _, f := range r.files {
		_ = historyfile.Read(f.Path, func(file *historyfile.File) error { // Damage has been told of.
			if file.Table != historyfile.Open && !file.First.IsZero() {
				words = ", which reaches back to " + human.Time(file.First)
			}
			return nil
		})
		if words != "" {
			break
		}
	}
	return words
}

// scan calls work on several cores for the files that overlap what is wanted, and
// then use for each result, in order.
func scan[T any](ctx context.Context, r *reading, files []historyfile.Listed, work func(historyfile.Listed, *historyfile.File) (T, error), use func(T)) error {
	type outcome struct {
		file    historyfile.Listed
		result  *T
		problem error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ahead := make(chan chan outcome, min(runtime.GOMAXPROCS(0), 8))
	go func() {
		defer close(ahead)
		for _, f := range files {
			if !f.Day.IsZero() && !r.overlaps(time.Time{}, f.Day.AddDate(0, 0, 1)) {
				continue
			}
			done := make(chan outcome, 1)
			select {
			case ahead <- done:
			case <-ctx.Done():
				return
			}
			go func() {
				o := outcome{file: f}
				o.problem = historyfile.Read(f.Path, func(opened *historyfile.File) error {
					if !opened.Last.IsZero() && !r.overlaps(opened.First, opened.Last) {
						return nil
					}
					result, err := work(f, opened)
					o.result = &result
					return err
				})
				done <- o
			}()
		}
	}()
	for done := range ahead {
		switch o := <-done; {
		case o.problem == nil && o.result != nil:
			use(*o.result)
		// A writer may have deleted the file since it was listed.
		case o.problem != nil && !errors.Is(o.problem, fs.ErrNotExist) && !r.damaged[o.file.Path]:
			r.damaged[o.file.Path] = true
			r.observer.Tell(sources.Incomplete(fmt.Sprintf("%s was left out: %s", human.Text(o.file.Path), human.Text(o.problem.Error()))))
		}
	}
	return context.Cause(ctx)
}

// contents are what is wanted of a file.
type contents struct {
	file historyfile.Listed
	historyfile.Notes
	records []spans.Record
}

func (r *reading) read(ctx context.Context, each func(tracefile.Entry)) (found bool, err error) {
	var open openRequests
	err = scan(ctx, r, r.files, func(f historyfile.Listed, opened *historyfile.File) (contents, error) {
		if found, err := mayHaveSession(opened, r.Session); !found {
			return contents{file: f, Notes: opened.Notes}, err
		}
		records, err := opened.Records(r.wants)
		return contents{f, opened.Notes, records}, err
	}, func(c contents) {
		if c.Table == historyfile.Open {
			open.add(c)
			return
		}
		found = found || len(c.records) > 0
		open.removeEnded(c.records)
		r.deliver(c, each)
	})
	for _, c := range open.remaining(r.observer.Tell) {
		found = found || len(c.records) > 0
		r.deliver(c, each)
	}
	return found, err
}

func (r *reading) deliver(c contents, each func(tracefile.Entry)) {
	resource := func(more ...attribute.KeyValue) tracefile.Resource {
		resource := tracefile.Resource{}
		for _, kv := range append(more, attribute.String("host.name", c.Host),
			attribute.String("service.name", c.Service), attribute.String("service.instance.id", c.Instance)) {
			resource[kv.Key] = kv.Value
		}
		return resource
	}
	shared := resource()
	for _, record := range c.records {
		each(tracefile.Entry{Record: record, Resource: shared, Path: c.file.Origin})
	}
	for _, loss := range c.Losses {
		each(tracefile.Entry{Record: new(spans.Loss(loss)), Resource: shared, Path: c.file.Origin})
	}
	for _, engine := range c.Engines {
		entry := tracefile.Entry{Record: engine.Record(), Resource: shared, Path: c.file.Origin}
		if engine.Status != nil {
			entry.Resource = resource(engine.Status.Attributes()...)
		}
		each(entry)
	}
	if r.observer.Progress != nil {
		r.observer.Progress(len(c.records))
	}
}
