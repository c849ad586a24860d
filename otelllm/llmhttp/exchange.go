package llmhttp

import (
	"context"
	"io"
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
	arrived time.Time

	// A call that seems to be no inference is not started until its reply shows
	// that it was, since a request that has started must be counted.
	started bool
	request *otelllm.Request
	ids     ids
	slots   *slots
	place   place

	// parent is set once a reply for n > 1 has begun. Otherwise the only sequence
	// is the request itself.
	parent    *otelllm.Parent
	sequences []*sequence

	status int              // 0 until the header is written
	reply  *llmwire.Decoder // nil until then
	// unwritten is what is left of the Content-Length, and negative without one.
	unwritten int64
	// unheard is set if the client was gone when the handler wrote to it.
	unheard bool
}

// A sequence is the request of one choice.
type sequence struct {
	ctx        context.Context
	request    *otelllm.Request
	firstChunk time.Time
}

// start reports the request's arrival, unless that has been done.
func (x *exchange) start() {
	if x.started {
		return
	}
	x.started = true
	x.ids.sent, x.ids.madeUp = x.info.ID, makeUpID()
	x.info.ID = x.ids.main()
	x.ctx, x.request = x.engine.StartRequest(x.ctx, x.info, otelllm.At(x.arrived))
	x.place = place{engine: x.engine, request: x.request, sequences: x.info.N}
	x.slots.enter(&x.place)
}

// watch returns a writer that can do all that w can, and shows x what passes.
func (x *exchange) watch(w http.ResponseWriter) http.ResponseWriter {
	write := writerFunc(func(p []byte) (int, error) {
		if x.status == 0 {
			x.onHeader(http.StatusOK, w.Header())
		}
		x.reply.Now = x.engine.Now() // before a slow client can delay it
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
	x.ids.readReplyHeader(header)
	x.reply = x.api.NewDecoder(header, x.onChunk)
	x.reply.Now = x.engine.Now()
	if length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		x.unwritten = length
	}
}

func (x *exchange) onBody(p []byte, err error) {
	x.unwritten -= int64(len(p))
	x.unheard = x.unheard || err != nil
	if !x.handlerReports() {
		_, _ = x.reply.Write(p) // never fails
	}
	x.slots.refresh()
}

// succeeded is true once a status of 2xx has been written.
func (x *exchange) succeeded() bool { return x.status != 0 && x.status < http.StatusMultipleChoices }

// handlerReports is true once the handler has spoken to the SDK itself.
func (x *exchange) handlerReports() bool { return x.parent == nil && x.request.Reported() }

func (x *exchange) onChunk(choice int, at time.Time) {
	if choice >= x.info.N || !x.succeeded() {
		return // another prompt's chunks would halve the gaps
	}
	s := x.sequence(choice)
	isFirst := s.firstChunk.IsZero()
	if isFirst {
		x.slots.sawOutput(&x.place)
	}
	// The request may have been given its slot while this chunk was being written.
	if at.Before(x.place.released) {
		at = x.place.released
	}
	if isFirst {
		s.firstChunk = at
	}
	s.request.Chunk(otelllm.At(at))
}

// identify gives the request the ids that the reply has shown so far.
func (x *exchange) identify() {
	x.ids.inBody = x.reply.ID
	x.ids.give(x.request)
}

// sequence returns the sequence with that index. They are started as the reply
// shows them, since a server may ignore n.
func (x *exchange) sequence(index int) *sequence {
	if len(x.sequences) == 0 {
		x.start()
		x.identify()
	}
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
		x.info.ID = x.ids.main()
		_, x.parent = x.engine.StartParent(x.ctx, x.info)
	}
	info := x.info
	info.Parent = x.parent
	info.ID = strconv.Itoa(index) + "_" + info.ID // as vLLM names them
	ctx, request := x.engine.StartRequest(x.ctx, info, otelllm.At(x.arrived))
	return &sequence{ctx: ctx, request: request}
}
