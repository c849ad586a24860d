package process

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

// patience is how long a process may send nothing.
const patience = 10 * time.Second

var errSilent = fmt.Errorf("it has sent nothing for %v, so the whole process may be stopped", patience)

// A recorder never redirects, and whatever does must not choose what is asked next.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// fetch calls each for every record in the reply to a query.
func (p *Process) fetch(ctx context.Context, query url.Values, observer tracefile.Observer, each func(tracefile.Entry)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer watchdog.Stop()

	reply, err := p.get(ctx, query)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%s has not answered: %w", p, context.Cause(ctx))
	} else if err != nil {
		return fmt.Errorf("cannot reach %s: %w; is the proxy, ingest or engine running, with its recorder at that address?", p, err)
	}
	defer reply.Body.Close()
	if err := p.check(reply); err != nil {
		return err
	}
	body := &watchedReader{from: reply.Body, watchdog: watchdog}
	buffered := bufio.NewReader(body)
	if _, err = buffered.Peek(1); errors.Is(err, io.EOF) {
		return nil
	}
	err = tracefile.Read(ctx, buffered, p.name, observer, each)
	// The reader of trace files would make do with the part that came.
	if broken := cmp.Or(context.Cause(ctx), body.err); broken != nil {
		return fmt.Errorf("the reply of %s broke off: %w", p, broken)
	}
	return err
}

func (p *Process) get(ctx context.Context, query url.Values) (*http.Response, error) {
	u, values := p.url, p.url.Query()
	maps.Copy(values, query)
	u.RawQuery = values.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	request.Header.Set(recorderwire.NoBrowserHeader, "1")
	reply, err := client.Do(request)
	// Unwrapping leaves out the URL.
	return reply, errors.Unwrap(err)
}

func (p *Process) check(reply *http.Response) error {
	if reply.Header.Get(recorderwire.ReplyHeader) == "" {
		return fmt.Errorf("%s has no recorder (it answered %s with status %d); give the --metrics-addr of otelllm proxy, ingest or run, "+
			"or the address at which a Go engine has mounted its recorder; a trace store needs --jaeger or --tempo", p, p.url.EscapedPath(), reply.StatusCode)
	}
	if reply.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(reply.Body, 400))
		return fmt.Errorf("%s refused: %s", p, human.Text(strings.TrimSpace(string(why))))
	}
	return nil
}

// A watchedReader runs a timer while it waits for data, and keeps the first error.
type watchedReader struct {
	from     io.Reader
	watchdog *time.Timer
	err      error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(patience)
	defer r.watchdog.Stop()
	n, err := r.from.Read(p)
	if !errors.Is(err, io.EOF) {
		r.err = cmp.Or(r.err, err)
	}
	return n, err
}
