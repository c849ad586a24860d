package live

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	maxLogLines     = 1024
	logCloseTimeout = time.Second
)

// A Stderr is the way to a log that never makes its writers wait.
type Stderr struct {
	// lines ends with nil, after which done is closed.
	lines chan []byte
	done  chan struct{}
	// untold counts the dropped lines that the log has yet to mention.
	untold atomic.Int64
	tel    atomic.Pointer[setup.Telemetry]
}

// NewStderr returns a Stderr that writes to w until [Run] returns.
func NewStderr(w io.Writer) *Stderr {
	s := &Stderr{lines: make(chan []byte, maxLogLines), done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for line := <-s.lines; line != nil; line = <-s.lines {
			if _, err := w.Write(line); err != nil {
				s.drop()
			} else if len(s.lines) == 0 && s.untold.Load() > 0 {
				fmt.Fprintf(w, "level=WARN msg=\"log lines were dropped here\" count=%d\n", s.untold.Swap(0))
			}
		}
	}()
	return s
}

func (s *Stderr) Write(line []byte) (int, error) {
	select {
	case s.lines <- bytes.Clone(line):
	default:
		s.drop()
	}
	return len(line), nil
}

func (s *Stderr) drop() {
	s.untold.Add(1)
	if tel := s.tel.Load(); tel != nil {
		tel.Dropped("log_line", 1)
	}
}

// takeOver also gives s the standard logger's lines, where OpenTelemetry and
// net/http report their errors.
func (s *Stderr) takeOver() (release func()) {
	before := log.Writer()
	log.SetOutput(s)
	return func() {
		log.SetOutput(before)
		go func() { s.lines <- nil }()
		select {
		case <-s.done:
		case <-time.After(logCloseTimeout): // there is nowhere left to say what was lost
		}
	}
}
