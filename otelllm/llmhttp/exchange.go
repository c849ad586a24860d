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
	// model is what earlier replies have shown, until this one does.
	model
	client  http.ResponseWriter
	asked   *llmwire.Request
	info    otelllm.RequestInfo
	arrived time.Time

	// sequence is the request as it arrived. A call that seems to be no inference has
	// only its ctx until the reply shows that it was, since one that has started is counted.
	sequence
	place
	// madeID is set if the client gave no id. top and others' causes may show it. The
	// client may know the request by headerID, from the reply's header.
	madeID, headerID string

	// parent is set once a reply for n > 1 has begun. Otherwise the only sequence
	// is the request itself.
	parent    *otelllm.Parent
	sequences []*sequence

	status int              // 0 until the header is written
	reply  *llmwire.Decoder // nil until then
	// unwritten is what is left of the Content-Length, and negative without one.
	unwritten int64
	// unheard is set if the client was gone when the handler wrote to it.
	unheard, panicked bool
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
	if x.visit != nil {
		return
	}
	if x.info.ID == "" {
		// An engine's own numbering would repeat across models and restarts.
		x.madeID = fmt.Sprintf("req-%012x", rand.Uint64()>>16)
		x.info.ID = x.madeID
	}
	x.sequence = x.startSequence(x.info)
	x.slots.enter(x)
}

func (x *exchange) startSequence(info otelllm.RequestInfo) (s sequence) {
	s.ctx, s.visit = x.server.Expect(x.ctx, x.key())
	s.ctx, s.request = x.engine.StartRequest(s.ctx, info, otelllm.At(x.arrived))
	return s
}

// Write passes a piece of the reply on to the client, and reads it.
func (x *exchange) Write(p []byte) (int, error) {
	if x.status == 0 {
		x.onHeader(http.StatusOK, x.client.Header())
	}
	x.reply.Now = x.engine.Now() // before a slow client can delay it
	n, err := x.client.Write(p)
	x.unwritten -= int64(n)
	x.unheard = x.unheard || err != nil
	if !x.handlerReports() {
		x.reply.Write(p[:n])
	}
	x.slots.refresh()
	if len(p) > smallWrite {
		x.afterSend(x.reply.Now)
	}
	return n, err
}

// watch returns a writer that can do all that the client's can, and shows x what passes.
func (x *exchange) watch() http.ResponseWriter {
	return httpsnoop.Wrap(x.client, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				x.onHeader(status, x.client.Header())
				next(status)
			}
		},
		Write: func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return x.Write },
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
			return func(src io.Reader) (int64, error) { return io.Copy(x, src) }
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

func (x *exchange) onHeader(status int, header http.Header) {
	if x.status != 0 || status < http.StatusOK {
		return
	}
	x.status, x.unheard = status, x.ctx.Err() != nil
	x.headerID = cmp.Or(header.Get(requestIDHeader), header.Get("Request-Id"))
	x.reply = x.asked.NewDecoder(header, x.onChunk)
	x.reply.Now = x.engine.Now()
	if length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		x.unwritten = length
	}
}

// succeeded is true once a status of 2xx has been written.
func (x *exchange) succeeded() bool { return x.status != 0 && x.status < http.StatusMultipleChoices }

// handlerReports is true once the handler has spoken to the SDK itself.
func (x *exchange) handlerReports() bool { return x.parent == nil && x.request.Reported() }

func (x *exchange) onChunk(choice int, at time.Time) {
	if choice >= x.info.N || !x.succeeded() {
		return // another prompt's chunks would halve the gaps
	}
	s := x.choice(choice)
	if !x.hasOutput {
		x.slots.change(func() { x.hasOutput = true })
	}
	// The request may have been given its slot while this chunk was being written.
	if at.Before(x.released) {
		at = x.released
	}
	isFirst := s.firstChunk.IsZero()
	s.firstChunk = cmp.Or(s.firstChunk, at)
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
	x.answered, x.serverKind = cmp.Or(x.reply.Model, x.answered), cmp.Or(x.reply.Server, x.serverKind)
	queueing := cause.AnyQueueing
	switch {
	case x.spare.Load():
		queueing = cause.SpareSlots
	case x.serverKind == spans.ServerOllama:
		queueing = cause.OneSlotByDefault
	case x.serverKind == spans.ServerLlamaCpp:
		queueing = cause.FixedSlots
	}
	visit.Identify(x.key(), x.reply.Engine, queueing)
}

const requestIDHeader = "X-Request-Id"

// minReplyID is the length below which a reply's id may not be unique: Ollama's
// "chatcmpl-123" is one of a thousand.
const minReplyID = 16

// identify names the request, if possible by an id that its client knows, and makes
// aliases of the others that the reply has shown so far.
func (x *exchange) identify() {
	if x.madeID != "" && len(x.reply.ID) >= minReplyID {
		x.info.ID = x.reply.ID
		x.request.Update(otelllm.Facts{ID: x.info.ID})
	}
	for _, id := range [...]string{x.reply.ID, x.headerID, x.madeID} {
		x.request.Alias(id)
	}
}

// choice returns the sequence with that index. They are started as the reply
// shows them, since a server may ignore n.
func (x *exchange) choice(index int) *sequence {
	if len(x.sequences) == 0 {
		x.start()
		x.identify()
		if x.info.N > 1 && x.request != nil {
			_, x.parent = x.engine.StartParent(x.ctx, x.info)
		}
	}
	for len(x.sequences) <= index {
		s := x.sequence
		if x.parent != nil {
			info := x.info
			info.Parent, info.ID = x.parent, strconv.Itoa(len(x.sequences))+"_"+info.ID // as vLLM names them
			s = x.startSequence(info)
		}
		x.recognize(s.visit)
		x.sequences = append(x.sequences, &s)
	}
	return x.sequences[index]
}
