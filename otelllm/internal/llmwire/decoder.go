package llmwire

import (
	"cmp"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

// A Problem is a reason that a body, or a part of one, was not inspected.
type Problem string

// The problems, as they appear in metrics.
const (
	Malformed   Problem = "body_malformed"
	TooLarge    Problem = "body_too_large"
	BadEncoding Problem = "body_encoding"
	NoMemory    Problem = "body_memory_limit"
)

// A Decoder builds a [Reply] from the bytes of a response body.
type Decoder struct {
	Reply
	// Problem is the first one met, if any. A stream is read on after it.
	Problem Problem
	// EndUnread is set if no output has followed a part that was not read, so the
	// reply's end may have been in that part.
	EndUnread bool

	api      *API
	onChunk  func(choice int, at time.Time)
	inflater *inflater
	framing
	shape shape
	// streamed is set once the body is known to be a series. Until then, the outputs of
	// its first document wait, with the time at which that came.
	streamed  bool
	documents int
	firstAt   time.Time
}

// NewDecoder returns a decoder for the reply, which has that header. It calls onChunk
// for each streamed output, with the time of the Write that completed it.
func (r *Request) NewDecoder(header http.Header, onChunk func(choice int, at time.Time)) *Decoder {
	d := &Decoder{api: r.API, onChunk: onChunk, Reply: Reply{single: r.single, python: header.Get("Server") == "uvicorn"}}
	if header.Get("Server") == spans.ServerLlamaCpp {
		d.Server = spans.ServerLlamaCpp
	}
	readTGIHeader(&d.Reply, header)
	d.mediaType, _, _ = mime.ParseMediaType(header.Get("Content-Type"))
	d.held.expected, _ = strconv.Atoi(header.Get("Content-Length"))
	if encoding := encodingOf(header); encoding != "" {
		d.inflater = newInflater(func(written io.Reader) {
			if problem, brokeOff := decompress(encoding, written, d.feed); problem != "" && d.form != unread {
				d.abandon(problem)
				d.EndUnread = !d.streamed || !brokeOff // all that came of a stream that broke off has been read
			}
		})
	}
	return d
}

// Write takes the next piece of the body, and does not keep p.
func (d *Decoder) Write(p []byte) {
	if d.inflater == nil {
		d.feed(p)
	} else if d.form != unread {
		d.inflater.write(p)
	}
}

// End says that the body has ended. If it was cut short, a broken last part is no
// Problem. End must be called, to free the decoder.
func (d *Decoder) End(cutShort bool) {
	before := d.Problem
	if d.inflater != nil {
		d.inflater.stop()
	}
	d.endBody()
	if !d.streamed && d.documents > 0 && d.Problem == "" {
		d.Done = !d.partial
	}
	if cutShort {
		d.Problem = before
	} else if d.endsSilently {
		d.Done = true
	}
}

func (d *Decoder) note(p Problem) { d.Problem, d.EndUnread = cmp.Or(d.Problem, p), true }

// abandon gives up on the rest of the body.
func (d *Decoder) abandon(p Problem) {
	d.note(p)
	d.clear()
	d.form = unread
}

// document reads one JSON document, and reports whether it was one.
func (d *Decoder) document(data []byte) bool {
	if d.shape.match(data) {
		d.Usage.Output = cmp.Or(d.shape.total, d.Usage.Output)
		d.chunk(d.shape.choice, d.Now)
		return true
	}
	d.shape.forget()
	doc := parse(data)
	// gjson's own validator recurses without a limit.
	if doc.Type != gjson.JSON || !json.Valid(data) {
		d.note(Malformed)
		return false
	}
	// An error is read too, since the tokens that it counts were spent.
	d.Failed = d.Failed || isError(doc)
	d.api.read(&d.Reply, doc)
	d.documents++
	if !d.streamed {
		d.firstAt = d.Now
		return true
	}
	if len(d.outputs) == 1 && !d.addsUp {
		d.shape.learn(doc, d.outputs[0])
	}
	d.tellOutputs(d.Now)
	return true
}

func (d *Decoder) tellOutputs(at time.Time) {
	for _, o := range d.outputs {
		d.chunk(o.choice, at)
	}
	clear(d.outputs)
	d.outputs = d.outputs[:0]
}

func (d *Decoder) chunk(choice int, at time.Time) {
	d.choice(choice).Chunks++
	d.EndUnread = false
	d.onChunk(d.latest, at)
}
