package historyfile

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// A larger segment has less footer for each row, but costs more to write again.
	segmentRequests = 5000
	segmentSteps    = 15000
	segmentBytes    = 4 << 20
	// segmentsInBound keeps small the share of a small history that is deleted at once.
	segmentsInBound = 16
	// backlogBytes bounds the segments that wait for a disk that is slow or full.
	backlogBytes = 64 << 20

	day = 24 * time.Hour
)

// A Writer adds one process's records to a history.
type Writer struct {
	dir     string
	bound   int64
	process Process
	// id is in the names of its files.
	id string
	// sampled keeps the records' weights. A live history has every record, so each stands for itself.
	sampled bool

	// mu guards what Add changes, and is never held during I/O.
	mu sync.Mutex
	// segments are yet to be written for good. A day has at most one that is not sealed.
	segments []*segment
	numbered int
	// latest is the end of the last record that had one.
	latest time.Time

	// flushing guards the rest.
	flushing sync.Mutex
	encoders map[Table]*encoder
	// untrimmed counts the bytes that were written since the folder was last measured.
	untrimmed int64
	lock      *os.File
}

// A segment is the records of some minutes.
type segment struct {
	day             time.Time
	name            string
	requests, steps pack.Buffer
	engines         map[string]*spans.Engine
	losses          []spans.Loss
	// changes counts all that was added, and saved is how much of that is on disk.
	changes, saved int
	firstEnd, last time.Time
	sealed         bool
}

func (s *segment) bytes() int { return len(s.requests.Bytes) + len(s.steps.Bytes) }

// NewWriter returns a writer that keeps the folder within a bound, unless that is 0.
func NewWriter(dir string, bound int64, process Process) *Writer {
	id := strings.ToLower(rand.Text()[:16])
	process.Instance = cmp.Or(process.Instance, id)
	return &Writer{dir: dir, bound: bound, process: process, id: id, untrimmed: bound, encoders: map[Table]*encoder{}}
}

// Add keeps a record for the next [Writer.Flush], and reports whether it has filled a
// segment. It does no I/O, and is safe from any goroutine.
func (w *Writer) Add(record spans.Record) (filled bool) {
	engine, _, end := spans.Extent(record)
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.segmentFor(end)
	s.changes++
	switch r := record.(type) {
	case *spans.Loss:
		loss := *r
		loss.Start, loss.End = cmp.Or(loss.Start, w.latest), cmp.Or(loss.End, w.latest)
		s.losses = spans.AppendLoss(s.losses, loss)
	case *spans.Engine:
		s.engines[r.Run] = r
	case *spans.Request:
		s.requests.Append(r)
	case *spans.Step:
		s.steps.Append(r)
		s.engines[engine.Run] = cmp.Or(s.engines[engine.Run], engine)
	}
	s.sealed = s.requests.Count >= segmentRequests || s.steps.Count >= segmentSteps || s.bytes() >= segmentBytes ||
		w.bound > 0 && int64(s.bytes()) >= w.bound/segmentsInBound
	return s.sealed
}

// segmentFor puts a record that has no end with the one before it.
func (w *Writer) segmentFor(end time.Time) *segment {
	if end = cmp.Or(end, w.latest); end.IsZero() {
		end = time.Now()
	}
	end = end.UTC()
	w.latest = end
	for _, s := range slices.Backward(w.segments) {
		if !s.sealed && s.day.Equal(end.Truncate(day)) {
			s.last = spans.Later(s.last, end)
			return s
		}
	}
	w.numbered++
	s := &segment{
		day: end.Truncate(day), name: fmt.Sprintf("%s-%s-%d", end.Format("150405"), w.id, w.numbered),
		engines: map[string]*spans.Engine{}, firstEnd: end, last: end,
	}
	waiting := 0
	for _, earlier := range w.segments {
		waiting += earlier.bytes()
	}
	for waiting > backlogBytes {
		oldest := w.segments[0]
		w.segments, waiting = slices.Delete(w.segments, 0, 1), waiting-oldest.bytes()
		unsaved := min(oldest.changes-oldest.saved, oldest.requests.Count+oldest.steps.Count)
		for _, loss := range append(oldest.losses, spans.Loss{Reason: spans.LossHistory, Count: int64(unsaved), Start: oldest.firstEnd, End: oldest.last}) {
			s.losses = spans.AppendLoss(s.losses, loss)
		}
	}
	w.segments = append(w.segments, s)
	return s
}

