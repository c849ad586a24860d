package tracefile

import (
	"errors"
	"regexp"

	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/attribute"
)

// A harvest is what came of some text.
type harvest struct {
	entries []entry
	faults  []fault
	// spans counts other programs' too.
	spans int
	// otherSignal is set by metrics or logs, since one file exporter may serve several pipelines.
	otherSignal bool
}

// A parser turns JSON into records in one pass, and skips what no record needs. It
// reuses its buffers, so it serves one goroutine at a time.
type parser struct {
	harvest
	// line is the number of the line being parsed.
	line int
	// known is set once the line has shown that it is traces, if perhaps without spans.
	known bool
	depth int

	json jx.Decoder
	span rawSpan
	// texts holds the keys and short values met so far, to allocate each once.
	texts map[string]string
}

// maxDepth is more than any form of trace nests around its spans.
const maxDepth = 32

// parse adds what is whole in a line, or in several that make one JSON value.
func (p *parser) parse(text []byte, line int) {
	before := p.harvest
	p.line, p.known = line, false
	err := p.values(text)
	switch {
	case err != nil:
		p.salvage(text, before)
		p.fail(lostLine, diagnoseText(text))
	case !p.known:
		if err := diagnoseJSON(text); errors.Is(err, errOtherSignal) {
			p.otherSignal = true
		} else if err != nil {
			p.fail(lostLine, err)
		}
	}
}

func (p *parser) fail(what loss, cause error) {
	p.faults = append(p.faults, fault{what, p.line, cause})
}

// values parses any number of them, since a crash may have taken a newline.
func (p *parser) values(text []byte) error {
	d := &p.json
	d.ResetBytes(text)
	for {
		if err := p.envelope(d, nil); err != nil {
			return err
		}
		if d.Next() == jx.Invalid {
			return atEnd(d)
		}
	}
}

// envelope walks down to the spans, through OTLP's levels and whatever a trace
// store has wrapped around them. The resource is nil until a level has one.
func (p *parser) envelope(d *jx.Decoder, resource Resource) error {
	if p.depth++; p.depth > maxDepth {
		p.depth--
		return d.Skip()
	}
	defer func() { p.depth-- }()
	if d.Next() == jx.Array {
		return d.Arr(func(d *jx.Decoder) error { return p.envelope(d, resource) })
	}
	first := len(p.entries)
	return object(d, func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "result", "trace", "data": // Jaeger's /api/v3, Tempo's /api/v2, Jaeger's /api/traces
			return p.envelope(d, resource)
		case "resourceSpans", "resource_spans", "batches":
			p.known = p.known || d.Next() == jx.Array || d.Next() == jx.Null
			return array(d, func(d *jx.Decoder) error { return p.envelope(d, Resource{}) })
		case "scopeSpans", "scope_spans", "instrumentationLibrarySpans":
			return p.envelope(d, resource)
		case "resource":
			return p.resource(d, resource)
		case "spans":
			return array(d, func(d *jx.Decoder) error { return p.parseSpan(d, resource) })
		case "processes":
			return p.processes(d, p.entries[first:])
		default:
			return d.Skip()
		}
	})
}

// resource reads OTLP's resource, or Jaeger's process.
func (p *parser) resource(d *jx.Decoder, into Resource) error {
	if into == nil {
		return d.Skip()
	}
	var attrs []attribute.KeyValue
	err := object(d, func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "attributes", "tags":
			attrs, err = p.attributes(d, attrs)
		case "serviceName":
			var name []byte
			name, err = scalar(d)
			attrs = append(attrs, attribute.String("service.name", string(name)))
		default:
			err = d.Skip()
		}
		return err
	})
	for _, kv := range attrs {
		into[kv.Key] = kv.Value
	}
	return err
}

// processes gives the spans of a trace from Jaeger the resources that they name.
func (p *parser) processes(d *jx.Decoder, entries []entry) error {
	byID := map[string]Resource{}
	err := object(d, func(d *jx.Decoder, id []byte) error {
		byID[string(id)] = Resource{}
		return p.resource(d, byID[string(id)])
	})
	for i := range entries {
		if resource, ok := byID[entries[i].process]; ok {
			entries[i].Resource = resource
		}
	}
	return err
}

// landmark matches the start of what may still be whole in damaged text. None can
// occur within a string, where its quotes would be escaped.
var landmark = regexp.MustCompile(`\{\s*"(resourceSpans|resource|traceId|traceID)"\s*:`)

// maxFalseStarts bounds the passes over a damaged line.
const maxFalseStarts = 100

// salvage looks for whole spans throughout text that is not valid JSON, and keeps
// those or the ones before the damage, whichever are more.
func (p *parser) salvage(text []byte, before harvest) {
	straight := p.harvest
	p.harvest = harvest{}
	d, resource := &p.json, Resource(nil)
	for falseStarts := 0; falseStarts < maxFalseStarts; {
		at := landmark.FindSubmatchIndex(text)
		if at == nil {
			break
		}
		name, start := string(text[at[2]:at[3]]), at[0]
		if name == "resource" {
			start = at[1]
		}
		d.ResetBytes(text[start:])
		whole, err := d.Raw()
		if err != nil {
			text, falseStarts = text[at[1]:], falseStarts+1
			continue
		}
		text = text[start+len(whole):]
		// These cannot fail, since the value is valid JSON.
		switch d.ResetBytes(whole); name {
		case "resource":
			resource = Resource{}
			_ = p.resource(d, resource)
		case "resourceSpans":
			_ = p.envelope(d, nil)
		default:
			_ = p.parseSpan(d, resource)
			d.ResetBytes(whole) // which may be a whole trace of Jaeger's
			_ = p.envelope(d, resource)
		}
	}
	found := p.harvest
	if p.harvest = straight; len(found.entries) > len(straight.entries)-len(before.entries) {
		p.harvest = before
		p.entries = append(p.entries, found.entries...)
		p.faults = append(p.faults, found.faults...)
		p.spans += found.spans
	}
}
