package rotate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// retryPause is how long a Queue leaves alone an output that has failed.
	retryPause = time.Second
	// blockedAfter is how long a write may take before nobody waits for it any more.
	blockedAfter = 2 * time.Second
)

var errTruncated = errors.New("another program truncated the file")

// A Break is a place where the lines do not follow on from those before.
type Break struct {
	// NewFile is true at the start of every file but the first.
	NewFile bool
	// Lost is how many lines are missing here.
	Lost int
}

// Hooks tie a [Queue] to its writers. Any may be nil.
type Hooks struct {
	// Resume returns the whole lines with which to go on after a break. It runs on
	// the queue's goroutine, and must not write to the queue.
	Resume func(Break) []byte
	// Pause is held around Resume. If the writers hold it too while they change their
	// state and write, then what Resume sees is the state at exactly that place.
	Pause sync.Locker
	// Dropped is told of lines that will not be written. Write may be what calls it.
	Dropped func(lines int)
}

// A Queue writes lines to a [File] in the background, and drops them when the
// file fails or falls behind. It is safe for concurrent use.
type Queue struct {
	hooks    Hooks
	file     *File
	capacity int
	// wake, closing and done signal to and from the queue's goroutine.
	wake, closing, done chan struct{}
	closeOnce           sync.Once

	mu      sync.Mutex
	waiting []byte
	// writing is the lines that the queue's goroutine has taken and not yet written.
	writing int
	// taken is when it last took any.
	taken time.Time
	// owed is the break that is yet to be written. Until it is, lines are dropped.
	owed    Break
	dropped int
	closed  bool
}

// NewQueue takes over f, which [Queue.Close] closes. At most capacity bytes wait,
// or one write of any size.
func NewQueue(f *File, capacity int, hooks Hooks) *Queue {
	if hooks.Pause == nil {
		hooks.Pause = new(sync.Mutex)
	}
	q := &Queue{hooks: hooks, file: f, capacity: capacity, wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{})}
	go q.run()
	return q
}

// Write copies whole lines to the queue, or drops them. It never waits or fails.
func (q *Queue) Write(lines []byte) (int, error) {
	q.mu.Lock()
	fits := len(q.waiting) == 0 || len(q.waiting)+len(lines) <= q.capacity
	if fits && q.owed == (Break{}) && !q.closed {
		q.waiting = append(q.waiting, lines...)
		q.mu.Unlock()
	} else {
		q.dropAndUnlock(count(lines))
	}
	q.Reopen()
	return len(lines), nil
}

// WaitForRoom holds back a writer that can afford it, while the queue is over half full
// and its file is busy but not blocked. The caller must not hold Pause.
func (q *Queue) WaitForRoom() {
	for q.crowded() {
		time.Sleep(10 * time.Millisecond)
	}
}

func (q *Queue) crowded() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) > q.capacity/2 && time.Since(q.taken) < blockedAfter
}

// Reopen has the queue look at its file, and go on in a new one if it was moved.
func (q *Queue) Reopen() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func count(lines []byte) int { return bytes.Count(lines, []byte("\n")) }

func (q *Queue) dropAndUnlock(lines int) {
	q.owed.Lost += lines
	q.dropped += lines
	q.mu.Unlock()
	if q.hooks.Dropped != nil && lines > 0 {
		q.hooks.Dropped(lines)
	}
}

func (q *Queue) run() {
	defer close(q.done)
	var batch []byte
	for failing, last := false, false; !last; {
		wake, retry := q.wake, (<-chan time.Time)(nil)
		if failing {
			wake, retry = nil, time.After(retryPause)
		}
		select {
		case <-wake:
		case <-retry:
		case <-q.closing:
			last = true
		}
		err := q.flush(&batch)
		if err != nil && !failing {
			q.file.config.Log.Error("cannot write, so lines are dropped until that works again", "error", err)
		}
		failing = err != nil
	}
}

// flush writes the waiting lines, and then the break that follows them, if any.
// The batch is a buffer to reuse.
func (q *Queue) flush(batch *[]byte) error {
	f := q.file
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	if f.path != "" {
		if size, moved := f.stat(); size < f.size && !moved {
			f.size, f.uncounted = size, 0
			q.fail(Break{NewFile: true})
			return errTruncated
		}
	}
	q.mu.Lock()
	owed, pending := q.owed, len(q.waiting)
	q.mu.Unlock()
	var head []byte
	var at Break
	due := f.due(pending)
	if !due && owed == (Break{}) {
		q.take(batch, false)
	} else {
		q.hooks.Pause.Lock()
		at = q.take(batch, true)
		if at.NewFile = at.NewFile || due; q.hooks.Resume != nil {
			head = q.hooks.Resume(at)
		}
		q.hooks.Pause.Unlock()
	}

	err := f.append(*batch)
	if err == nil {
		q.mu.Lock()
		q.writing = 0
		q.mu.Unlock()
		if due {
			err = f.next(len(head))
		}
	}
	if err == nil {
		err = f.append(head)
	}
	if err != nil {
		q.fail(at)
	} else if at.NewFile && int64(len(head)) > f.config.Size/2 {
		f.uncounted = f.size // or else files would hold little but their first lines
	}
	return err
}

// take swaps the waiting lines into batch. To resume, it also takes the break
// that is owed, so that lines are accepted again.
func (q *Queue) take(batch *[]byte, resume bool) (owed Break) {
	q.mu.Lock()
	defer q.mu.Unlock()
	*batch, q.waiting = q.waiting, (*batch)[:0]
	q.writing, q.taken = count(*batch), time.Now()
	if resume {
		owed, q.owed = q.owed, Break{}
	}
	return owed
}

// fail drops all that is not written, since it would follow a hole unannounced,
// and owes again the break that was not written.
func (q *Queue) fail(unwritten Break) {
	q.mu.Lock()
	lines := q.writing + count(q.waiting)
	q.writing, q.waiting = 0, q.waiting[:0]
	q.owed.NewFile = q.owed.NewFile || unwritten.NewFile
	q.owed.Lost += unwritten.Lost
	q.dropAndUnlock(lines)
}

// Close writes what is waiting, until ctx is done, and closes the file. The error
// says how many lines were ever dropped, if any. The caller must not hold Pause.
func (q *Queue) Close(ctx context.Context) error {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.closeOnce.Do(func() { close(q.closing) })
	select {
	case <-q.done:
	case <-ctx.Done():
		q.fail(Break{})
	}
	_ = q.file.Close(ctx) // a compression that is cut short is redone at the next rotation
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped > 0 {
		return fmt.Errorf("%d lines were not written", q.dropped)
	}
	return nil
}
