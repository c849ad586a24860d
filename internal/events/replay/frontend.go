package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

// A frontendLog is what the frontend has said of one sequence. A line that it has
// not said has no Event. Outside a group the log is nil, and its getters allow that.
type frontendLog struct {
	id     string
	opened time.Duration

	arrival, output, ending line
	// notes holds the stages, updates and waits that wait for the sequence to start.
	notes []line

	// player and sequence are set when a scheduler names the sequence. Until then,
	// standIn may show it in player's gauges.
	player   *Player
	sequence *sequence
	standIn  *otelllm.Request
	// over is true once the sequence has ended, with or without a scheduler.
	over bool
}

func (f *frontendLog) take(l line) error {
	if f.sequence != nil && f.sequence.over {
		return late(f.id)
	}
	switch e := l.Event.(type) {
	case *events.Arrive:
		f.arrival = l
	case *events.Output:
		if f.output.Event != nil {
			return nil
		}
		f.output = l
		if f.sequence != nil && f.sequence.generated() > 0 {
			return late(f.id)
		}
	case *events.End:
		if f.ending.Event != nil {
			return fmt.Errorf("request %.100q has ended already", f.id)
		}
		f.ending = l
		if f.sequence != nil {
			f.sequence.watch()
		}
	default:
		if update, ok := e.(*events.Update); ok {
			// The steps that are still held would count these tokens again.
			update.OutputTokens, update.MissedTokens = nil, 0
		}
		if len(f.notes) == maxNotes {
			return fmt.Errorf("more than %d lines wait for request %.100q to start", maxNotes, f.id)
		}
		f.notes = append(f.notes, l)
		if f.sequence != nil {
			f.playNotes()
		}
	}
	return nil
}

func (f *frontendLog) playNotes() {
	for _, l := range f.notes {
		kindOf(l.Event).apply(f.player, f.sequence, l.Event)
	}
	f.notes = nil
}

// complete adds the frontend's arrival, if any, to the scheduler's at t, and returns the earlier time.
func (f *frontendLog) complete(s *events.Sequence, t events.Seconds) events.Seconds {
	if f == nil || f.arrival.Event == nil {
		return t
	}
	e := f.arrival.Event.(*events.Arrive)
	if e.N > 0 || e.Parent != "" {
		s.N, s.Parent = cmp.Or(e.N, s.N), e.Parent
	}
	if e.Traceparent != "" {
		s.Traceparent, s.Tracestate = e.Traceparent, e.Tracestate
	}
	s.PromptTokens = cmp.Or(e.PromptTokens, s.PromptTokens)
	s.MaxTokens = cmp.Or(e.MaxTokens, s.MaxTokens)
	s.LoRA = cmp.Or(e.LoRA, s.LoRA)
	s.Tenant = cmp.Or(e.Tenant, s.Tenant)
	s.Session = cmp.Or(e.Session, s.Session)
	s.Fingerprint = cmp.Or(s.Fingerprint, e.Fingerprint)
	s.Operation = cmp.Or(e.Operation, s.Operation)
	s.Aliases = slices.Concat(e.Aliases, s.Aliases)
	s.ResponseID = cmp.Or(e.ResponseID, s.ResponseID)
	s.PriorTokens = cmp.Or(e.PriorTokens, s.PriorTokens)
	s.BodyBytes = cmp.Or(e.BodyBytes, s.BodyBytes)
	return min(e.T, t)
}

// firstToken returns when the frontend had the first token, which was put out at t, or nil.
func (f *frontendLog) firstToken(t events.Seconds) *events.Seconds {
	if f == nil {
		return nil
	}
	if e, ok := f.output.Event.(*events.Output); ok && e.T >= t && f.inTime(&f.output, t) {
		return &e.T
	}
	return nil
}

// end returns the frontend's ending, or nil.
func (f *frontendLog) end() *events.End {
	if f == nil {
		return nil
	}
	e, _ := f.ending.Event.(*events.End)
	return e
}

// endFor returns the ending that takes the place of the scheduler's at t, or nil.
func (f *frontendLog) endFor(t events.Seconds) *events.End {
	if f.end() == nil || !f.inTime(&f.ending, t) {
		return nil
	}
	return f.end()
}

// reachedClient returns how many of some tokens, which follow earlier ones, the client got.
func (f *frontendLog) reachedClient(earlier, tokens int) int {
	if e := f.end(); e != nil && e.OutputTokens != nil {
		return max(0, min(tokens, *e.OutputTokens-earlier))
	}
	return tokens
}

// inTime reports whether l, which answers a scheduler's line of the time t, is
// within the wait. If not, it drops l.
func (f *frontendLog) inTime(l *line, t events.Seconds) bool {
	if l.Event.Time() <= t.Duration()+Wait {
		return true
	}
	l.refuse(late(f.id))
	*l = line{}
	return false
}

// lines returns what a recording must say again of the sequence in a new file.
func (f *frontendLog) lines(isLatestUse bool) []line {
	if f.over || f.sequence != nil && f.sequence.over {
		return nil
	}
	arrival, output := f.arrival, f.output
	if f.sequence != nil && isLatestUse {
		arrival = line{} // the sequence is restated with all that this said
	}
	if f.sequence != nil && f.sequence.generated() > 0 {
		output = line{}
	}
	all := slices.Concat([]line{arrival}, f.notes, []line{output, f.ending})
	return slices.DeleteFunc(all, func(l line) bool { return l.Event == nil })
}
