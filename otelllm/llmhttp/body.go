package llmhttp

import (
	"io"
	"net/http"

	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
)

// readRequest reads a request's parameters, and returns a body that still has
// every byte.
func readRequest(body io.ReadCloser) (io.ReadCloser, llmwire.Request, llmwire.Problem) {
	if body == nil {
		body = http.NoBody
	}
	head, err := io.ReadAll(io.LimitReader(body, llmwire.MaxBody+1))
	asked, ok := llmwire.ReadRequest(string(head))
	replay := &replayedBody{ReadCloser: body, head: head, err: err}
	if len(head) > llmwire.MaxBody {
		return replay, asked, llmwire.TooLarge
	}
	if err == nil {
		replay.err = io.EOF
	}
	if !ok {
		return replay, asked, llmwire.Malformed
	}
	return replay, asked, ""
}

// A replayedBody gives what was read of a body and how that reading ended, or
// else the rest.
type replayedBody struct {
	io.ReadCloser
	head []byte
	err  error
}

func (b *replayedBody) Read(p []byte) (int, error) {
	switch {
	case len(b.head) > 0:
		n := copy(p, b.head)
		if b.head = b.head[n:]; len(b.head) == 0 {
			b.head = nil // a long stream must not keep its prompt in memory
		}
		return n, nil
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}
