package stored

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"runtime"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/internal/ordered"
	"github.com/otelllm/otelllm-go/spans"
)

// A selection is the periods that are wanted.
type selection []spans.Period

func (s selection) overlaps(start, end time.Time) bool {
	return slices.ContainsFunc(s, func(p spans.Period) bool { return p.Overlaps(start, end) })
}

// contents are what was read of a file.
type contents struct {
	file historyfile.Listed
	historyfile.Notes
	records iter.Seq[spans.Record]
	problem error
}

// A fileTest says whether a file's records are worth reading.
type fileTest func(*historyfile.File) (bool, error)

func everyFile(*historyfile.File) (bool, error) { return true, nil }
func notesOnly(*historyfile.File) (bool, error) { return false, nil }

// scan yields the files that overlap what is wanted, in order. A search runs on several cores.
// Otherwise the caller is the slower side, and to read further ahead would only take memory.
func (r *reading) scan(ctx context.Context, files []historyfile.Listed, worthReading fileTest) iter.Seq[*contents] {
	return func(yield func(*contents) bool) {
		wanted, ahead := r.wanted, 1
		if r.Request != "" || r.Session != "" {
			ahead = min(runtime.GOMAXPROCS(0), 8)
		}
		load := func(f historyfile.Listed) *contents { return wanted.load(f, worthReading) }
		for c := range ordered.Map(ctx, slices.Values(files), ahead, load) {
			switch {
			case c.problem == nil && c.records != nil && !yield(c):
				return
			// A writer may have deleted the file since it was listed.
			case c.problem != nil && !errors.Is(c.problem, fs.ErrNotExist) && !r.damaged[c.file.Path]:
				r.damaged[c.file.Path] = true
				r.observer.Tell(sources.Incomplete(human.Sprintf("%v was left out: %v", c.file.Path, c.problem.Error())))
			}
		}
	}
}

// load leaves the records nil for a file that is outside the selection.
func (s selection) load(f historyfile.Listed, worthReading fileTest) *contents {
	c := &contents{file: f}
	if !f.Day.IsZero() && !s.overlaps(time.Time{}, f.Day.AddDate(0, 0, 1)) {
		return c
	}
	c.problem = historyfile.Read(f.Path, func(opened *historyfile.File) error {
		if !opened.Last.IsZero() && !s.overlaps(opened.First, opened.Last) {
			return nil
		}
		c.Notes, c.records = opened.Notes, func(func(spans.Record) bool) {}
		worth, err := worthReading(opened)
		if worth {
			c.records, err = opened.Records()
		}
		return err
	})
	return c
}
