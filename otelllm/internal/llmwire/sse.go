package llmwire

import (
	"bytes"
	"cmp"
	"encoding/json"
)

// doneMarker is the data of the last event in an OpenAI stream.
const doneMarker = "[DONE]"

// eventStream is the framing of server-sent events, as the HTML standard
// defines them.
type eventStream struct {
	lines
	to *Decoder

	// The event being read.
	data    buffer
	isError bool
	problem Problem

	// A field that the standard lacks is ignored, but a body with such fields and
	// no data is something else, such as HTML.
	hadData, hadUnknown bool
}

func newEventStream(d *Decoder) *eventStream {
	d.streamed = true
	s := &eventStream{to: d}
	s.lines = lines{onLine: s.line, onSkipped: func(p Problem) { s.problem = p }}
	return s
}

// write takes the events that only repeat the one before as they lie in p, and cuts
// the others into lines.
func (s *eventStream) write(p []byte) {
	for len(p) > 0 {
		line, rest, _ := bytes.Cut(p, []byte("\n"))
		data, isData := bytes.CutPrefix(line, []byte("data: "))
		if isData && len(rest) > 0 && rest[0] == '\n' && s.betweenEvents() && s.to.repeat(data) {
			p = rest[1:]
			continue
		}
		s.lines.write(p[:len(p)-len(rest)])
		p = rest
	}
}

func (s *eventStream) betweenEvents() bool {
	return s.atLineStart() && len(s.data.bytes) == 0 && !s.isError && s.problem == ""
}

func (s *eventStream) line(line []byte) {
	if len(line) == 0 {
		s.dispatch()
		return
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "data":
		if s.hadData = true; s.problem == "" {
			s.problem = cmp.Or(s.data.add(value), s.data.add([]byte("\n")))
		}
	case "event":
		s.isError = string(bytes.TrimSpace(value)) == "error"
	case "error": // not in the standard; older llama.cpp sends it
		s.isError = true
	case "", "id", "retry": // a comment has no field name
	default:
		s.hadUnknown = true
		s.readBareError(line)
	}
}

// readBareError reads a line of JSON between events, which is how a server that
// fails after its header may send the body of its error.
func (s *eventStream) readBareError(line []byte) {
	if bytes.HasPrefix(line, []byte("{")) && json.Valid(line) && isError(parse(line)) {
		s.to.document(line)
	}
}

func (s *eventStream) dispatch() {
	data := bytes.TrimSpace(s.data.bytes)
	switch {
	case s.problem != "":
		s.to.note(s.problem)
	case len(data) == 0, s.isError && !json.Valid(data):
	case string(data) == doneMarker:
		s.to.Done = true
	default:
		s.to.document(data)
	}
	s.to.Failed = s.to.Failed || s.isError
	s.data.reset()
	s.isError, s.problem = false, ""
}

// end drops an event that lacks its blank line, as a client must. An error and
// the marker of the end are whole without one.
func (s *eventStream) end() {
	if len(s.partial.bytes) > 0 {
		s.write([]byte("\n"))
	}
	if s.isError || s.problem != "" || string(bytes.TrimSpace(s.data.bytes)) == doneMarker {
		s.dispatch()
	}
	if s.hadUnknown && !s.hadData && !s.to.Failed {
		s.to.note(Malformed)
	}
}

func (s *eventStream) free() {
	s.partial.reset()
	s.data.reset()
}
