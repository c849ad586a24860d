package live

import (
	"context"
	"fmt"
	"io"
	"log"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// maxLogWaiting is about a thousand lines.
	maxLogWaiting   = 128 << 10
	logCloseTimeout = time.Second
	// logLine is the reason label of a line of the log that was dropped.
	logLine = "log_line"
)

// A Stderr is the way to a log that never makes its writers wait.
type Stderr struct {
	io.Writer
	queue *rotate.Queue
	tel   atomic.Pointer[setup.Telemetry]
}

// NewStderr returns a Stderr that writes to w until [Run] returns.
func NewStderr(w io.Writer) *Stderr {
	s := new(Stderr)
	s.queue = rotate.NewQueue(rotate.Stream(w), maxLogWaiting, rotate.Hooks{
		Resume: func(b rotate.Break) []byte {
			return fmt.Appendf(nil, "level=WARN msg=\"log lines were dropped here\" count=%d\n", b.Lost)
		},
		Dropped: func(lines int) {
			if tel := s.tel.Load(); tel != nil {
				tel.Dropped(logLine, lines)
			}
		},
	})
	s.Writer = s.queue
	return s
}

// takeOver also gives s the standard logger's lines, where OpenTelemetry and
// net/http report their errors.
func (s *Stderr) takeOver() (release func()) {
	before := log.Writer()
	log.SetOutput(s)
	return func() {
		log.SetOutput(before)
		ctx, cancel := context.WithTimeout(context.Background(), logCloseTimeout)
		defer cancel()
		_ = s.queue.Close(ctx) // there is nowhere left to say what was lost
	}
}
