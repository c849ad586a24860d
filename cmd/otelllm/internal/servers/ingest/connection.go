package ingest

import (
	"errors"
	"io"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/text/lines"
)

const (
	// pollInterval is how often a connection that waits looks whether it may go on.
	pollInterval = 10 * time.Millisecond
	// syncTimeout is how long a sync waits for an engine whose clock is behind ours.
	syncTimeout = 10 * time.Second
)

// A connection carries one stream at a time.
type connection struct {
	*server
	conn   io.ReadWriter
	reader *replay.Reader
	// log names the engine, once that is known.
	log *slog.Logger
	// complaints keeps an engine that gets every line wrong from flooding the log.
	complaints rate.Sometimes

	// The server's lock guards the rest. heard is true once a line has been taken.
	heard    bool
	badLines int
	stream   *stream
	// awoke is the time of the latest read or tick, which saves reading the clock for each line.
	awoke time.Time
}

// connect returns nil if too many connections are open.
func (s *server) connect(conn io.ReadWriter) (c *connection) {
	s.locked(func() {
		if len(s.connections) < replay.MaxStreams {
			c = &connection{server: s, conn: conn, log: s.log, complaints: rate.Sometimes{First: 10, Interval: 10 * time.Second}}
			s.connections = append(s.connections, c)
		}
	})
	return c
}

// Read goes no faster than the recording is written.
func (c *connection) Read(p []byte) (int, error) {
	c.await(c.recorder.hasRoom)
	defer c.locked(func() { c.awoke = time.Now() })
	return c.conn.Read(p)
}

// run plays what the connection sends, until it ends.
func (c *connection) run() {
	c.reader = replay.NewReader(lines.NewReader(c, "connection", events.MaxLine))
	// Parsing is most of the work, and there connections do not wait for each other.
	line, err := c.reader.Next()
	for ; err == nil; line, err = c.reader.Next() {
		switch e := line.Event.(type) {
		case *events.Sync:
			c.awaitPlayed(time.Unix(0, 0).Add(e.T.Duration()))
		case *events.Key:
			c.locked(func() { c.heard = true })
			_, _ = io.WriteString(c.conn, c.fingerprintKey+"\n") // the next read finds a broken connection
		default:
			c.locked(func() { c.play(line) })
		}
	}
	if !errors.Is(err, io.EOF) {
		c.log.Warn("cannot read from an engine", "error", err)
	}
	c.locked(func() {
		c.connections = slices.DeleteFunc(c.connections, func(other *connection) bool { return other == c })
		c.closeStream()
	})
}

// awaitPlayed waits until all engines have been played up to t, or for syncTimeout.
func (c *connection) awaitPlayed(t time.Time) {
	deadline := time.Now().Add(syncTimeout)
	c.await(func() bool {
		c.heard = true
		unheard := slices.ContainsFunc(c.connections, func(c *connection) bool { return !c.heard })
		return !unheard && c.session.HasPlayed(t) || time.Now().After(deadline)
	})
}

// await returns once ready, which is called with the lock held.
func (s *server) await(ready func() bool) {
	for done := false; ; time.Sleep(pollInterval) {
		s.locked(func() { done = ready() })
		if done {
			return
		}
	}
}

func (c *connection) play(line *replay.Line) {
	c.heard = true
	err := c.admit(line)
	if err == nil {
		return
	}
	c.complain(*line, err)
	if s := c.stream; s != nil && s.played != nil {
		// The line cannot be saved, and this counts it in a way that a replay repeats.
		s.take(&replay.Line{Event: &events.Lost{Header: s.now("lost"), Lines: 1, Reason: replay.DropBad}}, nil)
	} else {
		c.tel.Dropped(replay.DropBad, 1)
	}
}

// admit gives a line to its stream, or returns why the stream will not see it.
func (c *connection) admit(line *replay.Line) error {
	if c.reader.CutOff(line.Fault) {
		return errors.New("the connection ended in the middle of the line")
	} else if line.Event == nil {
		return line.Fault
	}
	s, head, text := c.stream, line.Event.Head(), c.reader.Text
	switch header, isEngine := line.Event.(*events.Engine); {
	case s != nil && head.Stream != s.given:
		return errors.New("the line is of another stream: each process needs its own connection")
	case head.Type == "recap":
		return errors.New("a rotated recording is for otelllm replay")
	case isEngine:
		c.closeStream()
		c.openStream(header)
		return line.Fault
	case s == nil:
		return errors.New(`an "engine" line must come first`)
	case s.played == nil && head.Untimed:
		return line.Fault
	case head.ByIngest:
		head.ByIngest, text = false, nil // that was another ingest's
	}
	s.take(line, text)
	return nil
}

func (c *connection) complain(line replay.Line, cause error) {
	if notice, ok := errors.AsType[replay.Notice](cause); ok {
		c.log.Warn(string(notice))
		return
	}
	c.badLines++
	c.complaints.Do(func() { c.log.Warn("bad line", "line", line.Number, "cause", cause, "so_far", c.badLines) })
}
