package replay

import (
	"errors"
	"fmt"
	"maps"
	"slices"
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
	// logs has a log for each use of an id, oldest first.
	logs    map[string][]*frontendLog
	purgeAt int
	// parents has the latest that any scheduler has open, by id.
	parents map[string]*parent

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
	return &join{
		logs: map[string][]*frontendLog{}, parents: map[string]*parent{},
		work: map[stepKey][]line{}, played: map[events.Label]playedStep{},
	}
}

// latest returns the log of the latest use of id, or nil.
func (j *join) latest(id string) *frontendLog {
	if uses := j.logs[id]; len(uses) > 0 {
		return uses[len(uses)-1]
	}
	return nil
}

// all returns the logs, in an order that a replay repeats.
func (j *join) all() (logs []*frontendLog) {
	for _, id := range slices.Sorted(maps.Keys(j.logs)) {
		logs = append(logs, j.logs[id]...)
	}
	return logs
}

// add opens a log, for the next use of id.
func (j *join) add(id string, t time.Duration) *frontendLog {
	if uses := j.logs[id]; len(uses) >= maxNotes {
		j.release(uses[0])
	}
	f := &frontendLog{id: id, opened: t}
	j.logs[id] = append(j.logs[id], f)
	return f
}

// claim returns the log of a sequence that a scheduler has just named.
func (j *join) claim(id string) *frontendLog {
	if j == nil {
		return nil
	}
	uses := j.logs[id]
	for i, f := range uses {
		switch {
		case f.sequence != nil:
		case !f.over:
			f.withdraw()
			return f
		case i == len(uses)-1: // an earlier use that has ended may never have reached a scheduler
			j.release(f)
			return f
		}
	}
	return j.add(id, 0)
}

// release forgets a log, which may be nil.
func (j *join) release(f *frontendLog) {
	if f == nil {
		return
	}
	f.withdraw()
	f.over = true
	j.logs[f.id] = slices.DeleteFunc(j.logs[f.id], func(use *frontendLog) bool { return use == f })
	if len(j.logs[f.id]) == 0 {
		delete(j.logs, f.id)
	}
}

// take files a frontend's line about the sequence id. Lines up to the time horizon
// have been played. It returns the log that has the line.
func (j *join) take(id string, l line, horizon time.Duration) (*frontendLog, error) {
	f, t := j.latest(id), l.Event.Time()
	_, arrives := l.Event.(*events.Arrive)
	switch {
	case arrives && f != nil && f.sequence != nil && f.arrival.Event == nil:
		return nil, late(id)
	case arrives && f != nil && f.arrival.Event != nil && f.ending.Event == nil:
		return nil, stillOpen(id)
	case !arrives && (f == nil && t < horizon || f != nil && f.over):
		return nil, late(id)
	case f == nil || arrives && f.arrival.Event != nil:
		if len(j.logs) >= maxOpenRequests {
			return nil, errTooManyOpen
		}
		f = j.add(id, t)
	}
	if _, ends := l.Event.(*events.End); ends && f.sequence == nil && t < horizon {
		j.release(f)
		return nil, late(id)
	}
	return f, f.take(l)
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

// sweep lets go of the work that a later step has overtaken, and of the logs
// that no scheduler or stand-in has taken up within the idle limit.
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
	if len(j.logs) < max(j.purgeAt, minPurgeAt) {
		return
	}
	for _, uses := range j.logs {
		if first := uses[0]; first.sequence == nil && first.standIn == nil && now-first.opened > idleLimit {
			j.release(first)
		}
	}
	j.purgeAt = min(2*len(j.logs), maxOpenRequests)
}

func (j *join) dropWork(key stepKey) {
	for _, l := range j.removeWork(key) {
		l.refuse(fmt.Errorf("step %d: %w, or the scheduler has no such step", key.number, errLate))
	}
}
