package ingest

import (
	"errors"
	"io"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/text/lines"
)

const (
	// tickInterval is how often a connection looks whether its process is silent.
	tickInterval = 250 * time.Millisecond
	// A sync looks at the engines every syncInterval. It gives up on one whose
	// clock is behind ours after syncTimeout.
	syncInterval = 10 * time.Millisecond
	syncTimeout  = 10 * time.Second
)

// A connection carries one stream at a time.
type connection struct {
	*server
	conn  io.ReadWriter
	lines *lines.Reader
	// log names the engine, once that is known.
	log *slog.Logger
	// complaints keeps an engine that gets every line wrong from flooding the log.
	complaints rate.Sometimes
	badLines   int
	// stream is set by the reading goroutine alone, under the server's lock.
	stream *stream
	// heard takes the connection out of the server's count of those that are unheard.
	heard func()
}

func (s *server) connect(conn io.ReadWriter) *connection {
	s.unheard.Add(1)
	c := &connection{server: s, conn: conn, log: s.log, complaints: rate.Sometimes{First: 10, Interval: 10 * time.Second}}
	c.heard = sync.OnceFunc(func() { s.unheard.Add(-1) })
	c.lines = lines.NewReader(c, "connection", events.MaxLine)
	return c
}

// Read goes no faster than the recording is written.
func (c *connection) Read(p []byte) (int, error) {
	c.recorder.awaitRoom()
	return c.conn.Read(p)
}

// run plays what the connection sends, until it ends.
func (c *connection) run() {
	defer c.heard()
	done := make(chan struct{})
	var ticker sync.WaitGroup
	ticker.Go(func() { c.tickUntil(done) })
	c.read()
	close(done)
	ticker.Wait()
	c.locked(c.closeStream)
}

// locked calls f with the lock held. A fault of ours costs only that call, since
// under otelllm run this process must outlive the engine.
func (s *server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			s.tel.Dropped(replay.DropBad, 1)
			s.panics.Do(func() { s.log.Error("a fault in ingest cost a line", "fault", fault, "stack", string(debug.Stack())) })
		}
	}()
	f()
}

func (c *connection) read() {
	for {
		text, err := c.lines.Next()
		line := events.Line{Number: c.lines.Line(), Size: len(text)}
		switch {
		case err == nil:
			// Most of the work is here, where connections do not wait for each other.
			line.Event, line.Fault = events.Parse(text, replay.Types)
		case errors.Is(err, lines.ErrTooLong):
			line.Fault = errors.Unwrap(err)
		case errors.Is(err, io.EOF):
			return
		default:
			c.log.Warn("cannot read from an engine", "error", err)
			return
		}
		switch e := line.Event.(type) {
		case *events.Sync:
			c.heard()
			c.awaitPlayed(time.Unix(0, 0).Add(e.Time()))
		case *events.Key:
			_, _ = io.WriteString(c.conn, c.fingerprintKey+"\n") // the next read finds a broken connection
		default:
			c.locked(func() {
				if err := c.play(line, text); err != nil {
					c.refuse(line, err)
				}
			})
		}
		c.heard()
	}
}

// awaitPlayed waits until all engines have been played up to t, or for syncTimeout.
func (s *server) awaitPlayed(t time.Time) {
	for played, deadline := false, time.Now().Add(syncTimeout); !played && time.Now().Before(deadline); {
		time.Sleep(syncInterval)
		s.locked(func() { played = s.unheard.Load() == 0 && s.session.HasPlayed(t) })
	}
}

// play gives a line to its stream, or returns why the stream will not see it.
func (c *connection) play(line events.Line, text []byte) error {
	switch {
	case errors.Is(line.Fault, events.ErrSyntax) && c.lines.Unterminated():
		return errors.New("the connection ended in the middle of the line")
	case line.Event == nil:
		return line.Fault
	case c.stream != nil && line.Event.Head().Stream != c.stream.header.Stream:
		return errors.New("the line is of another stream: each process needs its own connection")
	}
	switch e := line.Event.(type) {
	case *events.Recap:
		return errors.New("a rotated recording is for otelllm replay")
	case *events.Engine:
		c.closeStream()
		c.openStream(e)
		return line.Fault
	}
	head := line.Event.Head()
	switch {
	case c.stream == nil:
		return errors.New(`an "engine" line must come first`)
	case c.stream.played == nil && head.Untimed:
		return line.Fault
	case head.ByIngest:
		head.ByIngest, text = false, nil // that was another ingest's
	}
	c.stream.take(line, text)
	if c.stream.closed {
		c.closeStream()
	}
	return nil
}

// refuse counts a line that cannot be saved, in a way that a replay repeats.
func (c *connection) refuse(line events.Line, cause error) {
	c.complain(line, cause)
	if s := c.stream; s != nil && s.played != nil {
		s.take(events.Line{Event: &events.Lost{Instant: s.now("lost"), Lines: 1, Reason: replay.DropBad}}, nil)
	} else {
		c.tel.Dropped(replay.DropBad, 1)
	}
}

func (c *connection) complain(line events.Line, cause error) {
	if notice, ok := errors.AsType[replay.Notice](cause); ok {
		c.log.Warn(string(notice))
		return
	}
	c.badLines++
	c.complaints.Do(func() { c.log.Warn("bad line", "line", line.Number, "cause", cause, "so_far", c.badLines) })
}

func (c *connection) tickUntil(done <-chan struct{}) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		c.locked(func() {
			if c.stream != nil {
				c.stream.tick()
			}
		})
	}
}
