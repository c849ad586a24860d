package replay

import (
	"reflect"

	"github.com/otelllm/otelllm-go/internal/events"
)

// table has a row for each type of line. It is so short that a search beats a hash.
var table []*kind

// A kind is a type of line: the struct whose fields say how it is checked, who may
// send it, and how it is played.
type kind struct {
	*events.Type
	senders []events.Role
	play    func(*player, events.Event)
	// apply is set for a line about one open sequence, and plays it once that is found.
	apply func(*sequence, events.Event)
}

func init() { // not an initializer, since playing a line can look up another
	var (
		scheduler           = []events.Role{events.Scheduler}
		worker              = []events.Role{events.Worker}
		schedulerOrFrontend = []events.Role{events.Scheduler, events.Frontend}
		anyone              = []events.Role{events.Scheduler, events.Frontend, events.Worker}
	)
	ofEngine("step", scheduler, (*player).step)
	ofEngine("arrive", schedulerOrFrontend, (*player).arrive)
	ofSequence("queued", scheduler, (*sequence).queued)
	ofSequence("scheduled", scheduler, (*sequence).scheduled)
	ofSequence("preempted", scheduler, (*sequence).preempted)
	ofSequence("waiting", schedulerOrFrontend, (*sequence).waiting)
	ofSequence("output", schedulerOrFrontend, (*sequence).output)
	ofSequence("stage", schedulerOrFrontend, (*sequence).stage)
	ofSequence("update", schedulerOrFrontend, (*sequence).update)
	for _, name := range []string{events.TypeFinish, events.TypeAbort, events.TypeReject, events.TypeError, events.TypeEnd} {
		ofEngine(name, schedulerOrFrontend, (*player).end)
	}
	ofEngine("restate", schedulerOrFrontend, (*player).restate)
	define[*events.Work]("work", worker) // played with its step
	ofEngine("status", scheduler, (*player).status)
	ofEngine("evidence", anyone, (*player).evidence)
	ofEngine("lost", anyone, (*player).lost)
	ofEngine("tick", anyone, func(p *player, _ *events.Tick) { p.engine.Tick() })
	ofEngine("close", anyone, (*player).cut) // and ends the stream, which closes its player

	// These stand outside streams, and are for whoever reads the file or the connection.
	define[*events.Engine]("engine", nil)
	define[*events.Recap]("recap", nil)
	define[*events.Sync]("sync", nil)
	define[*events.Key]("key", nil)
}

// Types returns the type of line with the given name, or nil.
func Types(name []byte) *events.Type {
	if k := kindNamed(string(name)); k != nil {
		return k.Type
	}
	return nil
}

func kindOf(event events.Event) *kind { return kindNamed(event.Head().Type) }

func kindNamed(name string) *kind {
	for _, k := range table {
		if k.Name == name {
			return k
		}
	}
	return nil
}

func define[E events.Event](name string, senders []events.Role) *kind {
	k := &kind{Type: events.NewType(name, reflect.TypeFor[E]().Elem()), senders: senders}
	table = append(table, k)
	return k
}

func ofEngine[E events.Event](name string, senders []events.Role, play func(*player, E)) {
	define[E](name, senders).play = func(p *player, e events.Event) { play(p, e.(E)) }
}

func ofSequence[E events.Event](name string, senders []events.Role, apply func(*sequence, E)) {
	k := define[E](name, senders)
	k.apply = func(s *sequence, e events.Event) { apply(s, e.(E)) }
	k.play = func(p *player, e events.Event) { p.tell(k, e.(events.OfSequence)) }
}
