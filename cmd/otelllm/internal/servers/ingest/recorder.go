package ingest

import (
	"context"
	"fmt"
	"time"

	json "github.com/goccy/go-json"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/rotate"
)

const (
	// maxUnwritten is the bytes that may wait for the recording's file.
	maxUnwritten = 16 << 20
	// closeTimeout is how long a stop waits for that file.
	closeTimeout = 2 * time.Second
	// dropUnwritten is the reason label of a line that is missing from the recording.
	dropUnwritten = "recording_line"
)

// A recorder saves the lines that the session takes, so that a replay of them gives
// the same metrics. It never waits. The server's lock guards it, and a nil one does nothing.
type recorder struct {
	queue   *rotate.Queue
	session *replay.Session
	recaps  int
	scratch []byte
}

// record makes the server save its lines in file.
func (s *server) record(file *rotate.File) {
	s.recorder = &recorder{session: s.session}
	s.recorder.queue = rotate.NewQueue(file, maxUnwritten, rotate.Hooks{
		Pause:   &s.mu,
		Resume:  s.recorder.recap,
		Dropped: func(lines int) { s.tel.Dropped(dropUnwritten, lines) },
	})
}

// save adds an event to a stream. If text is not nil, it is the event as its
// engine wrote it, which is cheaper to copy and keeps the fields unknown to us.
func (r *recorder) save(stream int, event events.Event, text []byte) {
	if r != nil {
		r.scratch = appendLine(r.scratch[:0], stream, event, text)
		_, _ = r.queue.Write(r.scratch) // the queue counts what it drops
	}
}

// recap returns the lines with which a file can be replayed from this place on.
func (r *recorder) recap(at rotate.Break) []byte {
	r.recaps++
	head := events.Recap{Instant: events.Instant{Header: events.Header{Type: "recap"}}, Number: r.recaps, Missing: at.Lost}
	var lines []byte
	r.session.Recap(func(stream int, event events.Event) {
		head.Lines++
		lines = appendLine(lines, stream, event, nil)
	})
	return append(appendLine(nil, 0, &head, nil), lines...)
}

func appendLine(lines []byte, stream int, event events.Event, text []byte) []byte {
	if text == nil {
		text, _ = json.Marshal(event) // valid events hold nothing that JSON cannot
	}
	// The field goes last, where it overrides any that the line has.
	return fmt.Appendf(append(lines, text[:len(text)-len("}")]...), `,"stream_id":%d}`+"\n", stream)
}

func (r *recorder) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return r.queue.Close(ctx)
}
