package replay

import (
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
)

// Recap calls say with the lines that bring a new session to where this one is:
// each stream's engine line and open requests, and then what is held.
func (s *Session) Recap(say func(stream int64, event events.Event)) {
	repeat := func(l line) {
		if s.streams[l.stream.id] == l.stream {
			say(l.stream.id, l.Event)
		}
	}
	streams := s.inOrder()
	for _, stream := range streams {
		header := *stream.header
		if !stream.schedules() || stream.own.origin.IsZero() {
			say(stream.id, &header)
			continue
		}
		header.T = stream.own.reading()
		header.WallOrigin = new(events.Seconds(float64(stream.own.time(0).UnixMicro()) / 1e6))
		say(stream.id, &header)
		stream.own.recap(func(e events.Event) { say(stream.id, e) })
	}
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		s.groups[name].recap(repeat)
	}
	for _, stream := range streams {
		for _, l := range stream.guard.doubted {
			repeat(l)
		}
	}
}

func (g *group) recap(repeat func(line)) {
	for _, f := range g.join.all() {
		for _, l := range f.lines(f == g.join.latest(f.id)) {
			repeat(l)
		}
	}
	for _, work := range g.join.work {
		for _, l := range work {
			repeat(l)
		}
	}
	for _, h := range slices.SortedFunc(slices.Values(g.held), heldLine.compare) {
		if h.log == nil {
			repeat(h.line)
		}
	}
}

// forget drops the lines that are held, since a recap is about to say again all
// of them that still matter.
func (s *Session) forget() {
	for _, stream := range s.inOrder() {
		stream.guard.doubted, stream.guard.bytes = nil, 0
		if stream.closed {
			stream.end()
		} else if stream.own != nil {
			stream.own.listed = nil
		}
	}
	for _, g := range s.groups {
		g.withdraw(func(*frontendLog) bool { return true })
		g.held, g.bytes, *g.join = nil, 0, *newJoin()
		for _, stream := range g.streams {
			if stream.own != nil {
				stream.own.reopenLogs()
			}
		}
	}
}

// reopenLogs gives each open sequence an empty log.
func (p *Player) reopenLogs() {
	for id, s := range p.open {
		if s.frontend != nil {
			s.frontend = p.join.claim(id)
			s.frontend.player, s.frontend.sequence = p, s
		}
	}
}
