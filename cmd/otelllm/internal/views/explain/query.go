package explain

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
	"github.com/otelllm/otelllm-go/spans"
)

// A Query is what someone wants explained.
type Query struct {
	// Request is any id of a request, or "slowest". Without it, whole runs are
	// explained.
	Request string
	// Trace is the id of a trace whose requests, if it has any, are explained in
	// place of whole runs.
	Trace string
	// Session is set if the runs hold only the requests of that session.
	Session string
	// By is one of the [Groupings], and asks for the figures of each such group.
	By string
	// JSON gives a line for each request or, with Summary, for each run.
	JSON, Summary bool
	// Details adds the tables of each run, or a request's budget.
	Details bool
}

// requestKeys are the groupings that split a run's requests.
var requestKeys = map[string]func(*spans.Request) string{
	"tenant":  func(r *spans.Request) string { return r.Tenant },
	"session": (*spans.Request).SessionID,
}

// Groupings lists the values of [Query.By].
func Groupings() []string { return append(slices.Sorted(maps.Keys(requestKeys)), "engine", "all") }

// WantsRequests reports whether the answer needs requests that a sample might lack.
func (q *Query) WantsRequests() bool {
	if q.Request != "" {
		return !requestid.IsSlowest(q.Request)
	}
	return q.Trace != "" || q.Session != "" || q.JSON && !q.Summary && q.By == ""
}

// Answer prints the explanation.
func (q *Query) Answer(w io.Writer, runs []*analysis.Run) error {
	if len(runs) == 0 && q.Request == "" && q.JSON {
		return nil
	} else if len(runs) == 0 {
		return errors.New("the input has no request or step to explain")
	}
	if q.Request != "" || q.Trace != "" {
		found, err := analysis.Find(runs, cmp.Or(q.Request, q.Trace))
		switch {
		case err == nil && q.JSON:
			return writeRequestLines(w, found)
		case err == nil:
			return writeRequests(w, found, q.Details)
		case q.Request != "":
			return err
		}
	}
	switch {
	case q.JSON && !q.Summary && q.By == "":
		return writeRequestLines(w, runs)
	case q.JSON:
		return writeGroupLines(w, runs, q.By)
	case q.Session != "":
		return writeSession(w, q.Session, runs)
	case q.By != "":
		whole := analysis.NewGroup(runs...)
		return writeGroups(w, whole, split(whole, q.By))
	case q.Details:
		return writeDetails(w, runs)
	default:
		return writeScreen(w, runs)
	}
}

// split groups by one of the [Groupings], or else by engine.
func split(whole *analysis.Group, by string) (groups []*analysis.Group) {
	if key := requestKeys[by]; key != nil {
		return whole.By(key)
	}
	if by == "all" {
		whole.Key = by
		return []*analysis.Group{whole}
	}
	for _, run := range whole.Runs {
		g := analysis.NewGroup(run)
		g.Key, groups = run.Label, append(groups, g)
	}
	return groups
}
