package llmwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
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

// framing is the state of cutting a body into lines, and joining those into documents.
// Unlike a bufio.Scanner it is pushed to, so a document is read within the write that ends it.
type framing struct {
	form      form
	mediaType string
	// held has an event's data so far and then, from lineStart, the current line.
	held      buffer
	lineStart int
	afterCR   bool
	// These are set if the current event is an error, or has a line that is no field.
	errorEvent, foreign bool
}

// feed takes decompressed bytes. It returns the problem, if one has ended the reading.
func (d *Decoder) feed(p []byte) Problem {
	if d.form == undecided {
		p = d.sniff(p)
	}
	if d.form == unread {
		return d.Problem
	}
	if len(p) > 0 {
		if d.afterCR {
			p = bytes.TrimPrefix(p, []byte("\n"))
		}
		d.afterCR = bytes.HasSuffix(p, []byte("\r"))
	}
	if bytes.IndexByte(p, '\r') >= 0 {
		p = bytes.ReplaceAll(bytes.ReplaceAll(p, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	for line := range bytes.Lines(p) {
		switch problem := d.held.add(line); {
		case problem != "" && !d.streamed:
			d.abandon(problem)
			return problem
		case problem != "": // A stream is read on, with the rest of this line as a comment.
			d.note(problem)
			d.clear()
			d.held.add([]byte(":"))
		}
		if line[len(line)-1] == '\n' {
			d.endLine()
		}
	}
	return ""
}

func (f *framing) clear() {
	f.held.reset()
	f.lineStart, f.errorEvent, f.foreign = 0, false, false
}

// sniff gathers enough of the body's start to choose its form by, which is less than
// any output has, and then returns that.
func (d *Decoder) sniff(p []byte) []byte {
	if len(d.held.bytes) > 0 {
		p = slices.Concat(d.held.bytes, p)
		d.clear()
	}
	// Servers send blank lines to keep a connection alive.
	p = bytes.TrimLeft(bytes.TrimPrefix(p, []byte(byteOrderMark)), " \t\r\n")
	if len(p) < len("event:") {
		d.held.add(p)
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
	case d.api.has(freeForm) && (len(start) == 0 || !saysEvents && !startsWith(`{"`, "data:", "event:") && !strings.HasSuffix(d.mediaType, "json")):
		d.form, d.endsSilently = unread, true // text or audio, which may start with anything, or be empty
	case len(start) == 0:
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

func (d *Decoder) endLine() {
	switch line := d.held.bytes[d.lineStart:]; {
	case d.form == serverSentEvents:
		d.field(line)
	case d.form == oneDocument, !d.streamed && d.documents == 0 && !json.Valid(line):
		d.form = oneDocument
	default:
		d.line(true)
	}
}

// endBody reads what the body's end has left unfinished.
func (d *Decoder) endBody() {
	if d.form == undecided {
		d.choose(d.held.bytes)
	}
	switch rest := d.held.bytes[d.lineStart:]; {
	case d.form == undecided, d.form == unread:
	case d.form == serverSentEvents:
		d.field(rest)
		d.event(false)
	case d.streamed, d.documents > 0:
		d.line(false)
	case !d.document(rest):
		d.EndUnread = !isCutShort(rest)
	}
	d.clear()
}

// isCutShort reports whether data, which is not JSON, is the start of some.
func isCutShort(data []byte) bool {
	syntax, is := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(struct{})))
	return is && syntax.Offset >= int64(len(data))
}

// line reads a line of JSON. One that lacks its line end may have been cut short.
func (d *Decoder) line(ended bool) {
	defer d.clear()
	line := bytes.TrimSpace(d.held.bytes)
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

// field reads a line of a server-sent event, and keeps only its data.
func (d *Decoder) field(line []byte) {
	switch field, value, _ := bytes.Cut(line, []byte(":")); string(field) {
	case "\n":
		d.event(true)
	case "data":
		d.lineStart += copy(line, value)
	case "event":
		d.errorEvent = string(bytes.TrimSpace(value)) == "error"
	case "error": // not in the standard; older llama.cpp sends it
		d.errorEvent = true
	case "", "id", "retry", "id\n", "data\n": // a comment has no field name, and an empty field may have no colon
	default:
		// A server that fails after its header may send the body of its error.
		d.foreign = true
		if json.Valid(line) && isError(parse(line)) {
			d.document(line)
		}
	}
	d.held.bytes = d.held.bytes[:d.lineStart]
}

// event reads an event's data. One that lacks its blank line is dropped, as a client
// must, but an error and the marker of the end are whole without it.
func (d *Decoder) event(ended bool) {
	d.Failed = d.Failed || d.errorEvent
	switch data := bytes.TrimSpace(d.held.bytes); {
	case len(data) == 0 && d.foreign && d.documents == 0 && !d.Failed:
		d.note(Malformed) // something else, such as HTML
	case string(data) == "[DONE]":
		d.Done = true
	case len(data) == 0, d.errorEvent && !json.Valid(data):
	case ended, d.errorEvent:
		d.document(data)
	}
	d.clear()
}
