package llmwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"
)

// wholeBody is the framing of a reply that is one document. It gives way to
// jsonLines if a second follows the first on a new line.
type wholeBody struct {
	to   *Decoder
	body buffer

	firstLine   int // its length, once it has ended
	firstLineAt time.Time
	isOne       bool // the first line is known to be no document of its own
}

func (w *wholeBody) write(p []byte) {
	if problem := w.body.add(p); problem != "" {
		w.to.abandon(problem)
		return
	}
	if w.firstLine == 0 {
		end := bytes.IndexByte(p, '\n')
		if end < 0 {
			return
		}
		p = p[end+1:]
		w.firstLine, w.firstLineAt = len(w.body.bytes)-len(p), w.to.Now
	}
	if w.isOne || len(bytes.TrimSpace(p)) == 0 {
		return
	}
	first, rest := w.body.bytes[:w.firstLine], w.body.bytes[w.firstLine:]
	if w.isOne = !json.Valid(first); w.isOne {
		return
	}
	d, now := w.to, w.to.Now
	d.framing, d.Now = newJSONLines(d), w.firstLineAt
	d.framing.write(first)
	d.Now = now
	d.framing.write(rest)
	w.free()
}

func (w *wholeBody) end() {
	d := w.to
	if d.document(w.body.bytes) {
		d.Done = !d.partial
	} else if isCutShort(w.body.bytes) {
		d.EndUnread = false
	}
}

func (w *wholeBody) free() { w.body.reset() }

// isCutShort reports whether data, which is not JSON, is the start of some.
func isCutShort(data []byte) bool {
	var syntax *json.SyntaxError
	return errors.As(json.Unmarshal(data, new(struct{})), &syntax) && syntax.Offset >= int64(len(data))
}

// jsonLines is the framing of Ollama's streams: a document on each line.
type jsonLines struct {
	lines
	to *Decoder
}

func newJSONLines(d *Decoder) *jsonLines {
	d.streamed = true
	j := &jsonLines{to: d}
	j.lines = lines{onLine: j.line, onSkipped: d.note}
	return j
}

func (j *jsonLines) line(line []byte) {
	if line = bytes.TrimSpace(line); len(line) > 0 {
		j.to.document(line)
	}
}

// end takes a last line that lacks its line end, unless it was cut short.
func (j *jsonLines) end() {
	if json.Valid(j.partial.bytes) {
		j.write([]byte("\n"))
	}
}

func (j *jsonLines) free() { j.partial.reset() }
