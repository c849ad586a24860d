package llmwire

import (
	"bufio"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// encodingOf returns the name of a body's compression, or "".
func encodingOf(header http.Header) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(header.Get("Content-Encoding"))), "identity")
}

// decompress hands what it gets from compressed to deliver, piece by piece, until one of them
// has a problem. It also reports whether that is only that the data broke off.
func decompress(encoding string, compressed io.Reader, deliver func([]byte) Problem) (problem Problem, brokeOff bool) {
	r, size, err := openDecompressor(encoding, bufio.NewReader(compressed))
	var memory claim
	defer memory.release()
	if err == nil && !memory.resize(size, size > largeBody) {
		return NoMemory, false
	}
	piece := make([]byte, 4<<10)
	for err == nil && problem == "" {
		var n int
		n, err = r.Read(piece)
		problem = deliver(piece[:n])
	}
	if r != nil && errors.Is(err, io.EOF) {
		return problem, false
	}
	return cmp.Or(problem, BadEncoding), errors.Is(err, io.ErrUnexpectedEOF)
}

// openDecompressor also returns the memory that reading will take, most of it for a window.
func openDecompressor(encoding string, from *bufio.Reader) (r io.Reader, memory int, err error) {
	const flateMemory, brotliMemory, zstdMemory = 64 << 10, 256 << 10, 512 << 10
	start, err := from.Peek(2)
	switch {
	case err != nil:
	case encoding == "gzip", encoding == "x-gzip":
		r, err = gzip.NewReader(from)
	case encoding == "deflate" && start[0]&0x0f == 8 && (int(start[0])<<8|int(start[1]))%31 == 0:
		r, err = zlib.NewReader(from)
	case encoding == "deflate": // The standard wants zlib's header, which some servers leave out.
		r = flate.NewReader(from)
	case encoding == "br":
		// The first four bits give the window, or say that it is at most 2^17 bytes.
		return brotli.NewReader(from), brotliMemory + 1<<(17+int(start[0]&1)*int(start[0]>>1&7)), nil
	case encoding == "zstd":
		var frame zstd.Header
		start, _ = from.Peek(zstd.HeaderMaxSize) // a whole body may be shorter
		_ = frame.Decode(start)                  // the reader meets the same error
		if frame.SingleSegment {
			frame.WindowSize = frame.FrameContentSize
		}
		// Later frames may not ask for more than the first, or than the least window.
		window := min(max(frame.WindowSize, 128<<10), MaxBody)
		// With a concurrency of 1 it starts no goroutine, and needs no Close.
		r, err = zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window), zstd.WithDecoderMaxMemory(MaxBody))
		return r, zstdMemory + int(window+min(window, 1<<20)), err
	default:
		err = errors.ErrUnsupported
	}
	return r, flateMemory, err
}

// An inflater decompresses what is pushed to it. Go's decompressors only pull,
// so it runs as a coroutine: all that a write completes is delivered before the
// write returns, which keeps the times of a compressed stream's chunks true.
type inflater struct {
	input  []byte
	resume func() (struct{}, bool)
	stop   func()
	wait   func(struct{}) bool // returns false at the end of the body
}

// newInflater returns an inflater whose coroutine is read, from the first write on.
func newInflater(read func(written io.Reader)) *inflater {
	f := new(inflater)
	f.resume, f.stop = iter.Pull(func(yield func(struct{}) bool) {
		f.wait = yield
		read(f)
	})
	return f
}

// Read gives the decompressor what has been written, or waits for a write.
func (f *inflater) Read(p []byte) (int, error) {
	for len(f.input) == 0 {
		if !f.wait(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, f.input)
	f.input = f.input[n:]
	return n, nil
}

func (f *inflater) write(p []byte) {
	f.input = p
	f.resume()
	f.input = nil
}
