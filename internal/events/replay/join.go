package replay

import (
	"errors"
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
)

const (
	// maxNotes bounds the stages and updates that wait for a request to start.
	maxNotes = 128
	// maxWorkBytes bounds the workers' lines that wait for their steps.
	maxWorkBytes = 64 << 20
	// sweepInterval is how often a join lets go of what has waited in vain.
	sweepInterval = time.Second
)

var errLate = errors.New("it came too late to be joined")

// A join holds what a group's frontends and workers have said, until the
// schedulers' lines about the same requests and steps are played. The methods
// that a player calls do nothing on a nil join.
type join struct {
	// accounts has the first of each id's accounts.
	accounts map[string]*account
	purgeAt  int

	work      map[stepKey][]line
	workBytes int
	// played has the last step of each engine that has a number.
	played  map[events.Label]playedStep
	sweptAt time.Duration
}

type stepKey struct {
	engine events.Label
	number int64
}

type playedStep struct {
	number     int64
	start, end events.Seconds
}

func newJoin() *join {
	return &join{accounts: map[string]*account{}, work: map[stepKey][]line{}, played: map[events.Label]playedStep{}}
}

// latest returns the account of the latest use of id, or nil.
func (j *join) latest(id string) *account {
	a := j.accounts[id]
	for a != nil && a.next != nil {
		a = a.next
	}
	return a
}

// add opens an account, for the next use of id.
func (j *join) add(id string, t time.Duration) *account {
	a := &account{id: id, opened: t}
	uses := 1
	for earlier := j.accounts[id]; earlier != nil; earlier = earlier.next {
		uses++
	}
	if uses > maxNotes {
		j.release(j.accounts[id])
	}
	if last := j.latest(id); last != nil {
		last.next = a
	} else {
		j.accounts[id] = a
	}
	return a
}

// claim returns the account of a sequence that a scheduler has just named.
func (j *join) claim(id string) *account {
	if j == nil {
		return nil
	}
	a := j.accounts[id]
	// Of several uses, one that the frontend has ended may never have reached a scheduler.
	for a != nil && (a.sequence != nil || a.over && a.next != nil) {
		a = a.next
	}
	if a == nil {
		return j.add(id, 0)
	}
	if a.over {
		j.release(a)
	}
	return a
}

// release forgets an account, which may be nil.
func (j *join) release(a *account) {
	if a == nil {
		return
	}
	a.over = true
	switch first := j.accounts[a.id]; {
	case first == a && a.next == nil:
		delete(j.accounts, a.id)
	case first == a:
		j.accounts[a.id] = a.next
	default:
		for ; first != nil; first = first.next {
			if first.next == a {
				first.next = a.next
			}
		}
	}
}

// take files a frontend's line about the sequence id. Lines up to the time horizon
// have been played. It returns the account that has the line.
func (j *join) take(id string, l line, horizon time.Duration) (*account, error) {
	a, t := j.latest(id), l.Event.Time()
	_, arrives := l.Event.(*events.Arrive)
	switch {
	case arrives && a != nil && a.sequence != nil && a.arrival.Event == nil:
		return nil, late(id)
	case arrives && a != nil && a.arrival.Event != nil && a.ending.Event == nil:
		return nil, stillOpen(id)
	case !arrives && (a == nil && t < horizon || a != nil && a.over):
		return nil, late(id)
	case a == nil || arrives && a.arrival.Event != nil:
		if len(j.accounts) >= maxOpenRequests {
			return nil, errTooManyOpen
		}
		a = j.add(id, t)
	}
	if _, ends := l.Event.(*events.End); ends && a.sequence == nil && t < horizon {
		j.release(a)
		return nil, late(id)
	}
	return a, a.take(l)
}

func late(id string) error { return fmt.Errorf("request %.100q: %w", id, errLate) }

func (j *join) takeWork(l line, e *events.Work) error {
	engine := l.stream.header.Engine
	if last, ok := j.played[engine]; ok && *e.Step <= last.number && e.T <= last.end {
		return fmt.Errorf("step %d: %w", *e.Step, errLate)
	}
	if j.workBytes+l.Size > maxWorkBytes {
		return fmt.Errorf("step %d: more than %d MiB of work waits for its steps", *e.Step, maxWorkBytes>>20)
	}
	key := stepKey{engine, *e.Step}
	j.work[key], j.workBytes = append(j.work[key], l), j.workBytes+l.Size
	return nil
}

// workOf returns the workers' lines for a step that is being played.
func (j *join) workOf(engine events.Label, e *events.Step) []line {
	if j == nil || e.Number == nil {
		return nil
	}
	j.played[engine] = playedStep{*e.Number, e.Start, e.End}
	return j.removeWork(stepKey{engine, *e.Number})
}

func (j *join) removeWork(key stepKey) []line {
	work := j.work[key]
	delete(j.work, key)
	for _, l := range work {
		j.workBytes -= l.Size
	}
	return work
}

// sweep lets go of the work that a later step has overtaken, and of the accounts
// that no scheduler has claimed within the idle limit.
func (j *join) sweep(now time.Duration) {
	if (now - j.sweptAt).Abs() < sweepInterval {
		return
	}
	j.sweptAt = now
	for key, work := range j.work {
		t := work[0].Event.Time()
		if last, ok := j.played[key.engine]; ok && t < last.start.Duration()-Wait || now-t > idleLimit {
			j.dropWork(key)
		}
	}
	if len(j.accounts) < max(j.purgeAt, minPurgeAt) {
		return
	}
	for _, first := range j.accounts {
		if first.sequence == nil && now-first.opened > idleLimit {
			j.release(first)
		}
	}
	j.purgeAt = min(2*len(j.accounts), maxOpenRequests)
}

func (j *join) dropWork(key stepKey) {
	for _, l := range j.removeWork(key) {
		l.refuse(fmt.Errorf("step %d: %w, or the scheduler has no such step", key.number, errLate))
	}
}
