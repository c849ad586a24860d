package lines

import (
	"bufio"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

const (
	gzipMagic = "\x1f\x8b\x08"
	// maxSearches bounds how often an input is read again.
	maxSearches = 100
)

// An unzipper reads the members of a gzip file. After a damaged one it looks for
// the next, as when a writer was killed and another appended, if the input can seek.
type unzipper struct {
	raw io.Reader
	src *bufio.Reader // of raw

	member gzip.Reader
	// start is where the member began, which is open while inMember is true.
	start           int64
	inMember, ended bool
	searches        int
	// damage is the first error, and oweNewline keeps what it cut off on a line of its own.
	damage     error
	oweNewline bool
}

func (u *unzipper) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 {
		switch {
		case u.ended:
			return 0, io.EOF
		case u.oweNewline:
			u.oweNewline = false
			return copy(p, "\n"), nil
		case u.inMember:
			n, err = u.member.Read(p)
			u.inMember = err == nil
		default:
			u.start = u.seek(0, io.SeekCurrent) - int64(u.src.Buffered())
			err = u.member.Reset(u.src)
			u.member.Multistream(false)
			u.inMember, u.ended = err == nil, errors.Is(err, io.EOF)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			if u.damage == nil {
				u.damage = err
			}
			u.oweNewline = u.findMember()
			u.ended = !u.oweNewline
		}
	}
	return n, nil
}

// seek returns -1 for an input that cannot.
func (u *unzipper) seek(offset int64, whence int) int64 {
	if seeker, ok := u.raw.(io.Seeker); ok {
		if at, err := seeker.Seek(offset, whence); err == nil {
			return at
		}
	}
	return -1
}

// findMember goes back to the damaged member's start, since its decoder may have
// run on into the next one.
func (u *unzipper) findMember() bool {
	if u.searches++; u.searches > maxSearches || u.start < 0 || u.seek(u.start+1, io.SeekStart) < 0 {
		return false
	}
	u.src.Reset(u.raw)
	for {
		next, err := u.src.Peek(len(gzipMagic))
		if err != nil || string(next) == gzipMagic {
			return err == nil
		}
		_, _ = u.src.Discard(1) // it has been peeked at
	}
}
