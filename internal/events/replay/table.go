package replay

import (
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
)

// table has a row for each type of line: who may send it, the struct whose
// fields say how it is checked, and how it is played.
var table map[string]kind

func init() { // not an initializer, since playing a line can look up another
	var (
		nobody              []events.Role
		scheduler           = []events.Role{events.Scheduler}
		worker              = []events.Role{events.Worker}
		schedulerOrFrontend = []events.Role{events.Scheduler, events.Frontend}
		anyone              = []events.Role{events.Scheduler, events.Frontend, events.Worker}
	)
	table = map[string]kind{
		"arrive":    ofEngine[events.Arrive](schedulerOrFrontend, (*Player).arrive),
		"queued":    ofSequence[events.Queued](scheduler, (*Player).queued),
		"scheduled": ofSequence[events.Scheduled](scheduler, (*Player).scheduled),
		"preempted": ofSequence[events.Preempted](scheduler, (*Player).preempted),
		"waiting":   ofSequence[events.Waiting](schedulerOrFrontend, (*Player).waiting),
		"output":    ofSequence[events.Output](schedulerOrFrontend, (*Player).output),
		"stage":     ofSequence[events.Stage](schedulerOrFrontend, (*Player).stage),
		"update":    ofSequence[events.Update](schedulerOrFrontend, (*Player).update),
		"finish":    ofEngine[events.End](schedulerOrFrontend, (*Player).end),
		"abort":     ofEngine[events.End](schedulerOrFrontend, (*Player).end),
		"reject":    ofEngine[events.End](schedulerOrFrontend, (*Player).end),
		"error":     ofEngine[events.End](schedulerOrFrontend, (*Player).end),
		"end":       ofEngine[events.End](schedulerOrFrontend, (*Player).end),
		"restate":   ofEngine[events.Restate](schedulerOrFrontend, (*Player).restate),
		"step":      ofEngine[events.Step](scheduler, (*Player).step),
		"work":      ofEngine[events.Work](worker, nil), // played with its step
		"status":    ofEngine[events.Status](scheduler, (*Player).status),
		"evidence":  ofEngine[events.Evidence](anyone, (*Player).evidence),
		"lost":      ofEngine[events.Lost](anyone, (*Player).lost),
		"tick":      ofEngine[events.Tick](anyone, (*Player).tick),
		"close":     ofEngine[events.Close](anyone, (*Player).cut), // and ends the stream, which closes its player

		// These stand outside streams, and are for whoever reads the file or the connection.
		"engine": ofEngine[events.Engine](nobody, nil),
		"recap":  ofEngine[events.Recap](nobody, nil),
		"sync":   ofEngine[events.Sync](nobody, nil),
		"key":    ofEngine[events.Key](nobody, nil),
	}
}

// Types is the [events.Types] of the table.
func Types(name []byte) *events.Type { return table[string(name)].Type }

// A kind is a row of the table.
type kind struct {
	*events.Type
	senders []events.Role
	play    func(*Player, events.Event) error
	// apply is set for a line about one open sequence, and plays it once that is found.
	apply func(*Player, *sequence, events.Event)
}

func kindOf(event events.Event) kind { return table[event.Head().Type] }

func (k kind) allows(role events.Role) bool { return slices.Contains(k.senders, role) }

func ofEngine[E any, P events.Pointer[E]](senders []events.Role, play func(*Player, P) error) kind {
	k := kind{Type: events.TypeOf[E, P](), senders: senders}
	if play != nil {
		k.play = func(p *Player, e events.Event) error { return play(p, e.(P)) }
	}
	return k
}

func ofSequence[E any, P events.Pointer[E]](senders []events.Role, apply func(*Player, *sequence, P)) kind {
	k := ofEngine[E, P](senders, nil)
	k.play = (*Player).tell
	k.apply = func(p *Player, s *sequence, e events.Event) { apply(p, s, e.(P)) }
	return k
}
