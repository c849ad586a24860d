package explain

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// A Query is what someone wants explained.
type Query struct {
	// Request is a request's id, a trace's, or "slowest". Without it, whole runs
	// are explained.
	Request string
	JSON    bool
}

// Answer prints the explanation.
func (q *Query) Answer(w io.Writer, runs []*analysis.Run) (err error) {
	if len(runs) == 0 && (q.Request != "" || !q.JSON) {
		return errors.New("the input has no request or step to explain")
	}
	write := writeSummary
	if q.Request != "" {
		if runs, err = find(runs, q.Request); err != nil {
			return err
		}
		write = writeRequests
	}
	if q.JSON {
		write = writeJSON
	}
	return write(w, runs)
}

// find narrows runs to the requests that id names: by their own id, that of
// the request whose sequences they are, or that of their trace.
func find(runs []*analysis.Run, id string) ([]*analysis.Run, error) {
	var found []*analysis.Run
	sampled := false
	for _, run := range runs {
		narrowed := *run
		narrowed.Requests = slices.DeleteFunc(slices.Clone(run.Requests), func(r *spans.Request) bool {
			sampled = sampled || r.Weight != 1
			return r.ID != id && r.ParentID != id && !sameTrace(r, id)
		})
		if len(narrowed.Requests) > 0 {
			found = append(found, &narrowed)
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case id == "slowest":
		return slowest(runs)
	case sampled:
		return nil, fmt.Errorf("no request has the id or trace id %q; the input was sampled, so it may have been left out", id)
	default:
		return nil, fmt.Errorf("no request has the id or trace id %q", id)
	}
}

// slowest narrows runs to the request with the longest span.
func slowest(runs []*analysis.Run) ([]*analysis.Run, error) {
	var found analysis.Run
	for _, run := range runs {
		for _, r := range run.Requests {
			if found.Requests == nil || analysis.Duration(r) > analysis.Duration(found.Requests[0]) {
				found = *run
				found.Requests = []*spans.Request{r}
			}
		}
	}
	if found.Requests == nil {
		return nil, errors.New("the input has steps, but no request")
	}
	return []*analysis.Run{&found}, nil
}

// sameTrace allows for backends that drop an id's leading zeros.
func sameTrace(r *spans.Request, id string) bool {
	return strings.EqualFold(strings.TrimLeft(r.Span.TraceID.String(), "0"), strings.TrimLeft(id, "0"))
}
