package tracefile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/otelllm/otelllm-go/internal/ordered"
	"github.com/otelllm/otelllm-go/internal/text/lines"
)

const (
	// chunkSize makes short lines worth a goroutine.
	chunkSize = 256 << 10
	// readAhead bounds the bytes being parsed at once, but for one line.
	readAhead = 16 << 20
)

// A chunk is some lines, which one goroutine parses.
type chunk struct {
	text   []byte
	values []value
	// err is an error of the input that follows the lines, and names its place.
	err error
	// damage is what was wrong with the compression, in the last chunk.
	damage error
}

// A value is a line, or several of indented JSON. It lies from start to end in its chunk's text.
type value struct {
	line, start, end int
	harvest
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// parseChunks yields the chunks of an input, in order. Parsing is most of the cost, so it
// runs ahead on every core. A silent input does not keep ctx waiting.
func parseChunks(ctx context.Context, open func() (*lines.Reader, error)) iter.Seq[*chunk] {
	room := semaphore.NewWeighted(readAhead)
	split := func(yield func(*chunk) bool) {
		src, err := open()
		if err != nil {
			yield(&chunk{err: err})
			return
		}
		defer src.Close()
		for s, more := (splitter{src: src}), true; more; {
			var c *chunk
			c, more = s.next()
			more = room.Acquire(ctx, c.size()) == nil && yield(c) && more
		}
	}
	return ordered.Map(ctx, split, 2*runtime.GOMAXPROCS(0), func(c *chunk) *chunk {
		defer room.Release(c.size())
		var p parser
		for i, v := range c.values {
			c.values[i].harvest = p.parse(c.text[v.start:v.end])
		}
		buffers.Put(new(c.text[:0]))
		return c
	})
}

func (c *chunk) size() int64 { return int64(min(len(c.text), readAhead)) }

// A splitter cuts an input into chunks, and joins the lines of indented JSON.
type splitter struct {
	src *lines.Reader
	// depth counts the brackets that are open in indented JSON, which is a list if inList.
	depth  int
	inList bool
}

func (s *splitter) next() (c *chunk, more bool) {
	c = &chunk{text: *buffers.Get().(*[]byte)}
	for len(c.text) < chunkSize || s.depth > 0 {
		line, err := s.src.Next()
		if errors.Is(err, io.EOF) {
			c.damage = s.src.Damage()
			return c, false
		}
		if err == nil && s.depth > 0 && len(c.text)-c.values[len(c.values)-1].start+len(line) > MaxLine {
			c.values, c.err = c.values[:len(c.values)-1], s.src.Errorf("indented JSON is read only up to %d MiB", MaxLine>>20)
			return c, false
		}
		if err != nil {
			c.err, s.depth = err, 0
			return c, errors.Is(err, lines.ErrTooLong)
		}
		// A line that was cut off after its first byte only looks like indented JSON.
		if s.depth <= 0 || !s.inList && bytes.HasPrefix(line, []byte(`{"resourceSpans"`)) {
			c.values = append(c.values, value{line: s.src.Line(), start: len(c.text)})
			s.depth = 0
			if len(line) < 8 && len(bytes.Trim(line, "{[ ")) == 0 {
				s.depth, s.inList = nesting(line), line[0] == '['
			}
		} else {
			s.depth += nesting(line)
		}
		c.text = append(c.text, line...)
		c.values[len(c.values)-1].end = len(c.text)
	}
	return c, true
}

// nesting returns how many more brackets a line opens than it closes.
func nesting(line []byte) (depth int) {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth
}
