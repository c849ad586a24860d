package llmwire

import (
	"bytes"
	"slices"
	"strings"
)

// A framing cuts a body into JSON documents.
type framing interface {
	write(p []byte)
	end()
	// free gives up the memory that it holds.
	free()
}

// A sniffer is the framing of a body's first bytes, from which it chooses the one
// for the rest. Routers mislabel streams, so the media type only settles what the
// bytes leave open.
type sniffer struct {
	to        *Decoder
	mediaType string
	size      int // of the body, or 0 if that is unknown
	start     []byte
}

// sniffed is enough bytes to choose by, and fewer than any output has.
const sniffed = len("event:")

func (s *sniffer) write(p []byte) {
	for len(p) > 0 && len(s.start) < sniffed {
		s.start, p = append(s.start, p[0]), p[1:]
		// Servers send blank lines to keep a connection alive.
		s.start = bytes.TrimLeft(bytes.TrimPrefix(s.start, []byte(byteOrderMark)), " \t\r\n")
	}
	if len(s.start) == sniffed {
		s.choose()
		s.to.feed(p)
	}
}

func (s *sniffer) choose() {
	d := s.to
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(s.start, []byte(prefix)) })
	}
	saysEvents := s.mediaType == "text/event-stream"
	saysLines := strings.HasSuffix(s.mediaType, "ndjson") || strings.HasSuffix(s.mediaType, "jsonl")
	switch {
	case startsWith("data:", "event:"):
		d.framing = newEventStream(d)
	case d.api.has(freeForm) && !saysEvents && !startsWith(`{"`) && !strings.HasSuffix(s.mediaType, "json"):
		d.framing, d.endsSilently = nil, true // text or audio, which may start with anything
	case saysLines && startsWith("{") && !startsWith("{\n", "{\r"):
		d.framing = newJSONLines(d)
	case startsWith("{", "["):
		d.framing = &wholeBody{to: d, body: buffer{expected: s.size}}
	case saysEvents, startsWith(":", "id:", "retry:", "error:"):
		d.framing = newEventStream(d)
	case saysLines:
		d.framing = newJSONLines(d)
	default:
		d.abandon(Malformed)
	}
	d.feed(s.start)
}

func (s *sniffer) end() {
	if len(s.start) == 0 {
		// Silence has an empty transcript, but any other reply has a body.
		s.to.endsSilently = s.to.api.has(freeForm)
		return
	}
	if s.choose(); s.to.framing != nil {
		s.to.framing.end()
	}
}

func (*sniffer) free() {}
