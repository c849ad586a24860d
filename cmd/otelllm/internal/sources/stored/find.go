package stored

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/spans"
)

// mostUses bounds the requests of one id that are read, with all that ran beside them.
const mostUses = 200

// find returns the lives of the requests that the filter's id may mean.
func (r *reading) find(ctx context.Context) periods {
	id := strings.TrimSpace(r.Request)
	files := slices.DeleteFunc(slices.Clone(r.files), func(f historyfile.Listed) bool { return f.Table == historyfile.Steps })
	if requestid.IsSlowest(id) {
		return r.findSlowest(ctx, files)
	}
	exact, extended := requestid.Exact(id), requestid.Extended(id)
	var exactly, nearly periods
	r.search(ctx, files, mentions(id, extended), func(request *spans.Request, life period) {
		if exact(request) {
			exactly = append(exactly, life)
		} else if extended(request) {
			nearly = append(nearly, life)
		}
	})
	if len(exactly) == 0 {
		exactly = nearly
	}
	if len(exactly) > mostUses {
		r.observer.Tell(sources.Incomplete(fmt.Sprintf("%d requests have that id, and only the time of the latest %d was read", len(exactly), mostUses)))
	}
	return exactly[max(len(exactly)-mostUses, 0):]
}

// search calls each for the requests of the filter's range and tenant.
func (r *reading) search(ctx context.Context, files []historyfile.Listed, worthReading fileTest, each func(*spans.Request, period)) {
	for c := range r.scan(ctx, files, worthReading) {
		for record := range c.records {
			_, start, end := spans.Extent(record)
			if request, ok := record.(*spans.Request); ok && r.periods.overlap(start, end) && (r.Tenant == "" || request.Tenant == r.Tenant) {
				each(request, period{start, end})
			}
		}
	}
}

// mentions reads only the columns of ids, which is some ten times as fast as reading all.
func mentions(id string, extended func(*spans.Request) bool) fileTest {
	// Some trace stores drop an id's leading zeros, but a shorter text is no trace's id.
	const shortestTraceID = 16
	trace := strings.ToLower(id)
	mayBeTrace := len(id) >= shortestTraceID && strings.Trim(trace, "0123456789abcdef") == ""
	isID := func(text string) bool { return strings.Contains(text, id) && extended(&spans.Request{ID: text}) }
	return func(f *historyfile.File) (bool, error) {
		found, err := f.HasText(isID, "id", "aliases", "parent_id")
		if found || err != nil || !mayBeTrace {
			return found, err
		}
		return f.HasText(func(text string) bool { return strings.HasSuffix(text, trace) }, "trace_id")
	}
}

// mayHaveSession is true of every file if no session is asked for.
func (r *reading) mayHaveSession(f *historyfile.File) (bool, error) {
	if r.Session == "" || f.Table == historyfile.Steps {
		return r.Session == "", nil
	}
	return f.HasText(func(text string) bool { return text == r.Session }, "session", "trace_id")
}

// findSlowest reads the files in the order of their longest rows, while one could hold a longer request.
func (r *reading) findSlowest(ctx context.Context, files []historyfile.Listed) (slowest periods) {
	all := func(worth bool) fileTest { return func(*historyfile.File) (bool, error) { return worth, nil } }
	longestFirst := func(a, b *contents) int { return cmp.Compare(b.Longest, a.Longest) }
	longest := time.Duration(-1)
	for _, c := range slices.SortedFunc(r.scan(ctx, files, all(false)), longestFirst) {
		if c.Longest <= longest {
			break
		}
		r.search(ctx, []historyfile.Listed{c.file}, all(true), func(request *spans.Request, life period) {
			if request.Role != spans.Parent && request.Duration() > longest {
				longest, slowest = request.Duration(), periods{life}
			}
		})
	}
	return slowest
}
