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
)

// A recorder saves the lines that the session takes, so that a replay of them gives the
// same metrics. Its own goroutine writes them. A nil one does nothing.
type recorder struct {
	*server
	file       *rotate.File
	wake, done chan struct{}
	stop       func()

	// The goroutine has written recaps that tell of told dropped lines, and reuses spare.
	recaps, told int
	spare        []byte

	// The server's lock guards the rest, so a recap tells of exactly its place in the file.
	waiting []byte
	// room is how many bytes may wait.
	room int64
	// taken is when the goroutine last took the lines that waited.
	taken time.Time
	// broken is true from a hole until the recap that says how many lines are missing.
	broken  bool
	dropped int
}

// record makes the server save its lines in file.
func (s *server) record(file *rotate.File) {
	ctx, stop := context.WithCancel(context.Background())
	s.recorder = &recorder{server: s, file: file, room: maxUnwritten, wake: make(chan struct{}, 1), done: make(chan struct{}), stop: stop}
	go s.recorder.run(ctx)
}

// save adds an event, and never waits. If text is not nil, it is the event as its engine
// wrote it, which is cheaper to copy and keeps the fields unknown to us.
func (r *recorder) save(event events.Event, text []byte) {
	switch {
	case r == nil:
		return
	case r.broken || int64(len(r.waiting)) > r.room:
		r.drop(1)
	case text == nil:
		r.waiting = appendLine(r.waiting, event)
	default: // The field goes last, where it overrides any that the line has.
		r.waiting = fmt.Appendf(append(r.waiting, text[:len(text)-len("}")]...), `,"stream_id":%d}`+"\n", event.Head().Stream)
	}
	r.nudge()
}

func appendLine(lines []byte, event events.Event) []byte {
	text, _ := json.Marshal(event) // valid events hold nothing that JSON cannot
	return append(append(lines, text...), '\n')
}

func (r *recorder) drop(lines int) {
	r.broken, r.dropped = true, r.dropped+lines
	r.tel.Dropped("recording_line", lines)
}

// dropWaiting is for lines that follow on from nothing, and so cannot be replayed.
func (r *recorder) dropWaiting() {
	r.drop(bytes.Count(r.waiting, []byte("\n")))
	r.waiting = nil
}

// nudge has the goroutine look at the lines and at its file, which may have been moved.
func (r *recorder) nudge() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// hasRoom is false while a burst could leave a hole, unless the file is blocked or failing.
func (r *recorder) hasRoom() bool {
	return r == nil || len(r.waiting) <= maxUnwritten/2 || time.Since(r.taken) >= blockedAfter
}

func (r *recorder) run(ctx context.Context) {
	defer close(r.done)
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
		err := r.flush(failing)
		if err != nil && !failing {
			r.log.Error("cannot write --events-out", "error", err)
		}
		failing = err != nil
	}
}

// flush writes the waiting lines and then, after a hole or in a new file, a recap.
func (r *recorder) flush(failing bool) (err error) {
	var lines, recap []byte
	due, truncated, told := r.file.Due(), r.file.Truncated(), r.told
	r.locked(func() {
		if truncated {
			r.dropWaiting()
		}
		if !failing {
			r.taken = time.Now()
		}
		lines, r.waiting, r.spare, r.room = r.waiting, r.spare, nil, maxUnwritten
		if due || r.broken {
			recap, told, r.broken = r.recap(), r.dropped, false
		}
	})
	if err = r.file.Append(lines); err == nil {
		lines, r.spare = nil, lines[:0]
		if due {
			err = r.file.Begin(recap)
		} else {
			err = r.file.Append(recap)
		}
	}
	if err != nil {
		r.locked(func() {
			// What piles up until the next try has no recap within it, and so must go into one file.
			r.waiting, r.room = append(lines, r.waiting...), min(r.room, r.file.Spare())
			if recap != nil {
				r.dropWaiting()
			}
		})
	} else if recap != nil {
		r.recaps, r.told = r.recaps+1, told
	}
	return err
}

// recap returns the lines with which a file can be replayed from this place on.
func (r *recorder) recap() []byte {
	open := r.session.Recap()
	lines := appendLine(nil, &events.Recap{Header: events.Header{Type: "recap"}, Number: r.recaps + 1, Lines: len(open), Missing: r.dropped - r.told})
	for _, event := range open {
		lines = appendLine(lines, event)
	}
	return lines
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
