package ingest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	json "github.com/goccy/go-json"

	"github.com/otelllm/otelllm-go/internal/events"
)

// A recorder saves the events that were played, so that a replay of them gives
// the same metrics. It is safe for concurrent use, and a nil one does nothing.
type recorder struct {
	log  *slog.Logger
	file io.Closer

	mu sync.Mutex
	// out keeps its first error and writes nothing after it, so flush reports all.
	out    *bufio.Writer
	failed bool
}

// openRecorder starts a recording at path, or on standard output if path is "-".
// An earlier one is renamed: one file is one run, since a run that was killed
// leaves its streams open and its last line cut off.
func openRecorder(path string, log *slog.Logger) (*recorder, error) {
	if path == "-" {
		return newRecorder(os.Stdout, log), nil
	}
	if old, err := os.Stat(path); err == nil && old.Mode().IsRegular() && old.Size() > 0 {
		aside := path + "." + old.ModTime().UTC().Format("20060102T150405.000Z")
		if err := os.Rename(path, aside); err != nil {
			return nil, fmt.Errorf("--events-out: %w", err)
		}
		log.Info("the earlier recording was renamed", "to", aside)
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("--events-out: %w", err)
	}
	return newRecorder(file, log), nil
}

func newRecorder(w io.WriteCloser, log *slog.Logger) *recorder {
	return &recorder{log: log, file: w, out: bufio.NewWriterSize(w, 256<<10)}
}

// save adds an event to a stream. If line is not nil, it is the event as its
// engine wrote it, which is cheaper to copy and keeps the fields unknown to us.
func (r *recorder) save(stream int, event events.Event, line []byte) {
	if r == nil {
		return
	}
	if line == nil {
		line, _ = json.Marshal(event) // valid events hold nothing that JSON cannot
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// The field goes last, where it overrides any that the line has.
	_, _ = r.out.Write(line[:len(line)-len("}")])
	_, _ = fmt.Fprintf(r.out, `,"stream_id":%d}`+"\n", stream)
}

func (r *recorder) flush() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.out.Flush(); err != nil && !r.failed {
		r.failed = true
		r.log.Error("the recording has stopped; telemetry goes on", "error", err)
	}
}

func (r *recorder) close() error {
	if r == nil {
		return nil
	}
	if err := errors.Join(r.out.Flush(), r.file.Close()); err != nil {
		return fmt.Errorf("the recording is incomplete: %w", err)
	}
	return nil
}
