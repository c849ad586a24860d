package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

// An account is what the frontend has said of one sequence. A line that it has
// not said has no Event.
type account struct {
	id     string
	opened time.Duration
	// next is the account of the id's next use.
	next *account

	arrival, output, ending line
	// notes holds the stages, updates and waits that wait for the sequence to start.
	notes []line

	// player and sequence are set when a scheduler names the sequence.
	player   *Player
	sequence *sequence
	// over is true once the sequence has ended, with or without a scheduler.
	over bool
}

func (a *account) take(l line) error {
	if a.sequence != nil && a.sequence.over {
		return late(a.id)
	}
	switch e := l.Event.(type) {
	case *events.Arrive:
		a.arrival = l
	case *events.Output:
		if a.output.Event != nil {
			return nil
		}
		if a.output = l; a.sequence != nil && a.sequence.generated > 0 {
			return late(a.id)
		}
	case *events.End:
		if a.ending.Event != nil {
			return fmt.Errorf("request %.100q has ended already", a.id)
		}
		a.ending = l
	default:
		if update, ok := e.(*events.Update); ok {
			// The steps that are still held would count these tokens again.
			update.OutputTokens, update.MissedTokens = nil, 0
		}
		if len(a.notes) == maxNotes {
			return fmt.Errorf("more than %d lines wait for request %.100q to start", maxNotes, a.id)
		}
		if a.notes = append(a.notes, l); a.sequence != nil {
			a.playNotes()
		}
	}
	return nil
}

func (a *account) playNotes() {
	for _, l := range a.notes {
		a.player.apply(a.sequence, l.Event)
	}
	a.notes = nil
}

// complete adds the frontend's arrival, if any, to the scheduler's.
func (a *account) complete(s events.Sequence, t events.Seconds) (events.Sequence, events.Seconds) {
	if a == nil || a.arrival.Event == nil {
		return s, t
	}
	f := a.arrival.Event.(*events.Arrive)
	if f.N > 0 || f.Parent != "" {
		s.N, s.Parent = cmp.Or(f.N, s.N), f.Parent
	}
	if f.Traceparent != "" {
		s.Traceparent, s.Tracestate = f.Traceparent, f.Tracestate
	}
	s.PromptTokens = cmp.Or(f.PromptTokens, s.PromptTokens)
	s.MaxTokens = cmp.Or(f.MaxTokens, s.MaxTokens)
	s.LoRA = cmp.Or(f.LoRA, s.LoRA)
	s.Tenant = cmp.Or(f.Tenant, s.Tenant)
	s.Operation = cmp.Or(f.Operation, s.Operation)
	s.Aliases = slices.Concat(f.Aliases, s.Aliases)
	s.PriorTokens = cmp.Or(f.PriorTokens, s.PriorTokens)
	s.BodyBytes = cmp.Or(f.BodyBytes, s.BodyBytes)
	return s, min(f.T, t)
}

// firstToken returns when the frontend had the first token, which was put out at t,
// or nil. The account may be nil.
func (a *account) firstToken(t events.Seconds) *events.Seconds {
	if a == nil {
		return nil
	}
	if e, ok := a.output.Event.(*events.Output); ok && e.T >= t && a.inTime(&a.output, t) {
		return &e.T
	}
	return nil
}

// end returns the frontend's ending, or nil. The account may be nil.
func (a *account) end() *events.End {
	if a == nil {
		return nil
	}
	e, _ := a.ending.Event.(*events.End)
	return e
}

// endFor returns the ending that takes the place of the scheduler's at t, or nil.
func (a *account) endFor(t events.Seconds) *events.End {
	if a.end() == nil || !a.inTime(&a.ending, t) {
		return nil
	}
	return a.end()
}

// inTime reports whether l, which answers a scheduler's line of the time t, is
// within the wait. If not, it drops l.
func (a *account) inTime(l *line, t events.Seconds) bool {
	if l.Event.Time() <= t.Duration()+Wait {
		return true
	}
	l.refuse(late(a.id))
	*l = line{}
	return false
}

// within returns how many of the tokens that follow the first few reached the client.
func (a *account) within(first, tokens int) int {
	if e := a.end(); e != nil && e.OutputTokens != nil {
		return max(0, min(tokens, *e.OutputTokens-first))
	}
	return tokens
}

// playAlone plays a sequence that ended before any scheduler named it, as one
// that is refused does.
func (a *account) playAlone(p *Player) {
	arrival, ending := a.arrival.Event.(*events.Arrive), a.end()
	p.advance(ending.Time() + p.shift)
	s := new(sequence)
	p.begin(s, arrival.Sequence, arrival.T, a)
	if a.output.Event != nil {
		s.Update(otelllm.Facts{FirstToken: p.time(a.output.Event.(*events.Output).T)})
	}
	p.report(s, ending)
	p.leave(s.parent)
	a.player, a.sequence, a.over = nil, nil, true
}

// lines returns what a recording must say again of the account in a new file.
func (a *account) lines() []line {
	if a.over || a.sequence != nil && a.sequence.over {
		return nil
	}
	arrival, output := a.arrival, a.output
	if a.sequence != nil && a.next == nil {
		arrival = line{} // the sequence is restated with all that this said
	}
	if a.sequence != nil && a.sequence.generated > 0 {
		output = line{}
	}
	all := slices.Concat([]line{arrival}, a.notes, []line{output, a.ending})
	return slices.DeleteFunc(all, func(l line) bool { return l.Event == nil })
}
