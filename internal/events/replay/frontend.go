package replay

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

// maxNotes bounds the lines that wait for a request to start, and the uses of one id.
const maxNotes = 128

// A frontendLog is what the frontend has said of one sequence. Its lines are filed as
// they come, so the scheduler's, which are held, find the answers to them here.
type frontendLog struct {
	arrival *events.Arrive
	output  *events.Output
	ending  *events.End
	// notes holds the stages, updates and waits that wait for the sequence to start.
	notes []events.Event
	// opened is the time of the first line.
	opened events.Seconds
	// Until a scheduler names the sequence, standIn may show it in the gauges of shownBy.
	standIn *otelllm.Request
	shownBy *Stream
}

func late(id string) error { return fmt.Errorf("request %.100q: %w", id, errLate) }

// file adds a frontend's line to the log of its sequence.
func (g *group) file(l *Line, id string) {
	s, err := g.useFor(l, id)
	if err == nil {
		err = s.hear(l.Event)
	}
	if err != nil {
		l.refuse(err)
	} else {
		g.push(l, l.end+g.shift+claimWait, s)
	}
}

// fileArrivals takes the news in a frontend's restate.
func (g *group) fileArrivals(l *Line, e *events.Restate) {
	l.size /= max(1, len(e.Requests))
	for _, open := range e.Requests {
		if g.uses[open.ID] == nil {
			arrival := &events.Arrive{Header: events.Header{Type: "arrive", T: *cmp.Or(open.Arrived, &e.T)}, Sequence: open.Sequence}
			arrival.Stream, l.Event, l.end = e.Stream, arrival, arrival.T.Duration()
			g.file(l, open.ID)
		}
	}
}

// useFor returns the use of an id that a frontend's line is about.
func (g *group) useFor(l *Line, id string) (*sequence, error) {
	_, arrives := l.Event.(*events.Arrive)
	_, ends := l.Event.(*events.End)
	overdue := l.end+g.shift < g.clock-Wait
	switch s := g.latest(id); {
	case s == nil && overdue && !arrives:
		return nil, late(id)
	case s == nil || arrives && s.frontend.arrival != nil && s.frontend.ending != nil:
		if g.isFull(l.Event.Head().T) {
			return nil, errTooManyOpen
		}
		s = g.addUse(id)
		s.frontend.opened = l.Event.Head().T
		return s, nil
	case arrives && s.frontend.arrival != nil:
		return nil, stillOpen(id)
	case s.over || arrives && s.player != nil:
		return nil, late(id)
	case ends && overdue && s.player == nil:
		g.release(s)
		return nil, late(id)
	default:
		return s, nil
	}
}

func (g *group) latest(id string) *sequence {
	if uses := g.uses[id]; len(uses) > 0 {
		return uses[len(uses)-1]
	}
	return nil
}

// isFull first lets go of the ids that no scheduler or stand-in has taken up within the idle limit.
func (g *group) isFull(now events.Seconds) bool {
	return isFull(g.uses, &g.purgeAt, func(uses []*sequence) {
		if s := uses[0]; s.player == nil && s.frontend.standIn == nil && now-s.frontend.opened > seconds(idleLimit) {
			g.release(s)
		}
	})
}

func (g *group) addUse(id string) *sequence {
	if uses := g.uses[id]; len(uses) >= maxNotes {
		g.release(uses[0])
	}
	s := &sequence{id: id}
	g.uses[id] = append(g.uses[id], s)
	return s
}

// claim returns the sequence that a scheduler has just named. g may be nil.
func (g *group) claim(id string) *sequence {
	if g == nil {
		return &sequence{id: id}
	}
	for _, s := range g.uses[id] {
		if s.player == nil && !s.over {
			s.frontend.withdraw()
			return s
		}
	}
	// Only the latest use counts if it has ended: an earlier one may never have reached a scheduler.
	if s := g.latest(id); s != nil && s.player == nil {
		g.release(s)
		return s
	}
	return g.addUse(id)
}

// release puts a sequence beyond the frontend's reach. g may be nil.
func (g *group) release(s *sequence) {
	if g == nil {
		return
	}
	s.frontend.withdraw()
	s.frontend = frontendLog{}
	g.uses[s.id] = slices.DeleteFunc(g.uses[s.id], func(use *sequence) bool { return use == s })
	if len(g.uses[s.id]) == 0 {
		delete(g.uses, s.id)
	}
}

func (s *sequence) hear(event events.Event) error {
	f := &s.frontend
	switch e := event.(type) {
	case *events.Arrive:
		f.arrival = e
	case *events.Output:
		if f.output == nil && s.generated() > 0 {
			f.output = e
			return late(s.id)
		}
		f.output = cmp.Or(f.output, e)
	case *events.End:
		if f.ending != nil {
			return fmt.Errorf("request %.100q has ended already", s.id)
		}
		f.ending = e
		s.watch()
	default:
		if update, ok := e.(*events.Update); ok {
			// The steps that are still held would count these tokens again.
			update.OutputTokens, update.MissedTokens = nil, 0
		}
		if len(f.notes) == maxNotes {
			return fmt.Errorf("more than %d lines wait for request %.100q to start", maxNotes, s.id)
		}
		f.notes = append(f.notes, e)
		if s.player != nil {
			s.playNotes()
		}
	}
	return nil
}

func (s *sequence) playNotes() {
	for _, note := range s.frontend.notes {
		kindOf(note).apply(s, note)
	}
	s.frontend.notes = nil
}

// complete adds the frontend's arrival, if any, to the scheduler's. The earlier time wins.
// Where both give a field, the frontend's wins, but for the fingerprint.
func (f *frontendLog) complete(s *events.Arrive) {
	if f.arrival == nil {
		return
	}
	given := f.arrival.Sequence
	given.Aliases, given.Fingerprint = slices.Concat(given.Aliases, s.Aliases), cmp.Or(s.Fingerprint, given.Fingerprint)
	if given.N > 0 {
		s.Parent = ""
	}
	if given.Traceparent != "" {
		s.Tracestate = ""
	}
	from, to := reflect.ValueOf(&given).Elem(), reflect.ValueOf(&s.Sequence).Elem()
	for i := range from.NumField() {
		if !from.Field(i).IsZero() {
			to.Field(i).Set(from.Field(i))
		}
	}
	s.T = min(f.arrival.T, s.T)
}

// sentAt returns when the frontend had the first token, which was put out at t, or nil.
func (s *sequence) sentAt(t events.Seconds) *events.Seconds {
	e := s.frontend.output
	if e == nil || e.T < t {
		return nil
	}
	if !s.inTime(e.T, t) {
		s.frontend.output = nil
		return nil
	}
	return &e.T
}

// frontendsEnding returns the ending that takes the place of the scheduler's at t, or nil.
func (s *sequence) frontendsEnding(t events.Seconds) *events.End {
	if e := s.frontend.ending; e != nil && !s.inTime(e.T, t) {
		s.frontend.ending = nil
	}
	return s.frontend.ending
}

// inTime reports whether the frontend answered a scheduler's line within the wait.
func (s *sequence) inTime(answered, t events.Seconds) bool {
	if answered-t > seconds(Wait) {
		s.player.late = append(s.player.late, s.id)
		return false
	}
	return true
}

// reachedClient returns how many of its next tokens the client got.
func (s *sequence) reachedClient(tokens int) int {
	if e := s.frontend.ending; e != nil && e.OutputTokens != nil {
		return max(0, min(tokens, *e.OutputTokens-s.generated()))
	}
	return tokens
}
