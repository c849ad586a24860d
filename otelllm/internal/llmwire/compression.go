package llmwire

import (
	"bufio"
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

// What each decompressor needs, besides a window whose size the data names.
const (
	flateMemory  = 64 << 10
	brotliMemory = 256 << 10
	zstdMemory   = 512 << 10
)

var (
	errEncoding = errors.New("unknown encoding")
	errNoMemory = errors.New("no memory for a decompressor")
)

// encodingOf returns the name of a body's compression, or "".
func encodingOf(header http.Header) string {
	encoding := strings.ToLower(strings.TrimSpace(header.Get("Content-Encoding")))
	if encoding == "identity" {
		return ""
	}
	return encoding
}

// decompress hands what it gets from compressed to deliver, piece by piece, until
// that returns false.
func decompress(encoding string, compressed io.Reader, deliver func([]byte) bool) error {
	var memory claim
	defer memory.resize(0)
	r, err := openDecompressor(encoding, bufio.NewReader(compressed), &memory)
	piece := make([]byte, 4<<10)
	for err == nil {
		var n int
		if n, err = r.Read(piece); !deliver(piece[:n]) || errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

func openDecompressor(encoding string, r *bufio.Reader, memory *claim) (io.Reader, error) {
	if !memory.resize(flateMemory) {
		return nil, errNoMemory
	}
	start, err := r.Peek(2)
	if err != nil {
		return nil, err
	}
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(r)
	case "deflate":
		// The standard wants zlib's header, which some servers leave out.
		if start[0]&0x0f == 8 && (int(start[0])<<8|int(start[1]))%31 == 0 {
			return zlib.NewReader(r)
		}
		return flate.NewReader(r), nil
	case "br":
		// The first four bits give the window, or say that it is at most 2^17 bytes.
		if !memory.resize(brotliMemory + 1<<(17+int(start[0]&1)*int(start[0]>>1&7))) {
			return nil, errNoMemory
		}
		return brotli.NewReader(r), nil
	case "zstd":
		return openZstd(r, memory)
	}
	return nil, errEncoding
}

func openZstd(r *bufio.Reader, memory *claim) (io.Reader, error) {
	var frame zstd.Header
	start, _ := r.Peek(zstd.HeaderMaxSize) // a whole body may be shorter
	if err := frame.Decode(start); err != nil {
		return nil, err
	}
	if frame.SingleSegment {
		frame.WindowSize = frame.FrameContentSize
	}
	// Later frames may not ask for more than the first, or than the least window.
	window := min(max(frame.WindowSize, 128<<10), MaxBody)
	if !memory.resize(zstdMemory + int(window+min(window, 1<<20))) {
		return nil, errNoMemory
	}
	// With a concurrency of 1 it starts no goroutine, and needs no Close.
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window), zstd.WithDecoderMaxMemory(MaxBody))
}

// problemOf names an error of decompress.
func problemOf(err error) Problem {
	if errors.Is(err, errNoMemory) {
		return NoMemory
	}
	return BadEncoding
}

// An inflater decompresses what is pushed to it. Go's decompressors only pull,
// so it runs as a coroutine: all that a write completes is delivered before the
// write returns, which keeps the times of a compressed stream's chunks true.
type inflater struct {
	input  []byte
	resume func() (struct{}, bool)
	stop   func()
	wait   func(struct{}) bool // returns false at the end of the body
	err    error
}

// newInflater returns an inflater that delivers until deliver returns false.
func newInflater(encoding string, deliver func([]byte) bool) *inflater {
	f := new(inflater)
	f.resume, f.stop = iter.Pull(func(yield func(struct{}) bool) {
		f.wait = yield
		f.err = decompress(encoding, f, deliver)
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

// end stops the coroutine, and returns what was wrong with the data.
func (f *inflater) end() error {
	f.stop()
	return f.err
}
