package replay

// This file has what becomes of a request that a frontend has taken, and that no
// scheduler has named: it was refused, its scheduler hangs, or that is on another node.

import (
	"cmp"
	"context"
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
func (g *group) playFrontend(l *Line, s *sequence) {
	f := &s.frontend
	switch waiting, _ := l.Event.(*events.Waiting); {
	case s.over:
	case s.player != nil:
		if l.Event == f.ending {
			s.report(f.ending)
		}
	case l.Event == f.arrival:
		g.showWaiting(f)
	case waiting != nil:
		f.standIn.Waiting(waiting.Cause)
	case l.Event == f.output:
		f.withdraw()
		g.servedElsewhere(l, f)
	case l.Event == f.ending && f.arrival == nil:
		l.refuse(notArrived(s.id))
		g.release(s)
	case l.Event == f.ending:
		g.endUnclaimed(l, s, f.ending)
	}
}

// showWaiting keeps a stand-in for the request in the queue of the scheduler that is likeliest
// to hang, so that an engine that hangs while idle has open requests, and reads as stalled.
func (g *group) showWaiting(f *frontendLog) {
	var p *Stream
	for _, s := range g.streams {
		if s.schedules() && (p == nil || s.Latest() < p.Latest()) {
			p = s
		}
	}
	if p == nil || g.isPartial() || f.ending != nil {
		return
	}
	p.advance(f.arrival.T.Duration() + p.shift)
	info := requestInfo(f.arrival)
	info.StandIn, f.shownBy = true, p
	_, f.standIn = p.engine.StartRequest(context.Background(), info, p.at(f.arrival.T))
	f.standIn.Queued()
}

func (f *frontendLog) withdraw() {
	f.standIn.Withdraw()
	f.standIn, f.shownBy = nil, nil
}

// withdraw removes the stand-ins of the logs that match.
func (g *group) withdraw(match func(*frontendLog) bool) {
	for _, uses := range g.uses {
		for _, s := range uses {
			if match(&s.frontend) {
				s.frontend.withdraw()
			}
		}
	}
}

// servedElsewhere reports whether a request had an output that the schedulers
// here would have told of, had it been theirs. It says so the first time.
func (g *group) servedElsewhere(l *Line, f *frontendLog) bool {
	if f.output == nil || f.opened.Duration() < g.blindUntil || g.find((*Stream).schedules) == nil {
		return false
	}
	if !g.isPartial() {
		g.withdraw(func(*frontendLog) bool { return true })
		g.notify(l, noticeElsewhere)
	}
	g.partialUntil = g.clock + partialFor
	return true
}

func (g *group) isPartial() bool { return g.clock < g.partialUntil }

func (g *group) notify(l *Line, notice Notice) {
	if !slices.Contains(g.noticed, notice) {
		g.noticed = append(g.noticed, notice)
		l.stream.complain(*l, notice)
	}
}

// endUnclaimed plays the whole of a request from the frontend's lines alone.
func (g *group) endUnclaimed(l *Line, use *sequence, ending *events.End) {
	f := &use.frontend
	// An abort reaches the scheduler that has the request, here or elsewhere, which counts it.
	if g.servedElsewhere(l, f) || g.isPartial() && ending.Type == events.TypeAbort {
		g.release(use)
		return
	}
	f.withdraw()
	p := &cmp.Or(g.find(l.stream.sameEngine), g.find((*Stream).schedules), l.stream).player
	p.advance(ending.T.Duration() + p.shift)
	s := &sequence{id: use.id, player: p, frontend: *f}
	s.begin(f.arrival)
	if f.output != nil {
		// Nobody saw how much of this time was a queue, and how much the request's own work.
		s.Waiting(spans.CauseUnknown, p.at(f.arrival.T))
		s.Waiting("", p.at(f.output.T))
		s.Update(otelllm.Facts{FirstToken: p.time(f.output.T)})
		if !p.schedules() {
			g.notify(l, noticeNoScheduler)
		}
	}
	s.report(ending)
	p.leave(s.parent)
	// A scheduler that is busy with a step may yet name a request that was not refused.
	use.over = true
	if ending.Type == events.TypeReject {
		g.release(use)
	}
}

// remove takes a stream out of the group at its close. The last one abandons the unclaimed requests.
func (g *group) remove(stream *Stream, last *Line) {
	g.withdraw(func(f *frontendLog) bool { return f.shownBy == stream })
	if len(g.streams) == 1 && !g.isPartial() {
		for _, s := range slices.Concat(inOrder(g.uses)...) {
			if f := &s.frontend; f.arrival != nil && s.player == nil && !s.over {
				g.endUnclaimed(last, s, cmp.Or(f.ending, ending(max(f.arrival.T, seconds(g.clock-g.shift)))))
			}
		}
	}
	g.streams = slices.DeleteFunc(g.streams, func(other *Stream) bool { return other == stream })
}
