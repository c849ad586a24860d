package llmwire

import "bytes"

// wholeBody is the framing of a reply that is one document.
type wholeBody struct {
	to   *Decoder
	body []byte
}

func (w *wholeBody) write(p []byte) {
	if len(w.body)+len(p) > MaxBody {
		w.to.abandon(TooLarge)
		return
	}
	w.body = append(w.body, p...)
}

func (w *wholeBody) end() {
	w.to.Done = w.to.document(bytes.TrimPrefix(w.body, []byte(byteOrderMark)))
}

// jsonLines is the framing of Ollama's streams: a document on each line.
type jsonLines struct {
	lines
	to *Decoder
}

func newJSONLines(d *Decoder) *jsonLines {
	j := &jsonLines{to: d}
	j.lines = lines{onLine: j.line, onTooLong: func() { d.note(TooLarge) }}
	return j
}

func (j *jsonLines) line(line []byte) {
	if len(bytes.TrimSpace(line)) > 0 {
		j.to.document(line)
	}
}

// end takes a last line that lacks its line end, unless it was cut short.
func (j *jsonLines) end() {
	if bytes.HasSuffix(j.partial, []byte("}")) {
		j.write([]byte("\n"))
	}
}

// doneMarker is the data of the last event in an OpenAI stream.
const doneMarker = "[DONE]"

// eventStream is the framing of server-sent events, as the HTML standard
// defines them.
type eventStream struct {
	lines
	to *Decoder

	// The event being read.
	data     []byte
	isError  bool
	tooLarge bool

	// A field that the standard lacks is ignored, but a body with such fields and
	// no data is something else, such as HTML.
	hadData, hadUnknown bool
}

func newEventStream(d *Decoder) *eventStream {
	s := &eventStream{to: d}
	s.lines = lines{onLine: s.line, onTooLong: func() { s.tooLarge = true }}
	return s
}

func (s *eventStream) line(line []byte) {
	if len(line) == 0 {
		s.dispatch()
		return
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "data":
		s.hadData = true
		if s.tooLarge = s.tooLarge || len(s.data)+len(value) > MaxBody; !s.tooLarge {
			s.data = append(append(s.data, value...), '\n')
		}
	case "event":
		s.isError = string(value) == "error"
	case "error": // not in the standard; older llama.cpp sends it
		s.isError = true
	case "", "id", "retry": // a comment has no field name
	default:
		s.hadUnknown = true
	}
}

func (s *eventStream) dispatch() {
	data := bytes.TrimSpace(s.data)
	switch {
	case s.tooLarge:
		s.to.note(TooLarge)
	case s.isError:
		s.to.Failed = true
	case len(data) == 0:
	case string(data) == doneMarker:
		s.to.Done = true
	default:
		s.to.document(data)
	}
	s.data, s.isError, s.tooLarge = reuse(s.data), false, false
}

// end drops an event that lacks its blank line, as a client must. The marker of
// the end is whole without one.
func (s *eventStream) end() {
	if bytes.HasPrefix(s.partial, []byte("data:")) {
		s.write([]byte("\n"))
	}
	if string(bytes.TrimSpace(s.data)) == doneMarker {
		s.to.Done = true
	}
	if s.tooLarge {
		s.to.note(TooLarge)
	}
	if s.hadUnknown && !s.hadData {
		s.to.note(Malformed)
	}
}
