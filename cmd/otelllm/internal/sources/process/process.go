// Package process reads the recorder of a running process: its latest records, its
// open requests, and the status of its engines.
package process

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// A Process is a [sources.Source].
type Process struct {
	// url is the recorder's, and name the address as it can be shown.
	url  url.URL
	name string
}

func (p *Process) String() string { return p.name }

// Read fetches only the filter's range or, for one request, the time of its life.
func (p *Process) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	query := rangeQuery(filter.Since, filter.Until)
	if id := strings.TrimSpace(filter.Request); id != "" && !requestid.IsSlowest(id) {
		var err error
		if query, err = p.around(ctx, id, filter); err != nil {
			return err
		}
	}
	var got contents
	err := p.fetch(ctx, query, observer, func(entry tracefile.Entry) {
		got.add(entry)
		each(entry)
	})
	switch {
	case err != nil:
		return err
	case got.records == 0:
		return sources.Nothing(fmt.Sprintf("nothing was under way%s in the recorder at %s%s", filter.Period(), p, got.reach(filter.Since)))
	case got.overtaken:
		observer.Tell(sources.Incomplete("the recorder let go of some records before they were read; give it more room with --recorder-size"))
	case filter.Request == "" && !filter.Since.IsZero() && got.from.After(filter.Since):
		observer.Tell(fmt.Errorf("the recorder reaches back only to %s; give it more room with --recorder-size", human.Time(got.from)))
	}
	return nil
}

// Latest returns a source of the process's open requests, of its engines' status,
// and of what has ended within a time before now. It may be empty.
func (p *Process) Latest(within time.Duration) sources.Source {
	return sources.Func(func(ctx context.Context, _ sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
		return p.fetch(ctx, url.Values{recorderwire.Last: {within.String()}}, observer, each)
	})
}

func rangeQuery(since, until time.Time) url.Values {
	query := url.Values{}
	for name, t := range map[string]time.Time{recorderwire.Since: since, recorderwire.Until: until} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(recorderwire.TimeLayout))
		}
	}
	return query
}

// around returns a query for the time of those requests in a filter's range that an id may mean.
func (p *Process) around(ctx context.Context, id string, filter sources.Filter) (url.Values, error) {
	query := rangeQuery(filter.Since, filter.Until)
	query.Set(recorderwire.Request, id)
	var got contents
	var first, last time.Time
	open := false
	err := p.fetch(ctx, query, tracefile.Observer{}, func(entry tracefile.Entry) {
		got.add(entry)
		if r, ok := entry.Record.(*spans.Request); ok {
			if first.IsZero() || r.Arrived.Before(first) {
				first = r.Arrived
			}
			if open = open || r.Ended.IsZero(); r.Ended.After(last) {
				last = r.Ended
			}
		}
	})
	switch {
	case err != nil:
		return nil, err
	case got.records == 0:
		return nil, sources.Nothing(fmt.Sprintf("no request%s has the id or trace id %q in the recorder at %s%s", filter.Period(), id, p, got.reach(filter.Since)))
	case open:
		last = time.Time{}
	}
	return rangeQuery(first, last), nil
}

// contents sums up a reply.
type contents struct {
	// records counts requests and steps.
	records   int
	from      time.Time
	overtaken bool
}

func (c *contents) add(entry tracefile.Entry) {
	switch entry.Record.(type) {
	case *spans.Request, *spans.Step:
		c.records++
	}
	_, overtaken := entry.Resource[recorderwire.Overtaken]
	c.from, c.overtaken = entry.RecordedFrom(), c.overtaken || overtaken
}

// reach finishes a sentence about the recorder, if it has let go of records that ended after since.
func (c *contents) reach(since time.Time) string {
	if !c.from.After(since) {
		return ""
	}
	return ", which reaches back only to " + human.Time(c.from)
}
