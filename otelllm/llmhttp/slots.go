package llmhttp

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// slots works out which of the requests in flight wait inside a server that runs
// a fixed number of sequences, first come first served. A nil one does nothing.
type slots struct {
	total func() int
	// assigned is the total by which the places were last given out.
	assigned atomic.Int64

	mu     sync.Mutex
	places []*place // in their order of arrival
}

// A place is one request's among those in flight.
type place struct {
	engine    *otelllm.Engine
	request   *otelllm.Request
	arrived   time.Time
	sequences int
	// hasOutput proves that it runs, whatever its turn.
	hasOutput, waiting bool
	// spare says that there have been slots for all since it arrived. Otherwise it may
	// have waited, since requests that are sent together reach the server in any order.
	spare atomic.Bool
	// released is when it last stopped waiting. After its first output, that is final.
	released time.Time
}

func newSlots(total func() int) *slots {
	if total == nil {
		return nil
	}
	return &slots{total: total}
}

func (s *slots) enter(p *place) {
	if s != nil && s.total() > 0 {
		p.spare.Store(true)
		// It passes through the queue, so that the gauge of waiting requests is served.
		p.request.Waiting(spans.CauseSlots, otelllm.At(p.arrived))
		p.request.Waiting("", otelllm.At(p.arrived))
	}
	s.change(func() { s.places = append(s.places, p) })
}

func (s *slots) sawOutput(p *place) { s.change(func() { p.hasOutput = true }) }

func (s *slots) leave(p *place) {
	s.change(func() { s.places = slices.DeleteFunc(s.places, func(q *place) bool { return q == p }) })
}

// refresh takes in a total that has become known, or has changed.
func (s *slots) refresh() {
	if s != nil && int64(s.total()) != s.assigned.Load() {
		s.change(func() {})
	}
}

// change makes an edit, and then tells each request whose state that changes.
func (s *slots) change(edit func()) {
	if s == nil {
		return
	}
	total := s.total()
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	if before := s.assigned.Swap(int64(total)); before == 0 && total == 0 {
		return
	}
	taken := 0
	for _, p := range s.places {
		if p.hasOutput {
			taken += p.sequences
		}
	}
	for _, p := range s.places {
		p.setWaiting(!p.hasOutput && total > 0 && taken >= total)
		if !p.hasOutput {
			taken += p.sequences
		}
	}
	if taken > total {
		for _, p := range s.places {
			p.spare.Store(false)
		}
	}
}

func (p *place) setWaiting(waiting bool) {
	switch {
	case waiting == p.waiting, p.request.Reported():
	case waiting:
		p.request.Waiting(spans.CauseSlots)
	default:
		p.request.Waiting("")
		p.released = p.engine.Now()
	}
	p.waiting = waiting
}
