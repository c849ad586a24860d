package llmwire

import "bytes"

// keptBuffer is the most that a stream holds on to between events, in bytes.
const keptBuffer = 8 << 10

// lines cuts bytes into lines that end in LF, CR or CRLF, after dropping a byte
// order mark. Unlike a bufio.Scanner it is pushed to, so it needs no goroutine
// and reports a line within the write that ends it.
type lines struct {
	onLine    func(line []byte)
	onTooLong func() // called in place of onLine, as soon as it is known

	partial  []byte // the start of a line from earlier writes
	skipping bool   // the current line is too long
	afterCR  bool   // an LF would belong to the last line's end
	started  bool
}

func (l *lines) write(p []byte) {
	// Real streams have no CR, so one search for it serves the whole write.
	hasCR := bytes.IndexByte(p, '\r') >= 0
	for len(p) > 0 {
		if l.afterCR {
			l.afterCR, p = false, bytes.TrimPrefix(p, []byte("\n"))
			continue
		}
		var end int
		if hasCR {
			end = bytes.IndexAny(p, "\r\n")
		} else {
			end = bytes.IndexByte(p, '\n')
		}
		if end < 0 {
			l.hold(p)
			return
		}
		l.finish(p[:end])
		l.afterCR, p = p[end] == '\r', p[end+1:]
	}
}

// hold adds p to the unfinished line.
func (l *lines) hold(p []byte) {
	switch {
	case l.skipping:
	case len(l.partial)+len(p) > MaxBody:
		l.partial, l.skipping = nil, true
		l.onTooLong()
	default:
		l.partial = append(l.partial, p...)
	}
}

// finish ends the current line, of which p is the rest.
func (l *lines) finish(p []byte) {
	if len(l.partial) > 0 || len(p) > MaxBody {
		l.hold(p)
		p = l.partial
	}
	if !l.started {
		p = bytes.TrimPrefix(p, []byte(byteOrderMark))
	}
	if !l.skipping {
		l.onLine(p)
	}
	l.partial, l.skipping, l.started = reuse(l.partial), false, true
}

// reuse empties a buffer, letting go of one that a rare large event has grown.
func reuse(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}
