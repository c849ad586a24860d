package tracefile

import (
	"errors"
	"io"
	"regexp"

	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/spans"
)

// A harvest is what came of a line, or of several that make one JSON value.
type harvest struct {
	entries []entry
	faults  []fault
	// spans counts other programs' too.
	spans int
	// known is set once the text has shown that it is OTLP or traces, if perhaps without spans.
	known bool
	// otherSignal is set by metrics or logs, since one file exporter may serve several pipelines.
	otherSignal bool
}

// An entry is an Entry on its way to the reader.
type entry struct {
	Entry
	ref spans.Ref
	// process is Jaeger's id of the resource.
	process string
}

// A parser turns JSON into records in one pass, and skips what no record needs. It
// reuses its buffers, so it serves one goroutine at a time.
type parser struct {
	cursor
	harvest
	span spans.Span
	// These hold those of all the span's events, and of all its lists.
	eventAttributes []attribute.KeyValue
	items           []attribute.Value
}

func (p *parser) fail(what cost, cause error) { p.faults = append(p.faults, fault{what, cause}) }

// parse takes any number of JSON values, since a crash may have taken a newline.
func (p *parser) parse(text []byte) harvest {
	p.reset(text)
	p.harvest = harvest{}
	for p.err == nil && p.json.Next() != jx.Invalid {
		p.envelope(nil, 0)
	}
	if p.err != nil || !errors.Is(p.json.Skip(), io.EOF) {
		beforeDamage := p.harvest
		p.salvage(text)
		if len(p.entries) <= len(beforeDamage.entries) {
			p.harvest = beforeDamage
		}
		p.fail(lostLine, diagnoseText(text))
	} else if !p.known {
		if err := diagnoseJSON(text); err != nil {
			p.fail(lostLine, err)
		}
	}
	return p.harvest
}

// maxDepth is more than any form of trace nests around its spans.
const maxDepth = 32

// envelope walks down to the spans, through OTLP's levels and whatever a trace
// store has wrapped around them. The resource is nil until a level has one.
func (p *parser) envelope(resource Resource, depth int) {
	if depth > maxDepth {
		p.scalar()
		return
	}
	if p.json.Next() == jx.Array {
		p.array(func() { p.envelope(resource, depth+1) })
		return
	}
	first := len(p.entries)
	p.object(func(key []byte) {
		switch string(key) {
		case "result", "trace", "data", // Jaeger's /api/v3, Tempo's /api/v2, Jaeger's /api/traces
			"scopeSpans", "scope_spans", "instrumentationLibrarySpans":
			p.envelope(resource, depth+1)
		case "resourceSpans", "resource_spans", "batches":
			p.known = p.known || p.json.Next() == jx.Array || p.json.Next() == jx.Null
			p.array(func() { p.envelope(Resource{}, depth+1) })
		case "resourceMetrics", "resourceLogs":
			p.known, p.otherSignal = true, true
		case "resource":
			if resource != nil {
				p.resource(resource)
			}
		case "spans":
			p.array(func() { p.parseSpan(resource) })
		case "processes":
			p.processes(p.entries[first:])
		}
	})
}

// resource reads OTLP's resource, or Jaeger's process.
func (p *parser) resource(into Resource) Resource {
	var attrs []attribute.KeyValue
	p.object(func(key []byte) {
		switch string(key) {
		case "attributes", "tags":
			p.attributes(&attrs, new([]spans.ListAttribute))
		case "serviceName":
			attrs = append(attrs, attribute.String("service.name", p.text()))
		}
	})
	return into.With(attrs)
}

// processes gives the spans of a trace from Jaeger the resources that they name.
func (p *parser) processes(entries []entry) {
	byID := map[string]Resource{}
	p.object(func(id []byte) { byID[string(id)] = p.resource(Resource{}) })
	for i := range entries {
		if resource, ok := byID[entries[i].process]; ok {
			entries[i].Resource = resource
		}
	}
}

// landmark matches the start of what may still be whole in damaged text. None can
// occur within a string, where its quotes would be escaped.
var landmark = regexp.MustCompile(`\{\s*"(resourceSpans|resource|traceId|traceID)"\s*:`)

// maxFalseStarts bounds the passes over a damaged line.
const maxFalseStarts = 100

// salvage looks for whole spans throughout text that is not valid JSON.
func (p *parser) salvage(text []byte) {
	p.harvest = harvest{}
	var resource Resource
	for falseStarts := 0; falseStarts < maxFalseStarts; {
		at := landmark.FindSubmatchIndex(text)
		if at == nil {
			return
		}
		name, start := string(text[at[2]:at[3]]), at[0]
		if name == "resource" {
			start = at[1]
		}
		p.reset(text[start:])
		whole, err := p.json.Raw()
		if err != nil {
			text, falseStarts = text[at[1]:], falseStarts+1
			continue
		}
		text = text[start+len(whole):]
		p.reset(whole)
		if name == "resource" {
			resource = p.resource(Resource{})
			continue
		}
		// It is a span, or else a batch or a whole trace of Jaeger's.
		p.parseSpan(resource)
		p.reset(whole)
		p.envelope(resource, 0)
	}
}
