// Package process reads the recorder of a running process: its latest records, its
// open requests, and the status of its engines.
package process

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/remote"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/spans"
)

// A Process is a [sources.Source].
type Process struct{ *remote.Server }

// Read fetches only the filter's range or, for one request, the time of its life.
func (p *Process) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
	query := rangeQuery(filter.Since, filter.Until)
	if filter.OneRequest() {
		query.Set(recorderwire.Request, strings.TrimSpace(filter.Request))
		named, err := p.fetch(ctx, query, tracefile.Observer{}, func(tracefile.Entry) {})
		if err != nil || named.Start.IsZero() {
			return cmp.Or(err, p.lacks(named, filter))
		}
		query = rangeQuery(named.Start, named.End)
		if named.open {
			query.Del(recorderwire.Until)
		}
	}
	switch got, err := p.fetch(ctx, query, observer, each); {
	case err != nil:
		return err
	case got.Start.IsZero():
		return p.lacks(got, filter)
	case got.overtaken:
		observer.Tell(sources.Incomplete("the recorder let go of some records before they were read; give it more room with --recorder-size"))
	case filter.Request == "" && !filter.Since.IsZero() && got.from.After(filter.Since):
		observer.Tell(fmt.Errorf("the recorder reaches back only to %s; give it more room with --recorder-size", human.Time(got.from)))
	}
	return nil
}

// lacks also says whether the recorder has let go of some of the filter's range.
func (p *Process) lacks(got contents, filter sources.Filter) error {
	what := filter.Unmet() + " in the recorder at " + p.String()
	if got.from.After(filter.Since) {
		what += ", which reaches back only to " + human.Time(got.from)
	}
	return sources.Nothing(what)
}

// Latest returns a source of the process's open requests, of its engines' status,
// and of what has ended within a time before now, by the engines' clock. It may be empty.
func (p *Process) Latest(within time.Duration) sources.Source {
	return sources.Func(func(ctx context.Context, _ sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) error {
		_, err := p.fetch(ctx, url.Values{recorderwire.Last: {within.String()}}, observer, each)
		return err
	})
}

func rangeQuery(since, until time.Time) url.Values {
	query := url.Values{}
	for name, t := range map[string]time.Time{recorderwire.Since: since, recorderwire.Until: until} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return query
}

// contents sums up a reply.
type contents struct {
	// Period covers its requests and steps, and from is where the recorder begins.
	spans.Period
	from            time.Time
	open, overtaken bool
}

func (c *contents) add(entry tracefile.Entry) {
	c.from, c.overtaken = entry.RecordedFrom(), c.overtaken || entry.Resource[recorderwire.Overtaken].AsBool()
	if r, ok := entry.Record.(*spans.Request); ok && r.Ended.IsZero() {
		c.open = true
	}
	if engine, start, end := spans.Extent(entry.Record); engine != nil && !start.IsZero() {
		c.Cover(start, end)
	}
}

// fetch calls each for every record in the reply to a query.
func (p *Process) fetch(ctx context.Context, query url.Values, observer tracefile.Observer, each func(tracefile.Entry)) (got contents, err error) {
	whole := maps.Clone(p.Query) // It may hold a key for what guards the recorder.
	maps.Copy(whole, query)
	reply, err := p.Get(ctx, recorder.Path, whole)
	if err != nil {
		return got, cmp.Or(context.Cause(ctx), fmt.Errorf("%w; is the proxy, ingest or engine running, with its recorder at that address?", err))
	}
	defer reply.Body.Close()
	switch {
	case reply.Header.Get(recorderwire.ReplyHeader) == "":
		return got, fmt.Errorf("%s has no recorder (it answered %s with status %d); give the --metrics-addr of otelllm proxy, ingest or run, "+
			"or the address at which a Go engine has mounted its recorder; a trace store needs --jaeger or --tempo", p, recorder.Path, reply.StatusCode)
	case reply.StatusCode != http.StatusOK:
		why, _ := io.ReadAll(io.LimitReader(reply.Body, 400))
		return got, fmt.Errorf("%s refused: %s", p, human.Text(strings.TrimSpace(string(why))))
	case reply.ContentLength == 0:
		return got, nil
	}
	err = tracefile.Read(ctx, reply.Body, p.String(), observer, func(entry tracefile.Entry) {
		got.add(entry)
		each(entry)
	})
	// The reader of trace files makes do with the part that came, but a body repeats its error.
	if _, broken := io.Copy(io.Discard, reply.Body); broken != nil {
		return got, fmt.Errorf("the reply of %s broke off: %w", p, broken)
	}
	return got, err
}

// patience is how long a process may take to answer, after which it is likely to be stopped.
const patience = 10 * time.Second

var (
	address = regexp.MustCompile(`^(?i)https?://|^([^/]*@)?([\w.-]*|\[[[:xdigit:]:.]+\]):\d{2,5}(/|$)`)
	route   = regexp.MustCompile(`(/metrics|/healthz|` + recorder.Path + `)?/*$`)
)

// IsAddress reports whether an argument names a process and not a file.
func IsAddress(arg string) bool {
	_, err := os.Lstat(arg)
	return err != nil && address.MatchString(strings.TrimSpace(arg))
}

// At returns the process at an address, which may lack its scheme, and may end in
// any of the routes that the process serves.
func At(address string) (*Process, error) {
	server, err := remote.At(address, patience, recorderwire.NoBrowserHeader+": 1")
	if err != nil {
		return nil, err
	}
	root := server.Root
	// A listener's own address may leave the host open.
	if root.Hostname() == "" || net.ParseIP(root.Hostname()).IsUnspecified() {
		root.Host = strings.TrimSuffix(net.JoinHostPort("127.0.0.1", root.Port()), ":")
	}
	root.Path = route.ReplaceAllString(root.Path, "")
	return &Process{server}, nil
}
