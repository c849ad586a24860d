package llmwire

import "bytes"

// lines cuts bytes into lines that end in LF, CR or CRLF. Unlike a bufio.Scanner
// it is pushed to, so it needs no goroutine and reports a line within the write
// that ends it.
type lines struct {
	onLine    func(line []byte)
	onSkipped func(Problem) // called in place of onLine, as soon as it is known

	partial  buffer // the start of a line from earlier writes
	skipping bool   // the current line could not be held
	afterCR  bool   // an LF would belong to the last line's end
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

func (l *lines) atLineStart() bool { return len(l.partial.bytes) == 0 && !l.skipping && !l.afterCR }

// hold adds p to the unfinished line.
func (l *lines) hold(p []byte) {
	if l.skipping {
		return
	}
	if problem := l.partial.add(p); problem != "" {
		l.partial.reset()
		l.skipping = true
		l.onSkipped(problem)
	}
}

// finish ends the current line, of which p is the rest.
func (l *lines) finish(p []byte) {
	if len(l.partial.bytes) > 0 || len(p) > MaxBody {
		l.hold(p)
		p = l.partial.bytes
	}
	if !l.skipping {
		l.onLine(p)
	}
	l.partial.reset()
	l.skipping = false
}
