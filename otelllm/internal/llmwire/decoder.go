package llmwire

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"mime"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// A Problem is a reason that a body, or a part of one, was not inspected.
type Problem string

// The problems, as they appear in metrics.
const (
	Malformed   Problem = "body_malformed"
	TooLarge    Problem = "body_too_large"
	BadEncoding Problem = "body_encoding"
)

// A Decoder builds a [Reply] from the bytes of a response body.
type Decoder struct {
	Reply
	// Problem is the first one met, if any. A stream is read on after it.
	Problem Problem

	api      *API
	onChunk  func(choice int)
	framing  framing
	streamed bool // the body is a series of events or lines
	inflater *inflater
	shape    shape
}

// A framing cuts a body into JSON documents.
type framing interface {
	write(p []byte)
	end()
}

// NewDecoder returns a decoder for a reply with that header. It calls onChunk
// for each streamed output, before the Write that completes it returns.
func (a *API) NewDecoder(header http.Header, onChunk func(choice int)) *Decoder {
	d := &Decoder{api: a, onChunk: onChunk}
	switch mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type")); mediaType {
	case "text/event-stream":
		d.framing, d.streamed = newEventStream(d), true
	case "application/x-ndjson", "application/ndjson", "application/jsonl":
		d.framing, d.streamed = newJSONLines(d), true
	default:
		d.framing = &wholeBody{to: d}
	}
	switch strings.ToLower(header.Get("Content-Encoding")) {
	case "", "identity":
	case "gzip", "x-gzip":
		d.inflater = newInflater(gzip.NewReader, d.feed)
	case "deflate":
		d.inflater = newInflater(zlib.NewReader, d.feed)
	default:
		d.abandon(BadEncoding)
	}
	return d
}

// Write takes the next piece of the body, and does not keep p. It never fails.
func (d *Decoder) Write(p []byte) (int, error) {
	if d.inflater != nil {
		d.inflater.write(p)
	} else {
		d.feed(p)
	}
	return len(p), nil
}

// End marks the end of the body. If it was cut short, a broken last part is no
// Problem. Either End or Discard must be called, to free the decoder.
func (d *Decoder) End(cutShort bool) {
	before := d.Problem
	if d.inflater != nil && d.inflater.end() != nil {
		d.abandon(BadEncoding)
	}
	if d.framing != nil {
		d.framing.end()
	}
	if cutShort {
		d.Problem = before
	}
}

// Discard frees the decoder without reading what it holds.
func (d *Decoder) Discard() {
	d.framing = nil
	d.End(true)
}

// feed takes decompressed bytes, and reports whether more are of any use.
func (d *Decoder) feed(p []byte) bool {
	if d.framing != nil {
		d.framing.write(p)
	}
	return d.framing != nil
}

func (d *Decoder) note(p Problem) {
	if d.Problem == "" {
		d.Problem = p
	}
}

// abandon gives up on the rest of the body.
func (d *Decoder) abandon(p Problem) {
	d.note(p)
	d.framing = nil
}

// document reads one JSON document, and reports whether it was one.
func (d *Decoder) document(data []byte) bool {
	if choice, total, ok := d.shape.match(data); ok {
		d.Usage.Output = cmp.Or(total, d.Usage.Output)
		d.chunk(choice)
		return true
	}
	d.shape.forget()
	// gjson's own validator recurses without a limit.
	if !json.Valid(data) {
		d.note(Malformed)
		return false
	}
	doc := gjson.ParseBytes(bytes.TrimSpace(data))
	if doc.Type != gjson.JSON {
		d.note(Malformed)
		return false
	}
	if isError(doc) {
		d.Failed = true
		return true
	}
	d.api.read(&d.Reply, doc)
	if d.streamed {
		for _, o := range d.outputs {
			d.chunk(o.choice)
		}
		if len(d.outputs) == 1 {
			d.shape.learn(doc, d.outputs[0])
		}
	}
	clear(d.outputs)
	d.outputs = d.outputs[:0]
	return true
}

func (d *Decoder) chunk(choice int) {
	d.choice(choice).Chunks++
	d.onChunk(d.latest)
}
