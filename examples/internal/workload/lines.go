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
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case len(data) > maxLineBytes && (end < 0 || end > maxLineBytes):
		l.number++
		return 0, nil, fmt.Errorf("line too long: the limit is %d MiB", maxLineBytes>>20)
	case len(data) == 0, !atEOF && (end < 0 || string(data[end:]) == "\r"):
		return 0, nil, nil // The line, or its CRLF, may go on.
	case end < 0:
		end, advance, l.unterminated = len(data), len(data), true
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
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
