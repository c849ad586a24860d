package ingest

import (
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/text/lines"
)

const (
	// tickInterval is how often a silent engine's clock moves, and the recording is flushed.
	tickInterval = time.Second
	// badLine is the reason label of a line that could not be played.
	badLine = "bad_event"
)

// A connection carries one stream at a time.
type connection struct {
	*server
	lines *lines.Reader
	// complaints keeps an engine that gets every line wrong from flooding the log.
	complaints rate.Sometimes
	bad        int

	// mu is shared with the ticker.
	mu     sync.Mutex
	stream *stream
}

// take plays what src sends, until it ends.
func (s *server) take(src io.Reader) {
	c := &connection{
		server:     s,
		lines:      lines.NewReader(src, "connection", events.MaxLine),
		complaints: rate.Sometimes{First: 10, Interval: 10 * time.Second},
	}
	done := make(chan struct{})
	var ticker sync.WaitGroup
	ticker.Go(func() { c.tickUntil(done) })
	c.read()
	close(done)
	ticker.Wait()
	c.closeStream()
	s.recorder.flush()
}

func (c *connection) read() {
	for {
		line, err := c.lines.Next()
		if err != nil && !errors.Is(err, lines.ErrTooLong) {
			if !errors.Is(err, io.EOF) {
				c.log.Warn("cannot read from an engine", "error", err)
			}
			return
		}
		c.mu.Lock()
		if err != nil {
			c.refuse(errors.Unwrap(err))
		} else if err := c.play(line); err != nil {
			c.refuse(err)
		}
		c.mu.Unlock()
	}
}

func (c *connection) play(line []byte) error {
	event, err := events.Parse(line)
	if errors.Is(err, events.ErrSyntax) && c.lines.Unterminated() {
		return errors.New("the connection ended in the middle of the line")
	}
	if err != nil {
		return err
	}
	if c.stream != nil && event.StreamID() != c.stream.header.Stream {
		return errors.New("the line is of another stream: each engine needs its own connection")
	}
	if header, ok := event.(*events.Engine); ok {
		c.closeStream()
		c.stream = c.openStream(header)
		return nil
	}
	if c.stream == nil {
		return errors.New(`an "engine" line must come first`)
	}
	err = c.stream.play(event, line)
	if _, ok := event.(*events.Close); ok {
		c.closeStream()
	}
	return err
}

func (c *connection) refuse(cause error) {
	log := c.log
	if c.stream != nil {
		log = c.stream.log
	}
	c.bad++
	c.complaints.Do(func() { log.Warn("bad line", "line", c.lines.Line(), "cause", cause, "so_far", c.bad) })
	if c.stream == nil || !c.stream.countBadLine() {
		c.tel.Dropped(badLine, 1)
	}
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
		c.mu.Lock()
		if c.stream != nil {
			c.stream.tick()
		}
		c.mu.Unlock()
		c.recorder.flush()
	}
}

func (c *connection) closeStream() {
	if c.stream != nil {
		c.stream.close()
		c.stream = nil
	}
}
