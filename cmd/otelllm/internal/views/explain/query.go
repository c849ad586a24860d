package explain

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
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

// Groupings lists the values of [Query.By].
func Groupings() []string { return []string{"session", "tenant", "engine", "fleet", "all"} }

// WantsRequests reports whether the answer needs requests that a sample might lack.
func (q *Query) WantsRequests() bool {
	if q.Request != "" {
		return !sources.IsSlowest(q.Request)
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
	oneRequest := false
	if q.Request != "" || q.Trace != "" {
		found, err := analysis.Find(runs, cmp.Or(q.Request, q.Trace))
		if err != nil && q.Request != "" {
			return err
		} else if err == nil {
			runs, oneRequest = found, true
		}
	}
	var p page
	switch {
	case q.JSON && (oneRequest || !q.Summary && q.By == ""):
		return writeRequestLines(w, runs)
	case q.JSON:
		return writeGroupLines(w, runs, q.By, q.Details)
	case oneRequest:
		p.requests(runs, q.Details)
	case q.Session != "" && !slices.ContainsFunc(runs, func(r *analysis.Run) bool { return len(r.Requests)+len(r.Open) > 0 }):
		return errors.New("the input has no request of that session")
	case q.Session != "":
		p.session(q.Session, runs)
	case q.By != "":
		p.groupScreen(Overview{analysis.NewGroup(runs...)}, q.By)
	case q.Details:
		p.details(runs)
	default:
		p.screen(Overview{analysis.NewGroup(runs...)})
	}
	_, err := p.WriteTo(w)
	return err
}

// split groups by one of the [Groupings], or else by engine.
func split(whole *analysis.Group, by string) (groups []*analysis.Group) {
	switch by {
	case "tenant":
		return whole.ByTenant()
	case "session":
		return whole.By((*spans.Request).SessionID)
	case "all":
		groups = append(groups, whole)
	case "fleet":
		groups = analysis.Fleets(whole.Runs)
	default:
		for _, run := range whole.Runs {
			groups = append(groups, analysis.NewGroup(run))
		}
	}
	for _, g := range groups {
		g.Key = Name(g)
	}
	return groups
}
