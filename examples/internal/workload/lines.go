package workload

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// lines scans text that may be gzipped, begin with a byte order mark, and end its
// lines with LF, CRLF or, as Excel for the Mac does, a bare CR.
type lines struct {
	*bufio.Scanner
	name   string
	number int
	// searched is how much of an unfinished line is known to hold no line end, so
	// that a long line is not searched again for each part that arrives.
	searched int
	// unterminated is true once the input has ended in the middle of a line.
	unterminated bool
}

func newLines(src io.Reader, name string) (*lines, error) {
	buffered := bufio.NewReader(src)
	src = buffered
	// A failure to read comes back from the scanner.
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("%s: damaged gzip file: %w", name, err)
		}
		src = unzipped
	}
	l := &lines{Scanner: bufio.NewScanner(transform.NewReader(src, unicode.BOMOverride(transform.Nop))), name: name}
	l.Buffer(nil, maxLineBytes+len("\r\n"))
	l.Split(l.split)
	return l, nil
}

func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := len(data)
	if i := bytes.IndexAny(data[l.searched:], "\r\n"); i >= 0 {
		end = l.searched + i
	}
	l.searched = 0
	switch rest := data[end:]; {
	case end > maxLineBytes:
		l.number++
		return 0, nil, fmt.Errorf("line too long: the limit is %d MiB", maxLineBytes>>20)
	case len(data) == 0, !atEOF && (len(rest) == 0 || string(rest) == "\r"):
		l.searched = end
		return 0, nil, nil // The line, or its CRLF, may go on.
	case len(rest) == 0:
		advance, l.unterminated = end, true
	case bytes.HasPrefix(rest, []byte("\r\n")):
		advance = end + 2
	default:
		advance = end + 1
	}
	l.number++
	return advance, data[:end], nil
}

// truncated reports whether the input was a gzip stream that stopped short.
func (l *lines) truncated() bool { return errors.Is(l.Err(), io.ErrUnexpectedEOF) }

// at gives an error the file's name and the number of the current line.
func (l *lines) at(err error) error { return fmt.Errorf("%s:%d: %w", l.name, max(l.number, 1), err) }
