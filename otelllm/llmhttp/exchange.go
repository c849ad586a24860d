package llmhttp

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
)

// An exchange follows one inference request and its reply. Like the response
// writer, it is used by one goroutine at a time.
type exchange struct {
	ctx     context.Context
	engine  *otelllm.Engine
	api     *llmwire.API
	info    otelllm.RequestInfo
	named   bool // by its client
	request *otelllm.Request
	arrived time.Time

	// parent is set once a reply for n > 1 has begun. Otherwise the only sequence
	// is the request itself.
	parent    *otelllm.Parent
	sequences []*sequence

	status int              // 0 until the header is written
	reply  *llmwire.Decoder // nil unless the status is a success
	// unwritten is what is left of the Content-Length, and negative without one.
	unwritten int64
	lastWrite time.Time
	// unheard is set if the client was gone when the handler wrote to it.
	unheard bool
}

// A sequence is the request of one choice.
type sequence struct {
	ctx        context.Context
	request    *otelllm.Request
	firstChunk time.Time
}

func startExchange(ctx context.Context, engine *otelllm.Engine, api *llmwire.API, arrived time.Time, info otelllm.RequestInfo) *exchange {
	info.N = max(info.N, 1)
	x := &exchange{engine: engine, api: api, info: info, named: info.ID != "", arrived: arrived, unwritten: -1}
	if !x.named {
		// An engine's own numbering would repeat across models and restarts.
		x.info.ID = fmt.Sprintf("req-%012x", rand.Uint64()>>16)
	}
	x.ctx, x.request = engine.StartRequest(ctx, x.info, otelllm.At(arrived))
	return x
}

// watch returns a writer that can do all that w can, and shows x what passes.
func (x *exchange) watch(w http.ResponseWriter) http.ResponseWriter {
	write := writerFunc(func(p []byte) (int, error) {
		x.onHeader(http.StatusOK, w.Header())
		x.lastWrite = x.engine.Now() // before a slow client can delay it
		n, err := w.Write(p)
		x.onBody(p[:n], err)
		return n, err
	})
	return httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				x.onHeader(status, w.Header())
				next(status)
			}
		},
		Write: func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return write.Write },
		ReadFrom: func(httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return io.Copy(write, src) }
		},
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (x *exchange) onHeader(status int, header http.Header) {
	if x.status != 0 || status < http.StatusOK {
		return
	}
	x.status, x.unheard = status, x.ctx.Err() != nil
	if status < http.StatusMultipleChoices {
		x.reply = x.api.NewDecoder(header, x.onChunk)
	}
	if length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		x.unwritten = length
	}
}

func (x *exchange) onBody(p []byte, err error) {
	x.unwritten -= int64(len(p))
	x.unheard = x.unheard || err != nil
	if x.reply != nil && !x.handlerReports() {
		_, _ = x.reply.Write(p) // never fails
	}
}

// handlerReports is true once the handler has spoken to the SDK itself.
func (x *exchange) handlerReports() bool { return x.parent == nil && x.request.Reported() }

func (x *exchange) onChunk(choice int) {
	if choice >= x.info.N {
		return // it is another prompt's, and would halve the gaps
	}
	s := x.sequence(choice)
	if s.firstChunk.IsZero() {
		s.firstChunk = x.lastWrite
	}
	s.request.Chunk(otelllm.At(x.lastWrite))
}

// sequence returns the sequence with that index. They are started as the reply
// shows them, since a server may ignore n.
func (x *exchange) sequence(index int) *sequence {
	for len(x.sequences) <= index {
		x.sequences = append(x.sequences, x.startSequence(len(x.sequences)))
	}
	return x.sequences[index]
}

func (x *exchange) startSequence(index int) *sequence {
	if x.info.N == 1 || x.request == nil {
		return &sequence{ctx: x.ctx, request: x.request}
	}
	if index == 0 {
		x.info.ID = x.name()
		_, x.parent = x.engine.StartParent(x.ctx, x.info)
	}
	info := x.info
	info.Parent = x.parent
	info.ID = strconv.Itoa(index) + "_" + info.ID // as vLLM names them
	ctx, request := x.engine.StartRequest(x.ctx, info, otelllm.At(x.arrived))
	return &sequence{ctx: ctx, request: request}
}

// minReplyID is the length below which a reply's id may not be unique: Ollama's
// "chatcmpl-123" is one of a thousand.
const minReplyID = 16

// name returns the request's id: if possible, one that its client knows.
func (x *exchange) name() string {
	if !x.named && len(x.reply.ID) >= minReplyID {
		return x.reply.ID
	}
	return x.info.ID
}
