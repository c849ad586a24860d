// Package lines reads text a line at a time, in the forms in which people
// save it: gzipped or not, with or without a byte order mark, with LF or CRLF
// and with blank lines. Its errors name the file and the line.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLong is wrapped by the error for a line over the reader's limit.
var ErrTooLong = errors.New("line too long")

const bufferSize = 64 << 10

// A Reader yields the lines of one input. It is not safe for concurrent use.
type Reader struct {
	name  string
	limit int
	src   *bufio.Reader
	file  *os.File  // nil unless the Reader must close it
	gzip  *unzipper // nil for plain text

	number       int
	long         []byte // a line that src cannot hold
	unterminated bool
	midLine      bool // the rest of a refused line is still to be skipped
}

// Open opens the file at path, or standard input if path is "-". Gzip is
// known by its content, not by the name. A line may hold limit bytes.
func Open(path string, limit int) (*Reader, error) {
	if path == "-" {
		return Decompress(os.Stdin, "standard input", limit), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := Decompress(file, path, limit)
	r.file = file
	return r, nil
}

// Decompress is [NewReader] for a src that may be gzipped.
func Decompress(src io.Reader, name string, limit int) *Reader {
	buffered := bufio.NewReaderSize(src, bufferSize)
	if !startsWith(buffered, gzipMagic[:2]) {
		return NewReader(buffered, name, limit)
	}
	unzipped := &unzipper{raw: src, src: buffered}
	r := NewReader(unzipped, name, limit)
	r.gzip = unzipped
	return r
}

// NewReader reads uncompressed text from src, which errors will call name.
// A line may hold limit bytes. It waits for the first two.
func NewReader(src io.Reader, name string, limit int) *Reader {
	text := bufio.NewReaderSize(src, bufferSize)
	if startsWith(text, "\xef\xbb", "\xff\xfe", "\xfe\xff") {
		text = bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), bufferSize)
	}
	return &Reader{name: name, limit: limit, src: text}
}

func startsWith(src *bufio.Reader, pairs ...string) bool {
	start, _ := src.Peek(2) // a failure to read comes back from Next
	return slices.Contains(pairs, string(start))
}

// EndLinesAtCR is for tables, whose lines Excel for the Mac ends in CR alone. It is not the
// rule, since a CR may be space within a line of JSON. Call it before [Reader.Next].
func (r *Reader) EndLinesAtCR() { r.src = bufio.NewReader(&newlines{src: r.src}) }

// newlines turns each CR into an LF. The LF of a CRLF becomes a space before the next
// line, so nothing has to be moved, or waited for.
type newlines struct {
	src     io.Reader
	afterCR bool
}

func (r *newlines) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	for i, c := range p[:n] {
		if c == '\r' {
			p[i] = '\n'
		} else if c == '\n' && r.afterCR {
			p[i] = ' '
		}
		r.afterCR = c == '\r'
	}
	return n, err
}

// Next returns the next line that is not blank, without the space around it,
// or io.EOF. The line is valid until the next call. After an error that wraps
// [ErrTooLong], Next may be called again, and goes on with the following line.
func (r *Reader) Next() ([]byte, error) {
	for r.midLine {
		_, _ = r.readLine() // the next read meets the same error
	}
	for {
		r.number++
		line, err := r.readLine()
		line = bytes.TrimSpace(line)
		switch {
		case r.midLine || len(line) > r.limit:
			return nil, r.Errorf("%w: the limit is %s", ErrTooLong, humanize.IBytes(uint64(r.limit)))
		case err != nil && !errors.Is(err, io.EOF):
			return nil, r.Errorf("%w", err)
		case len(line) > 0:
			r.unterminated = err != nil
			return line, nil
		case err != nil:
			return nil, io.EOF
		}
	}
}

// readLine reads to the end of a line, or until that is over the limit.
func (r *Reader) readLine() ([]byte, error) {
	r.long = r.long[:0]
	for {
		part, err := r.src.ReadSlice('\n')
		r.midLine = errors.Is(err, bufio.ErrBufferFull)
		if !r.midLine && len(r.long) == 0 {
			return part, err
		}
		r.long = append(r.long, part...)
		if !r.midLine || len(r.long) > r.limit+len("\r") {
			return r.long, err
		}
	}
}

// Name returns what errors call the input.
func (r *Reader) Name() string { return r.name }

// Line returns the number of the line that Next last read, counted from 1.
func (r *Reader) Line() int { return r.number }

// Unterminated reports whether the input ended before the newline of the line
// that Next last returned. If that line does not parse, it was cut off.
func (r *Reader) Unterminated() bool { return r.unterminated }

// Damage says what was wrong with gzip that stopped short or was damaged, or else
// nil. Next returns what could be read of such an input, and then io.EOF.
func (r *Reader) Damage() error {
	switch {
	case r.gzip == nil || r.gzip.damage == nil:
		return nil
	case errors.Is(r.gzip.damage, io.ErrUnexpectedEOF):
		return errors.New("the gzip file stops short; it was read up to there")
	default:
		return fmt.Errorf("the gzip file is damaged (%w); what came out of it was read, and may be wrong near the damage", r.gzip.damage)
	}
}

// Errorf returns an error of the form "file:line: cause" for the current line.
func (r *Reader) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", r.name, r.number, fmt.Errorf(format, args...))
}

// Close closes the file that Open opened, if any.
func (r *Reader) Close() { _ = r.file.Close() } // it was only read, and may be nil