// Flush writes all that was added before it. What it cannot write waits for the next call.
func (w *Writer) Flush() error {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	w.mu.Lock()
	due := slices.Clone(w.segments)
	w.mu.Unlock()
	for _, s := range due {
		w.mu.Lock()
		s.sealed = s.sealed || s.saved == s.changes && !s.day.Equal(w.latest.Truncate(day))
		// The packed bytes are only ever appended to, so they can be shared.
		now := *s
		now.engines, now.losses = maps.Clone(s.engines), slices.Clone(s.losses)
		w.mu.Unlock()
		if now.saved < now.changes {
			if err := w.writeSegment(&now); err != nil {
				return err
			}
		}
		w.mu.Lock()
		s.saved = now.changes
		w.segments = slices.DeleteFunc(w.segments, func(other *segment) bool { return other == s && now.sealed })
		w.mu.Unlock()
	}
	return nil
}

func (w *Writer) writeSegment(s *segment) (err error) {
	write := func(notes Notes, packed []byte) error {
		return w.write(filepath.Join(w.dir, string(notes.Table), s.day.Format(dayLayout), s.name+extension), notes, s.sealed, packed)
	}
	requests, steps := Notes{Table: Requests, Losses: s.losses}, Notes{Table: Steps}
	for _, loss := range s.losses {
		requests.cover(&loss)
	}
	for _, run := range slices.Sorted(maps.Keys(s.engines)) {
		steps.Engines = append(steps.Engines, NewEngine(s.engines[run], nil))
	}
	if s.requests.Count+len(s.losses) > 0 {
		err = write(requests, s.requests.Bytes)
	}
	if err == nil && len(s.engines) > 0 {
		err = write(steps, s.steps.Bytes)
	}
	return err
}

func (w *Writer) write(path string, notes Notes, durable bool, packed []byte) error {
	table := notes.Table
	if table == Open {
		table = Requests
	}
	if w.encoders[table] == nil {
		w.encoders[table] = newEncoder(table)
	}
	notes.Format, notes.Process = format, w.process
	file, err := w.encoders[table].encode(notes, packed, w.sampled)
	if err != nil {
		delete(w.encoders, table) // It may hold half a batch.
		return err
	}
	// Measuring a large folder is slow, so each writer does it only once it has written
	// a little of the bound. The room that is left free holds that little of many writers.
	const little, free = 512, 16
	w.untrimmed += int64(len(file))
	if w.bound > 0 && w.untrimmed > w.bound/little {
		trim(w.dir, w.bound-w.bound/free-int64(len(file)))
		w.untrimmed = 0
	}
	return replace(path, file, durable)
}

// A Copier writes the records of any number of processes, with their weights, as a history
// without a bound. It serves one goroutine.
type Copier struct {
	dir      string
	writers  map[Process]*Writer
	encoders map[Table]*encoder
}

// NewCopier returns a copier that writes in dir.
func NewCopier(dir string) *Copier {
	return &Copier{dir: dir, writers: map[Process]*Writer{}, encoders: map[Table]*encoder{}}
}

// Add writes a record, now or at [Copier.Flush].
func (c *Copier) Add(process Process, record spans.Record) error {
	w := c.writers[process]
	if w == nil {
		w = NewWriter(c.dir, 0, process)
		w.id = exported + w.id[len(exported):]
		w.encoders, w.sampled, c.writers[process] = c.encoders, true, w
	}
	if w.Add(record) {
		return w.Flush()
	}
	return nil
}

// Flush writes what is left.
func (c *Copier) Flush() error {
	for _, w := range c.writers {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	return nil
}
