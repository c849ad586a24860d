package ingest

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/text/bounded"
)

const (
	// maxSkew is how far from now an engine's own date may be. It runs on this
	// machine, so one that is further off counts from something else, such as boot.
	maxSkew = time.Hour
	// tickInterval is how often a stream looks whether its process is silent.
	tickInterval = 250 * time.Millisecond
	// silence is how long a process is silent before its clock is moved on, and how
	// long a line whose time is in doubt waits for a later one.
	silence = time.Second
)

// A stream is one process's events, from its engine line to its close. All that
// it gives the session is saved, so a replay gives the same result. The server's
// lock guards it.
type stream struct {
	*connection
	// The header has our number for the stream, in place of the one that was given.
	header *events.Engine
	given  int64
	// played is nil until a line has given the time.
	played *replay.Stream
	ticker *time.Timer
	// latest is the process's highest time so far, and latestAt is when it came.
	latest   time.Duration
	latestAt time.Time
	// ticked is when its clock was last moved on, and doubted when a doubt began.
	ticked, doubted time.Time
}

func (c *connection) openStream(header *events.Engine) {
	c.log = c.server.log.With("model", bounded.Text(string(header.Model)), "engine", bounded.Text(string(header.Engine)), "role", header.Role)
	c.log.Info("engine connected")
	if header.Schedules() && slices.ContainsFunc(c.connections, func(c *connection) bool { return c.stream != nil && header.SameEngine(c.stream.header) }) {
		c.log.Warn("another connected engine has the same labels, so their series are merged")
	}
	c.streams++
	c.stream, header.Stream = &stream{connection: c, header: header, given: header.Stream}, c.streams
	if header.T != 0 {
		c.stream.begin(header.T.Duration())
	} else if header.Schedules() {
		c.tel.Engine(replay.EngineInfo(header)).Close() // so that its series exist, at zero
	}
}

// begin dates the process's clock, which reads t.
func (s *stream) begin(t time.Duration) {
	s.latest, s.latestAt = t, time.Now()
	origin := time.Duration(s.latestAt.UnixNano()) - t
	if given := s.header.WallOrigin; given == nil || (given.Duration()-origin).Abs() > maxSkew {
		s.header.WallOrigin = new(events.Seconds(origin.Seconds()))
	}
	s.recorder.save(s.header, nil)
	s.played = s.session.Open(s.header, s.complain)
	s.ticker = time.AfterFunc(tickInterval, func() { s.locked(s.tick) })
}

// take takes a line that has an event. If text is not nil, it is how it was written.
func (s *stream) take(line *replay.Line, text []byte) {
	if s.played == nil {
		s.begin(line.Event.Head().T.Duration())
	}
	line.Event.Head().Stream = s.header.Stream
	s.recorder.save(line.Event, text)
	if _, closes := line.Event.(*events.Close); closes {
		s.ticker.Stop()
		s.stream = nil
		defer s.log.Info("engine disconnected")
	}
	sure, before := !s.played.InDoubt(), s.played.Latest()
	s.played.Take(line)
	if t := s.played.Latest(); t != before {
		s.latest, s.latestAt = t, s.awoke
		sure = true // any doubt is about a later line
	}
	if sure && s.played.InDoubt() {
		s.doubted = s.awoke
	}
}

// now is the header of a line of our own. The process's clock is taken to have
// run on with ours since we last heard from it.
func (s *stream) now(lineType string) events.Header {
	t := s.latest + time.Since(s.latestAt)
	return events.Header{Type: lineType, ByIngest: true, T: events.Seconds(t.Round(time.Microsecond).Seconds())}
}

// tick lets time pass for a process that is hung or idle.
func (s *stream) tick() {
	if s.stream != s {
		return
	}
	s.ticker.Reset(tickInterval)
	interval, silent := silence, time.Since(s.latestAt)
	if s.header.Group != "" && silent <= 2*replay.Wait {
		interval = tickInterval // its last lines are still held
	}
	if silent < interval || time.Since(s.ticked) < interval-tickInterval/2 || s.played.InDoubt() && time.Since(s.doubted) < silence {
		return
	}
	s.ticked, s.awoke = time.Now(), time.Now()
	s.take(&replay.Line{Event: &events.Tick{Header: s.now("tick")}}, nil)
}

func (c *connection) closeStream() {
	if s := c.stream; s != nil {
		if s.played == nil {
			s.begin(0)
		}
		s.take(&replay.Line{Event: &events.Close{Header: s.now("close"), Cut: c.cutting.Load()}}, nil)
	}
}
