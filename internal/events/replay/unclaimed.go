package replay

// This file has what becomes of a request that a frontend has taken, and that no
// scheduler has named: it was refused, its scheduler hangs, or that is on another node.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// partialFor is how long one request that was served elsewhere speaks for the others.
// It is not for good, since a scheduler whose lines are late looks the same.
const partialFor = 10 * time.Minute

// A Notice says what a group's connected processes cannot show. No line was lost.
type Notice string

func (n Notice) Error() string { return string(n) }

const (
	noticeElsewhere Notice = "this server has schedulers that are not connected, as on another node: " +
		"their requests are left out here, and count where those schedulers report"
	noticeNoScheduler Notice = "no scheduler of this server is connected, so its requests have no steps or causes; " +
		"if the schedulers report to another ingest, they count there too"
)

// playFrontend plays a frontend's line that has waited for a scheduler's.
func (g *group) playFrontend(f *frontendLog, event events.Event) {
	ending, _ := event.(*events.End)
	switch {
	case f.over || ending != nil && ending != f.end():
	case f.sequence != nil:
		if ending != nil {
			f.player.report(f.sequence, ending)
		}
	case ending == nil:
		g.showWaiting(f, event)
	case f.arrival.Event == nil:
		f.ending.refuse(fmt.Errorf("request %.100q has not arrived", f.id))
		g.join.release(f)
	default:
		g.endUnclaimed(f, ending, f.ending.stream)
	}
}

// showWaiting keeps a stand-in for the request in a scheduler's queue, so that an
// engine that hangs while idle has open requests, and reads as stalled.
func (g *group) showWaiting(f *frontendLog, event events.Event) {
	switch e := event.(type) {
	case *events.Arrive:
		if scheduler := g.longestSilent(); scheduler != nil && !g.isPartial() && f.end() == nil {
			f.player = scheduler.own
			f.player.advance(e.Time() + f.player.shift)
			info := requestInfo(&e.Sequence)
			info.StandIn = true
			_, f.standIn = f.player.engine.StartRequest(context.Background(), info, f.player.at(e.T))
			f.standIn.Queued()
		}
	case *events.Waiting:
		f.standIn.Waiting(e.Cause)
	case *events.Output:
		f.withdraw()
		g.servedElsewhere(f)
	}
}

// longestSilent returns the scheduler that is likeliest to hang, or nil if there is none.
func (g *group) longestSilent() (found *Stream) {
	for _, s := range g.streams {
		if s.schedules() && (found == nil || s.Latest() < found.Latest()) {
			found = s
		}
	}
	return found
}

func (f *frontendLog) withdraw() {
	f.standIn.Withdraw()
	f.standIn = nil
}

// withdraw removes the stand-ins of the logs that match.
func (g *group) withdraw(match func(*frontendLog) bool) {
	for _, uses := range g.join.logs {
		for _, f := range uses {
			if match(f) {
				f.withdraw()
			}
		}
	}
}

// servedElsewhere reports whether a request had an output that the schedulers
// here would have told of, had it been theirs. It says so the first time.
func (g *group) servedElsewhere(f *frontendLog) bool {
	if f.output.Event == nil || f.opened < g.blindUntil || g.find((*Stream).schedules) == nil {
		return false
	}
	if !g.isPartial() {
		g.withdraw(func(*frontendLog) bool { return true })
		g.notify(f.output, noticeElsewhere)
	}
	g.partialUntil = g.clock + partialFor
	return true
}

func (g *group) isPartial() bool { return g.partialUntil != 0 && g.clock < g.partialUntil }

func (g *group) notify(l line, notice Notice) {
	if !slices.Contains(g.noticed, notice) {
		g.noticed = append(g.noticed, notice)
		l.stream.complain(l.Line, notice)
	}
}

// endUnclaimed plays the whole of a request from the frontend's lines alone.
func (g *group) endUnclaimed(f *frontendLog, ending *events.End, from *Stream) {
	// An abort reaches the scheduler that has the request, here or elsewhere, which counts it.
	if g.servedElsewhere(f) || g.isPartial() && ending.Type == events.TypeAbort {
		g.join.release(f)
		return
	}
	f.withdraw()
	owner := cmp.Or(g.find(from.sameEngine), g.find((*Stream).schedules), from)
	p, s, arrival := owner.player(), new(sequence), f.arrival.Event.(*events.Arrive)
	p.advance(ending.Time() + p.shift)
	p.begin(s, &arrival.Sequence, arrival.T, f)
	if output, ok := f.output.Event.(*events.Output); ok {
		// Nobody saw how much of this time was a queue, and how much the request's own work.
		s.Waiting(spans.CauseUnknown, p.at(arrival.T))
		s.Waiting("", p.at(output.T))
		s.Update(otelllm.Facts{FirstToken: p.time(output.T)})
		if !owner.schedules() {
			g.notify(f.output, noticeNoScheduler)
		}
	}
	p.report(s, ending)
	p.leave(s.parent)
	f.player, f.sequence, f.over = nil, nil, true
	// A scheduler that is busy with a step may yet name a request that was not refused.
	if ending.Type == events.TypeReject {
		g.join.release(f)
	}
}

// remove takes a stream out of the group. The last one abandons the unclaimed requests.
func (g *group) remove(s *Stream) {
	g.withdraw(func(f *frontendLog) bool { return f.player == s.own })
	if len(g.streams) == 1 && !g.isPartial() {
		for _, f := range g.join.all() {
			if arrival, ok := f.arrival.Event.(*events.Arrive); ok && f.sequence == nil && !f.over {
				now := max(arrival.T, events.Seconds((g.clock - g.shift).Seconds()))
				g.endUnclaimed(f, cmp.Or(f.end(), ending(now)), s)
			}
		}
	}
	g.streams = slices.DeleteFunc(g.streams, func(other *Stream) bool { return other == s })
}
