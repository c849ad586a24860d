package replay

import (
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
)

// restatedPerLine keeps a line of a recap far below the limit on its size.
const restatedPerLine = 1000

// Recap returns the lines that bring a new session to where this one is: each stream's
// engine line and open requests, and then what is held.
func (s *Session) Recap() (lines []events.Event) {
	for _, stream := range inOrder(s.streams) {
		lines = append(lines, stream.recap()...)
	}
	for _, g := range inOrder(s.groups) {
		lines = append(lines, g.recap()...)
	}
	for _, stream := range inOrder(s.streams) {
		for _, l := range stream.guard.doubted {
			lines = append(lines, l.Event)
		}
	}
	return slices.DeleteFunc(lines, func(e events.Event) bool { return s.streams[e.Head().Stream] == nil })
}

func (p *player) recap() []events.Event {
	header := *p.header
	lines := []events.Event{&header}
	if !p.schedules() || p.origin.IsZero() {
		return lines
	}
	header.T, header.WallOrigin = p.reading(), new(events.Seconds(float64(p.time(0).UnixMicro())/1e6))
	restate := events.Header{Type: "restate", Stream: header.Stream, ByIngest: true, T: header.T}
	list := func(open []events.OpenSequence) {
		for part := range slices.Chunk(open, restatedPerLine) {
			lines = append(lines, &events.Restate{Header: restate, Requests: part, More: true})
		}
	}
	list(p.state())
	lines = append(lines, &events.Restate{Header: restate, Requests: []events.OpenSequence{}})
	list(p.listed)
	return lines
}

func (g *group) recap() (lines []events.Event) {
	for _, s := range slices.Concat(inOrder(g.uses)...) {
		f := &s.frontend
		if s.over {
			continue
		}
		// A sequence is restated with all that its arrival said, which then only parts it from a later use.
		if f.arrival != nil && (s.player == nil || s != g.latest(s.id)) {
			lines = append(lines, f.arrival)
		}
		lines = append(lines, f.notes...)
		if f.output != nil && s.generated() == 0 {
			lines = append(lines, f.output)
		}
		if f.ending != nil {
			lines = append(lines, f.ending)
		}
	}
	for _, work := range g.work.lines {
		for _, l := range work {
			lines = append(lines, l.Event)
		}
	}
	for _, h := range g.held.Items() {
		if h.about == nil {
			lines = append(lines, h.Event)
		}
	}
	return lines
}

// forget drops the lines that are held, since a recap is about to say again all
// of them that still matter.
func (s *Session) forget() {
	for _, stream := range inOrder(s.streams) {
		stream.guard.doubted, stream.guard.bytes, stream.listed = nil, 0, nil
		if stream.closed {
			stream.finish(&Line{stream: stream})
		}
	}
	for _, g := range s.groups {
		g.held.Clear()
		g.bytes, g.work = 0, newWorkInbox()
		for _, use := range slices.Concat(inOrder(g.uses)...) {
			if use.player == nil {
				g.release(use)
			}
			use.frontend = frontendLog{}
		}
	}
}
