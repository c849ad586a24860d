package tracefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"sync"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelllm/otelllm-go/internal/text/lines"
)

// readAhead bounds the bytes being parsed at once, but for one line.
const readAhead = 16 << 20

// A parsedLine is an export request, or the reason why a line is none.
type parsedLine struct {
	number, size int
	// resumed is true if the line began with a request that was cut off.
	resumed bool
	// unread is an error of the input, which names its place; err is one of the line.
	unread, err error
	traces      ptrace.Traces
	parsing     sync.WaitGroup
}

// parseLines yields lines in order. Parsing is most of the cost of reading, so
// it runs ahead on every core.
func parseLines(src *lines.Reader) iter.Seq[*parsedLine] {
	return func(yield func(*parsedLine) bool) {
		var queue []*parsedLine
		size, ended, cores := 0, false, runtime.GOMAXPROCS(0)
		for !ended || len(queue) > 0 {
			if ended || size > readAhead || len(queue) > 2*cores {
				first := queue[0]
				queue[0], queue, size = nil, queue[1:], size-first.size
				if first.parsing.Wait(); !yield(first) {
					return
				}
				continue
			}
			text, err := src.Next()
			if ended = err != nil; errors.Is(err, io.EOF) {
				continue
			}
			line := &parsedLine{number: src.Line(), size: len(text), unread: err}
			if queue, size = append(queue, line), size+line.size; err == nil {
				text := bytes.Clone(text)
				line.parsing.Go(func() { line.parse(text) })
			}
		}
	}
}

// requestStart cannot occur within a request, where its quotes would be escaped.
var requestStart = []byte(`{"resourceSpans":`)

// parse allows for a writer that crashed in mid-line, restarted and appended.
func (l *parsedLine) parse(text []byte) {
	if l.traces, l.err = parse(text); l.err == nil {
		return
	}
	i := bytes.LastIndex(text, requestStart)
	if i > 0 && bytes.HasPrefix(text, requestStart[:min(i, len(requestStart))]) && mayBeCut(diagnoseText(text[:i])) {
		l.resumed = true
		l.traces, l.err = parse(text[i:])
	}
}

func parse(line []byte) (ptrace.Traces, error) {
	// pdata alone would ignore whatever follows the first value, and would
	// follow any depth of nesting until the stack ran out.
	if !json.Valid(line) {
		return ptrace.Traces{}, diagnoseText(line)
	}
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
	if err != nil {
		return traces, fmt.Errorf("not OTLP JSON: %+q", err.Error())
	}
	if traces.ResourceSpans().Len() == 0 {
		return traces, diagnoseJSON(line)
	}
	return traces, nil
}
