package llmhttp

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
	"github.com/otelllm/otelllm-go/spans"
)

// An exchange follows one inference request and its reply. Like the response
// writer, it is used by one goroutine at a time.
type exchange struct {
	*handler
	ctx    context.Context
	engine *otelllm.Engine
	// model is what earlier replies have shown, until this one does.
	model   model
	single  bool
	api     *llmwire.API
	info    otelllm.RequestInfo
	arrived time.Time
	// fingerprint is given at the end, so that a handler that reports can give its own.
	fingerprint otelllm.Fingerprint

	// A call that seems to be no inference is not started until its reply shows
	// that it was, since a request that has started must be counted.
	started bool
	request *otelllm.Request
	visit   *cause.Visit
	place   place

	// The client may know the request by the id in the reply's header, and top or others'
	// causes by firstID, which it had on arrival. named is set if the client gave that.
	firstID, headerID string
	named             bool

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
	visit      *cause.Visit
	firstChunk time.Time
	// calls holds the times of the first outputs, while all of them are tool calls. A
	// server may have held those back, which only its times at the end can show.
	calls []time.Time
}

// maxHeldCalls is more tool calls than a model makes at once. More outputs than that
// are the pieces of calls that are being streamed.
const maxHeldCalls = 16

// leastCallTokens is fewer than a whole tool call has, and more than a piece of one.
const leastCallTokens = 8

// start reports the request's arrival, unless that has been done.
func (x *exchange) start() {
	if x.started {
		return
	}
	x.started = true
	if !x.named {
		// An engine's own numbering would repeat across models and restarts.
		x.info.ID = fmt.Sprintf("req-%012x", rand.Uint64()>>16)
	}
	x.firstID = x.info.ID
	x.ctx, x.visit = x.server.Expect(x.ctx, x.model.key())
	x.ctx, x.request = x.engine.StartRequest(x.ctx, x.info, otelllm.At(x.arrived))
	x.place = place{engine: x.engine, request: x.request, arrived: x.arrived, sequences: x.info.N}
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
		if len(p) > smallWrite {
			x.afterSend(x.reply.Now)
		}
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
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				defer x.afterSend(x.engine.Now())
				next()
			}
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				defer x.afterSend(x.engine.Now())
				return next()
			}
		},
		ReadFrom: func(httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return io.Copy(write, src) }
		},
	})
}

// smallWrite is the most that net/http takes without sending any of it.
const smallWrite = 2 << 10

// afterSend books the time for which a client that reads slowly has held the stream up.
func (x *exchange) afterSend(began time.Time) {
	now := x.engine.Now()
	if now.Sub(began) < cause.UnusualExcess {
		return
	}
	for _, s := range x.sequences {
		s.request.Waiting(spans.CauseClient, otelllm.At(began))
		s.request.Waiting("", otelllm.At(now))
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (x *exchange) onHeader(status int, header http.Header) {
	if x.status != 0 || status < http.StatusOK {
		return
	}
	x.status, x.unheard = status, x.ctx.Err() != nil
	x.headerID = cmp.Or(header.Get(requestIDHeader), header.Get("Request-Id"))
	x.reply = x.api.NewDecoder(header, x.onChunk)
	x.reply.Now, x.reply.Single = x.engine.Now(), x.single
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
	s.visit.InCall = x.reply.InCall
	if x.reply.InCall && (isFirst || s.calls != nil) && len(s.calls) < maxHeldCalls {
		s.calls = append(s.calls, at)
		return
	}
	s.reportCalls()
	s.request.Chunk(otelllm.At(at))
}

func (s *sequence) reportCalls() {
	for _, at := range s.calls {
		s.request.Chunk(otelllm.At(at))
	}
	s.calls = nil
}

// recognize passes on what the reply has shown of its model and its server.
func (x *exchange) recognize(visit *cause.Visit) {
	x.model.answered, x.model.server = cmp.Or(x.reply.Model, x.model.answered), cmp.Or(x.reply.Server, x.model.server)
	queueing := cause.AnyQueueing
	switch {
	case x.place.spare.Load():
		queueing = cause.SpareSlots
	case x.model.server == spans.ServerOllama:
		queueing = cause.OneSlotByDefault
	case x.model.server == spans.ServerLlamaCpp:
		queueing = cause.FixedSlots
	}
	visit.Identify(x.model.key(), x.reply.Engine, queueing)
}

const requestIDHeader = "X-Request-Id"

// minReplyID is the length below which a reply's id may not be unique: Ollama's
// "chatcmpl-123" is one of a thousand.
const minReplyID = 16

// identify names the request, if possible by an id that its client knows, and makes
// aliases of the others that the reply has shown so far.
func (x *exchange) identify() {
	if !x.named && len(x.reply.ID) >= minReplyID {
		x.info.ID = x.reply.ID
		x.request.Update(otelllm.Facts{ID: x.info.ID})
	}
	for _, id := range [...]string{x.reply.ID, x.headerID, x.firstID} {
		x.request.Alias(id)
	}
}

// sequence returns the sequence with that index. They are started as the reply
// shows them, since a server may ignore n.
func (x *exchange) sequence(index int) *sequence {
	if len(x.sequences) == 0 {
		x.start()
		x.identify()
	}
	for len(x.sequences) <= index {
		s := x.startSequence(len(x.sequences))
		x.recognize(s.visit)
		x.sequences = append(x.sequences, s)
	}
	return x.sequences[index]
}

func (x *exchange) startSequence(index int) *sequence {
	if x.info.N == 1 || x.request == nil {
		return &sequence{ctx: x.ctx, request: x.request, visit: x.visit}
	}
	if index == 0 {
		_, x.parent = x.engine.StartParent(x.ctx, x.info)
	}
	info := x.info
	info.Parent = x.parent
	info.ID = strconv.Itoa(index) + "_" + info.ID // as vLLM names them
	ctx, visit := x.server.Expect(x.ctx, x.model.key())
	ctx, request := x.engine.StartRequest(ctx, info, otelllm.At(x.arrived))
	return &sequence{ctx: ctx, request: request, visit: visit}
}
