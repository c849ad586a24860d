package llmwire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// A form is the way in which a body holds its JSON documents.
type form int

const (
	undecided form = iota
	// serverSentEvents are as the HTML standard defines them.
	serverSentEvents
	// jsonLines has a document on each line, as Ollama's streams and most whole replies do.
	jsonLines
	// oneDocument spans several lines.
	oneDocument
	// unread is a body of which no more is of use.
	unread
)

// separators has what ends an event or a line, once all line ends are LF.
var separators = [...][]byte{serverSentEvents: []byte("\n\n"), jsonLines: []byte("\n"), oneDocument: nil}

// framing is the state of cutting a body into its units: events, lines, or the whole.
// Unlike a bufio.Scanner it is pushed to, so a unit is read within the write that ends it.
type framing struct {
	form      form
	mediaType string
	held      buffer // the start of a unit, from earlier writes
	skipping  bool   // the current unit could not be held
	last      byte   // of the previous write
	// streamed is set once the body is known to be a series. Until then, the outputs of
	// its first document wait, with the time at which that came.
	streamed  bool
	documents int
	firstAt   time.Time
}

// feed takes decompressed bytes, and reports whether more are of any use.
func (d *Decoder) feed(p []byte) bool {
	if d.form == undecided {
		p = d.sniff(p)
	}
	if len(p) == 0 || d.form == unread {
		return d.form != unread
	}
	before := d.last
	d.last = p[len(p)-1]
	if before == '\r' {
		before, p = '\n', bytes.TrimPrefix(p, []byte("\n"))
	}
	if bytes.IndexByte(p, '\r') >= 0 {
		p = bytes.ReplaceAll(bytes.ReplaceAll(p, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if d.form == serverSentEvents && before == '\n' && bytes.HasPrefix(p, []byte("\n")) {
		d.finishUnit(nil) // its blank line came in a write of its own
	}
	for d.form == serverSentEvents || d.form == jsonLines {
		unit, rest, ended := bytes.Cut(p, separators[d.form])
		if !ended {
			break
		}
		d.finishUnit(unit)
		p = rest
	}
	d.hold(p)
	return d.form != unread
}

// sniff gathers enough of the body's start to choose its form by, which is less than
// any output has, and then returns that.
func (d *Decoder) sniff(p []byte) []byte {
	if len(d.held.bytes) > 0 {
		p = slices.Concat(d.held.bytes, p)
		d.held.reset()
	}
	// Servers send blank lines to keep a connection alive.
	p = bytes.TrimLeft(bytes.TrimPrefix(p, []byte(byteOrderMark)), " \t\r\n")
	if len(p) < len("event:") {
		d.hold(p)
		return nil
	}
	d.choose(p)
	return p
}

// choose sets the form. Routers mislabel streams, so the media type only settles
// what the first bytes leave open.
func (d *Decoder) choose(start []byte) {
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) })
	}
	saysEvents := d.mediaType == "text/event-stream"
	saysLines := strings.HasSuffix(d.mediaType, "ndjson") || strings.HasSuffix(d.mediaType, "jsonl")
	switch {
	case d.api.has(freeForm) && !saysEvents && !startsWith(`{"`, "data:", "event:") && !strings.HasSuffix(d.mediaType, "json"):
		d.form, d.endsSilently = unread, true // text or audio, which may start with anything
	case startsWith("{", "["):
		d.form, d.streamed = jsonLines, saysLines && !startsWith("[", "{\n", "{\r")
	case saysEvents, startsWith("data:", "event:", ":", "id:", "retry:", "error:"):
		d.form, d.streamed = serverSentEvents, true
	case saysLines:
		d.form, d.streamed = jsonLines, true
	default:
		d.abandon(Malformed)
	}
}

// hold adds p to the unfinished unit. A stream is read on after one that has no room.
func (d *Decoder) hold(p []byte) {
	if d.skipping || d.form == unread {
		return
	}
	switch problem := d.held.add(p); {
	case problem == "":
	case d.streamed:
		d.note(problem)
		d.held.reset()
		d.skipping = true
	default:
		d.abandon(problem)
	}
}

// finishUnit ends the current event or line, of which p is the rest.
func (d *Decoder) finishUnit(p []byte) {
	unit := p
	if len(d.held.bytes) > 0 || len(p) > MaxBody {
		d.hold(p)
		unit, p = d.held.bytes, nil
	}
	switch {
	case d.skipping, d.form == unread:
	case d.form == serverSentEvents:
		d.event(unit, true)
	case !d.streamed && d.documents == 0 && !json.Valid(unit):
		d.form = oneDocument
		d.hold(p)
		d.hold([]byte("\n"))
		return
	default:
		d.line(unit, true)
	}
	d.held.reset()
	d.skipping = false
}

// endUnits reads what the body's end has left unfinished.
func (d *Decoder) endUnits() {
	switch rest := d.held.bytes; {
	case d.form == undecided && len(rest) == 0:
		// Silence has an empty transcript, but any other reply has a body.
		d.endsSilently = d.api.has(freeForm)
	case d.form == undecided:
		d.choose(rest)
		d.endUnits()
	case d.form == unread:
	case d.form == serverSentEvents:
		d.event(rest, false)
	case d.streamed, d.documents > 0:
		d.line(rest, false)
	case !d.document(rest):
		d.EndUnread = !isCutShort(rest)
	}
}

// isCutShort reports whether data, which is not JSON, is the start of some.
func isCutShort(data []byte) bool {
	var syntax *json.SyntaxError
	return errors.As(json.Unmarshal(data, new(struct{})), &syntax) && syntax.Offset >= int64(len(data))
}

// line reads a line of JSON. One that lacks its line end may have been cut short.
func (d *Decoder) line(line []byte, ended bool) {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return
	}
	if !d.streamed && d.documents > 0 {
		d.streamed = true
		d.tellOutputs(d.firstAt)
	}
	if ended || json.Valid(line) {
		d.document(line)
	}
}

// event reads a server-sent event. One that lacks its blank line is dropped, as a client
// must, but an error and the marker of the end are whole without it.
func (d *Decoder) event(event []byte, ended bool) {
	var data []byte
	var joined buffer
	defer joined.reset()
	var failed, foreign bool
	for line := range bytes.Lines(event) {
		switch field, value, _ := bytes.Cut(line, []byte(":")); string(field) {
		case "data":
			if data == nil {
				data = value
				continue
			}
			if problem := cmp.Or(joined.add(data[len(joined.bytes):]), joined.add(value)); problem != "" {
				d.note(problem)
				return
			}
			data = joined.bytes
		case "event":
			failed = string(bytes.TrimSpace(value)) == "error"
		case "error": // not in the standard; older llama.cpp sends it
			failed = true
		case "", "\n", "id", "retry": // a comment has no field name
		default:
			// A server that fails after its header may send the body of its error.
			foreign = true
			if json.Valid(line) && isError(parse(line)) {
				d.document(line)
			}
		}
	}
	d.Failed = d.Failed || failed
	switch data = bytes.TrimSpace(data); {
	case len(data) == 0 && foreign && d.documents == 0 && !d.Failed:
		d.note(Malformed) // something else, such as HTML
	case string(data) == "[DONE]":
		d.Done = true
	case len(data) == 0, failed && !json.Valid(data):
	case ended, failed:
		d.document(data)
	}
}
