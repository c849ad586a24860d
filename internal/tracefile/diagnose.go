package tracefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
)

var (
	errCutOff  = errors.New("the line is cut off")
	errResumed = errors.New("a batch was cut off where its writer restarted")

	prometheusLine = regexp.MustCompile(`^(# (HELP|TYPE) |[a-zA-Z_:][\w:]*(\{.*\})? [-+\d.])`)
)

// A wrongKind says what a line is, in place of traces.
type wrongKind string

func (kind wrongKind) Error() string { return "this is " + string(kind) }

// diagnoseText says what a line is that is not valid JSON.
func diagnoseText(line []byte) error {
	switch {
	case bytes.LastIndex(line, []byte(`{"resourceSpans":`)) > 1 || bytes.HasPrefix(line, []byte("{{")):
		return errResumed
	case line[0] == '{' || line[0] == '[':
		decoder := json.NewDecoder(bytes.NewReader(line))
		var err error
		for err == nil {
			err = decoder.Decode(new(json.RawMessage))
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errCutOff
		}
		return fmt.Errorf("malformed JSON: %w", err)
	case prometheusLine.Match(line):
		return wrongKind("Prometheus text")
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return wrongKind("binary data, such as protobuf or zstd")
	default:
		return wrongKind("not JSON")
	}
}

// diagnoseJSON says what JSON without spans is. It returns nil for an empty reply
// or export request.
func diagnoseJSON(line []byte) error {
	value := gjson.ParseBytes(line)
	has := func(path string) bool { return value.Get(path).Exists() }
	empty := func(v gjson.Result) bool {
		return (v.IsObject() || v.IsArray()) && len(bytes.Trim([]byte(v.Raw), "{}[] ")) == 0
	}
	for _, path := range []string{"errors.0.msg", "error.message"} {
		if has(path) {
			return wrongKind(fmt.Sprintf("a trace store's error, %+q", bounded.Text(value.Get(path).String())))
		}
	}
	switch {
	case empty(value) || empty(value.Get("data")) || empty(value.Get("result")) || empty(value.Get("trace")):
		return nil
	case has("type"):
		return wrongKind("an event recording (`otelllm replay --traces-out` makes traces of it)")
	case has("traces"):
		return wrongKind("the result of a search in Tempo (/api/traces/ID gives a trace's spans)")
	case has("SpanContext"):
		return wrongKind("the output of an SDK's stdout exporter")
	default:
		return wrongKind("JSON of some other kind")
	}
}

type fault struct {
	cost
	cause error
}

// A cost is what a fault took from a file.
type cost int

const (
	lostLine cost = iota
	longLine
	lostSpan
	lostField
)

var costWords = [...]struct{ noun, consequence string }{
	lostLine:  {"damaged line", "only its whole spans were read"},
	longLine:  {"long line", "the line was left out"},
	lostSpan:  {"bad span", "the span was left out"},
	lostField: {"bad field", "the field was left out"},
}

// A faultReport names a file's first faults, and counts all.
type faultReport struct {
	// wrongKind is what the first fault says of a file that has no span, unless a crash explains it.
	wrongKind error
	named     []error
	counts    [len(costWords)]int
}

// add takes a cause that names its place.
func (r *faultReport) add(what cost, cause error) {
	const maxNamed = 10
	if len(r.named) == 0 && !errors.Is(cause, errCutOff) && !errors.Is(cause, errResumed) {
		r.wrongKind = fmt.Errorf("%w; traces must be OTLP JSON, or a trace from Jaeger's or Tempo's API", cause)
	}
	r.counts[what]++
	if len(r.named) < maxNamed {
		r.named = append(r.named, fmt.Errorf("%w; %s", cause, costWords[what].consequence))
	}
}

func (r *faultReport) total() string {
	var counts []string
	for what, n := range r.counts {
		if n > 0 {
			counts = append(counts, english.Plural(n, costWords[what].noun, ""))
		}
	}
	return strings.Join(counts, ", ")
}
