package llmwire

import (
	"io"
	"iter"
)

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
