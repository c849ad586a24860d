package llmwire

import (
	"io"
	"sync"
)

// A Body is a request's, of which the head has been read. It gives that again, and
// then how the reading ended, or else the rest.
type Body struct {
	io.ReadCloser
	head []byte
	err  error
	// release gives up the head's claim. A transport may still read in its own
	// goroutine when the handler returns, so either of them may call it.
	release func()
}

// readAhead reads as much of from as may be held. Its size is -1 if unknown.
func readAhead(from io.ReadCloser, size int64) (*Body, Problem) {
	// One more byte leaves room for the read that finds the end.
	b, head := &Body{ReadCloser: from}, buffer{expected: int(min(size+1, MaxBody))}
	problem := head.makeRoom(min(max(head.expected, 512), keptBuffer))
	for b.err == nil && problem == "" {
		var n int
		n, b.err = from.Read(head.bytes[len(head.bytes):cap(head.bytes)])
		head.bytes = head.bytes[:len(head.bytes)+n]
		if b.err == nil {
			problem = head.makeRoom(1)
		}
	}
	if int64(len(head.bytes)) == size {
		problem = ""
	}
	b.head, b.release = head.bytes, sync.OnceFunc(new(head.claim).release)
	return b, problem
}

func (b *Body) Read(p []byte) (int, error) {
	if len(b.head) == 0 && b.err != nil {
		return 0, b.err
	}
	if len(b.head) == 0 {
		return b.ReadCloser.Read(p)
	}
	n := copy(p, b.head)
	b.head = b.head[n:]
	if len(b.head) == 0 {
		b.head = nil // a long stream must not keep its prompt in memory
		b.release()
	}
	return n, nil
}
