package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	json "github.com/goccy/go-json"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/rotate"
)

const (
	// maxUnwritten is the bytes that may wait for the recording's file.
	maxUnwritten = 16 << 20
	// retryPause is how long a file that has failed is left alone.
	retryPause = time.Second
	// blockedAfter is how long a write may take before nobody waits for it any more.
	blockedAfter = 2 * time.Second
	// dropUnwritten is the reason label of a line that is missing from the recording.
	dropUnwritten = "recording_line"
)

// A recorder saves the lines that the session takes, so that a replay of them gives the
// same metrics. Its own goroutine writes them. A nil one does nothing.
type recorder struct {
	*server
	file *rotate.File
	wake chan struct{}
	stop func()
	done chan struct{}

	// The server's lock guards the rest, so a recap tells of exactly its place in the file.
	waiting []byte
	// room is how many bytes may wait.
	room int64
	// taken is when the goroutine last began a write, with the file in order.
	taken time.Time
	// broken is true from a hole until the recap that says how many lines are missing.
	broken                   bool
	missing, dropped, recaps int
}

// record makes the server save its lines in file.
func (s *server) record(file *rotate.File) {
	ctx, stop := context.WithCancel(context.Background())
	s.recorder = &recorder{server: s, file: file, room: maxUnwritten, wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	go s.recorder.run(ctx)
}

// save adds an event to a stream, and never waits. If text is not nil, it is the event as
// its engine wrote it, which is cheaper to copy and keeps the fields unknown to us.
func (r *recorder) save(stream int64, event events.Event, text []byte) {
	if r == nil {
		return
	}
	if r.broken || int64(len(r.waiting)) > r.room {
		r.drop(1)
	} else {
		r.waiting = appendLine(r.waiting, stream, event, text)
	}
	r.nudge()
}

func (r *recorder) drop(lines int) {
	r.broken, r.missing, r.dropped = true, r.missing+lines, r.dropped+lines
	r.tel.Dropped(dropUnwritten, lines)
}

// nudge has the goroutine look at the lines and at its file, which may have been moved.
func (r *recorder) nudge() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// awaitRoom keeps a burst from leaving a hole, unless the file is blocked or failing.
func (r *recorder) awaitRoom() {
	for crowded := r != nil; crowded; {
		r.locked(func() { crowded = len(r.waiting) > maxUnwritten/2 && time.Since(r.taken) < blockedAfter })
		if crowded {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func (r *recorder) run(ctx context.Context) {
	defer close(r.done)
	var batch []byte
	for failing, last := false, false; !last; {
		wake, retry := r.wake, (<-chan time.Time)(nil)
		if failing {
			wake, retry = nil, time.After(retryPause)
		}
		select {
		case <-wake:
		case <-retry:
		case <-ctx.Done():
			last = true
		}
		err := r.flush(&batch, failing)
		if err != nil && !failing {
			r.log.Error("cannot write --events-out", "error", err)
		}
		failing = err != nil
	}
}

// flush writes the waiting lines and then, after a hole or in a new file, a recap. The
// batch is a buffer to reuse.
func (r *recorder) flush(batch *[]byte, failing bool) (err error) {
	var recap []byte
	var missing int
	// Lines that follow on from nothing cannot be replayed.
	dropWaiting := func() {
		r.drop(bytes.Count(r.waiting, []byte("\n")))
		r.waiting = nil
	}
	due, truncated := r.file.Due(), r.file.Truncated()
	r.locked(func() {
		if truncated {
			dropWaiting()
		}
		if !failing {
			r.taken = time.Now()
		}
		r.room = maxUnwritten
		*batch, r.waiting = r.waiting, (*batch)[:0]
		if due || r.broken {
			recap, missing = r.recap(), r.missing
			r.broken, r.missing = false, 0
		}
	})
	if err = r.file.Append(*batch); err == nil {
		*batch = (*batch)[:0]
		if due {
			err = r.file.Begin(recap)
		} else {
			err = r.file.Append(recap)
		}
	}
	if err != nil {
		r.locked(func() {
			*batch, r.waiting = nil, append(*batch, r.waiting...) // for the next try
			// What piles up meanwhile has no recap within it, and so must go into one file.
			r.room = min(r.room, r.file.Spare())
			if recap != nil {
				r.missing, r.recaps = r.missing+missing, r.recaps-1
				dropWaiting()
			}
		})
	}
	return err
}

// recap returns the lines with which a file can be replayed from this place on.
func (r *recorder) recap() []byte {
	r.recaps++
	head := events.Recap{Number: r.recaps, Missing: r.missing}
	head.Type = "recap"
	var lines []byte
	r.session.Recap(func(stream int64, event events.Event) {
		head.Lines++
		lines = appendLine(lines, stream, event, nil)
	})
	return append(appendLine(nil, 0, &head, nil), lines...)
}

func appendLine(lines []byte, stream int64, event events.Event, text []byte) []byte {
	if text == nil {
		text, _ = json.Marshal(event) // valid events hold nothing that JSON cannot
	}
	// The field goes last, where it overrides any that the line has.
	return fmt.Appendf(append(lines, text[:len(text)-len("}")]...), `,"stream_id":%d}`+"\n", stream)
}

// close writes what is waiting, and returns an error if the recording lacks any line.
func (r *recorder) close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), blockedAfter)
	defer cancel()
	r.stop()
	select {
	case <-r.done:
	case <-ctx.Done():
		return errors.New("its last lines were not written, since the file is blocked")
	}
	_ = r.file.Close(ctx) // a compression that is cut short is redone at the next rotation
	r.locked(func() {
		if lost := r.dropped + bytes.Count(r.waiting, []byte("\n")); lost > 0 {
			err = fmt.Errorf("%d lines were not written", lost)
		}
	})
	return err
}
