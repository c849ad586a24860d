package explain

import (
	"errors"
	"io"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
)

// A Query is what someone wants explained.
type Query struct {
	// Request is any id of a request, or "slowest". Without it, whole runs are
	// explained.
	Request string
	// Trace is the id of a trace whose requests, if it has any, are explained in
	// place of whole runs.
	Trace string
	// JSON gives a line for each request or, with Summary, for each run.
	JSON, Summary bool
}

// Answer prints the explanation.
func (q *Query) Answer(w io.Writer, runs []*analysis.Run) (err error) {
	if len(runs) == 0 && (q.Request != "" || !q.JSON) {
		return errors.New("the input has no request or step to explain")
	}
	write := writeSummary
	if q.Request != "" {
		if runs, err = analysis.Find(runs, q.Request); err != nil {
			return err
		}
		write = writeRequests
	} else if q.Trace != "" {
		if found, err := analysis.Find(runs, q.Trace); err == nil {
			runs, write = found, writeRequests
		}
	}
	switch {
	case q.JSON && q.Summary:
		write = writeRunLines
	case q.JSON:
		write = writeRequestLines
	}
	return write(w, runs)
}
