package harness

import (
	"fmt"
	"net/url"
	"os"
	"strconv"
	"testing"
)

// Jaeger is a running Jaeger that keeps traces in memory.
type Jaeger struct {
	*Process
	OTLPAddr string // host:port of its OTLP/gRPC receiver
	URL      string // of its UI and query API
}

// StartJaeger starts Jaeger and waits until it is ready.
func StartJaeger(t testing.TB) *Jaeger {
	t.Helper()
	otlpAddr, httpAddr := FreeAddr(t), FreeAddr(t)
	env := []string{"JAEGER_OTLP_ADDR=" + otlpAddr, "JAEGER_HTTP_ADDR=" + httpAddr}
	ui := Path(".tools", "jaeger", "ui")
	if _, err := os.Stat(ui); err == nil {
		env = append(env, "JAEGER_UI_DIR="+ui)
	}
	j := &Jaeger{OTLPAddr: otlpAddr, URL: "http://" + httpAddr}
	cmd := Command(Tool(t, "jaeger"), env, "--config", Path("examples", "stack", "jaeger.yaml"))
	j.Process = Start(t, cmd, j.URL+"/api/services")
	return j
}

// Env returns the variables that make a program export its spans to j.
func (j *Jaeger) Env() []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + j.OTLPAddr}
}

// Trace waits until Jaeger has some span of a trace, and returns those it has.
func (j *Jaeger) Trace(t testing.TB, id string) Trace {
	t.Helper()
	return j.await(t, "/api/traces/"+id, 1)[0]
}

// Search waits until at least atLeast recent traces of a service hold a span
// with the given name, and returns them.
func (j *Jaeger) Search(t testing.TB, service, spanName string, atLeast int) []Trace {
	t.Helper()
	query := url.Values{"service": {service}, "operation": {spanName}, "limit": {strconv.Itoa(max(atLeast, 1000))}}
	return j.await(t, "/api/traces?"+query.Encode(), atLeast)
}

func (j *Jaeger) await(t testing.TB, path string, atLeast int) (traces []Trace) {
	t.Helper()
	Eventually(t, "Jaeger answers "+path, func() (err error) {
		if traces, err = getData[[]Trace](j.URL + path); err == nil && len(traces) < atLeast {
			err = fmt.Errorf("got %d traces, want at least %d", len(traces), atLeast)
		}
		return err
	})
	return traces
}

// A Trace is a trace as Jaeger's API returns it.
type Trace struct {
	TraceID string
	Spans   []Span
}

// Named returns the spans with the given name.
func (tr Trace) Named(name string) (spans []Span) {
	for _, span := range tr.Spans {
		if span.Name == name {
			spans = append(spans, span)
		}
	}
	return spans
}

// A Span is a span as Jaeger's API returns it. Times are in microseconds.
type Span struct {
	TraceID, SpanID     string
	Name                string `json:"operationName"`
	StartTime, Duration int64
	Tags                Tags
	Events              []struct{ Fields Tags } `json:"logs"`
	References          []Reference
}

// A Reference points at a span's parent, or is one of its links.
type Reference struct{ RefType, TraceID, SpanID string }

// ParentID returns the span id of the parent, or "" for a root.
func (s Span) ParentID() string {
	for _, ref := range s.References {
		if ref.RefType == "CHILD_OF" && ref.TraceID == s.TraceID {
			return ref.SpanID
		}
	}
	return ""
}

// Links returns the references other than the one to the parent.
func (s Span) Links() (links []Reference) {
	parent := s.ParentID()
	for _, ref := range s.References {
		if ref.SpanID != parent {
			links = append(links, ref)
		}
	}
	return links
}

// Tags are attributes. An event's name is its tag "event".
type Tags []struct {
	Key   string
	Value any
}

// Get returns a string, a bool or a float64, or nil if the key is absent.
func (tags Tags) Get(key string) any {
	for _, tag := range tags {
		if tag.Key == key {
			return tag.Value
		}
	}
	return nil
}
