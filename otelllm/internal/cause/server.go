package cause

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxRecent bounds the ended requests that a server remembers, and maxModels the
	// idle models.
	maxRecent, maxModels = 1024, 256
	// peakLifetime is how long a number of requests is believed to be able to run at
	// once, since the server may have restarted with other settings.
	peakLifetime = 10 * time.Minute
)

// A Server holds what is seen of the requests that share a server and are in no
// step. It has a lock and an epoch of its own, since middleware has an engine for
// each name of a model. The zero value is ready.
type Server struct {
	mu     sync.Mutex
	epoch  time.Time
	open   []*Visit
	models map[string]*model
	// These have the latest visits that ended. Prefills that could be blamed are rare,
	// and so outlast the others.
	ended, prefills []*Visit
}

func remember(recent []*Visit, v *Visit) []*Visit {
	return append(recent[max(len(recent)+1-maxRecent, 0):], v)
}

// A model is what the requests for one model have shown together.
type model struct {
	// name is the first of its names.
	name string
	open int
	// streams[k] is since when more than k requests have been putting out tokens.
	streams []time.Duration
	// peak is the most requests that are known to have run at once, as of peakAt.
	peak   int
	peakAt time.Duration
	// silence is the latest long time in which no request had an output.
	silence    period
	lastOutput time.Duration
	// pace is the shortest time per token that a request has had, or 0.
	pace time.Duration
	// queueing is as the latest reply has shown it, and oneByOne is set while requests
	// are seen to take turns.
	queueing Queueing
	oneByOne bool
}

type period struct{ from, to time.Duration }

func (p period) length() time.Duration { return p.to - p.from }

func (p period) overlap(q period) time.Duration { return max(min(p.to, q.to)-max(p.from, q.from), 0) }

func (m *model) ranAtOnce(requests int, now time.Duration) {
	if requests >= m.peak || now-m.peakAt > peakLifetime {
		m.peak, m.peakAt = requests, now
	}
}

// noteStreams counts the streams that have overlapped for longer than a handover takes.
func (m *model) noteStreams(now time.Duration) {
	lasting, _ := slices.BinarySearch(m.streams, now-UnusualExcess)
	m.ranAtOnce(lasting, now)
}

// Queueing is what is known of the way in which a server queues requests.
type Queueing uint8

// The ways.
const (
	// AnyQueueing may hold a request back for any reason.
	AnyQueueing Queueing = iota
	// FixedSlots holds a request back only while all its slots are taken.
	FixedSlots
	// OneSlotByDefault is FixedSlots, taken to be one until more are seen in use.
	OneSlotByDefault
	// SpareSlots says that a slot is known to have been free.
	SpareSlots
)

// A Visit is one request's stay at a [Server].
type Visit struct {
	server *Server
	// offset turns a moment of the request's engine into one of the server.
	offset time.Duration
	// lastOutput is in the moments of the request's engine.
	lastOutput spans.Optional[time.Duration]
	// InCall is for the caller to set before the outputs of a tool call, which a server
	// may hold back until it is whole.
	InCall bool

	// Other requests read the rest, under the server's lock. Its moments are the server's.
	Suspect
	model *model
	// began is when it began to run or, if that is unknown, when it could have. It has a
	// firstToken if it spoke.
	began, firstToken time.Duration
	running, spoke    bool
	// size is the prompt's uncached tokens or, until those are known, a guess from the body.
	size  int
	sized bool
	// stay lasts from the arrival, and is open until the request has left.
	stay period
	// perToken is the whole stay over the output tokens, once those are known.
	perToken time.Duration
	// seat is its index among the open visits, and ahead how many of its model were
	// open when it arrived.
	seat, ahead              int
	entered, streaming, left bool
	queueing                 Queueing
}

type visitKey struct{}

// Expect returns a visit for the provisional request that is next started with
// the returned context.
func (s *Server) Expect(ctx context.Context, modelName string) (context.Context, *Visit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &Visit{server: s, model: s.model(modelName)}
	return context.WithValue(ctx, visitKey{}, v), v
}

func (s *Server) model(name string) *model {
	if s.models == nil {
		s.models = map[string]*model{}
	}
	if len(s.models) >= maxModels+2*len(s.open) {
		maps.DeleteFunc(s.models, func(known string, m *model) bool { return m.open == 0 || known != m.name })
	}
	if s.models[name] == nil {
		s.models[name] = &model{name: name}
	}
	return s.models[name]
}

// Identify gives what a reply has shown: the model that serves the request, the engine
// if that is known to run several names of models in one batch, and how it queues.
func (v *Visit) Identify(modelName, engine string, queueing Queueing) {
	s := v.server
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.model(modelName)
	if engine != "" {
		m = cmp.Or(s.models[engine], m)
		s.models[engine], s.models[modelName] = m, m
	}
	if queueing == FixedSlots || queueing == OneSlotByDefault {
		m.queueing = queueing
	}
	v.queueing = queueing
	if v.entered && !v.left && !v.streaming {
		v.model.open--
		v.model = m
		m.open++
	}
}

// enter reports whether the visit was free for a request that arrived at that time.
func (v *Visit) enter(on time.Time, arrived time.Duration) bool {
	s := v.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.entered {
		return false
	}
	s.epoch = cmp.Or(s.epoch, on)
	if v.model == nil {
		v.model = s.model("")
	}
	v.stay.from = on.Sub(s.epoch)
	v.entered, v.offset, v.seat, v.ahead = true, v.stay.from-arrived, len(s.open), v.model.open
	v.model.open++
	s.open = append(s.open, v)
	return true
}

// output notes an output, which ends a gap of that length.
func (v *Visit) output(at, gap time.Duration) longGap {
	v.server.mu.Lock()
	defer v.server.mu.Unlock()
	m, at := v.model, at+v.offset
	if !v.streaming {
		v.streaming, m.streams = true, append(m.streams, max(at, m.lastOutput))
	}
	// A short silence does not replace a long one from which streams are still resuming.
	quiet := period{m.lastOutput, at}
	if quiet.length() >= UnusualExcess/2 && (quiet.length() > m.silence.length() || at-m.silence.to > m.silence.length()) {
		m.silence = quiet
	}
	m.lastOutput = max(m.lastOutput, at)

	g := longGap{period: period{at - gap, at}, inCall: v.InCall}
	witnessed := len(m.streams) > 1 && m.streams[1] <= g.from
	g.allPaused = 2*m.silence.overlap(g.period) >= gap && (witnessed || !v.InCall)
	return g
}

// leave ends the visit. served says that the request had its turn.
func (v *Visit) leave(at time.Duration, served bool) {
	s := v.server
	s.mu.Lock()
	defer s.mu.Unlock()
	m := v.model
	v.left, v.stay.to = true, at+v.offset
	last := s.open[len(s.open)-1]
	s.open[v.seat], last.seat = last, v.seat
	s.open = slices.Delete(s.open, len(s.open)-1, len(s.open))
	m.open--
	if v.streaming {
		m.noteStreams(v.stay.to)
		m.streams = m.streams[:len(m.streams)-1]
	}
	if served {
		s.ended = remember(s.ended, v)
	}
	if (v.spoke || v.running) && v.size >= leastTokens && v.prefill(0).length() >= UnusualExcess/2 {
		s.prefills = remember(s.prefills, v)
	}
}
