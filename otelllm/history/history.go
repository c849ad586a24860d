// Package history keeps every request and step on disk, whatever the sampling, in a folder
// of Parquet files with a bound on its size. The otelllm command reads it when it is given no
// source, and so can DuckDB, pandas or Spark.
//
//	past := history.Open(history.Options{})
//	defer past.Close() // after the engines
//	tel, err := setup.New(ctx, setup.WithEngineOptions(past.EngineOption()), setup.WithLossHandler(past.AddLoss))
//
// A crash loses the last three seconds at most, and leaves the requests that were open. Any
// number of processes can share a folder. An engine only packs its records into memory,
// so a disk that is slow, full or read-only never holds it up.
package history

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/tap"
	"github.com/otelllm/otelllm-go/spans"
)

// DefaultBytes holds about a day of 50 requests and 50 steps a second.
const DefaultBytes = 1 << 30

const (
	flushInterval = 3 * time.Second
	// pollInterval is how soon a reader that asks for the very latest is noticed.
	pollInterval = 100 * time.Millisecond
)

// DefaultDir is $XDG_STATE_HOME/otelllm, or ~/.local/state/otelllm.
func DefaultDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "otelllm"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("the history has no default folder: %w", err)
	}
	return filepath.Join(home, ".local", "state", "otelllm"), nil
}

// Options configure a [History]. The zero value is ready.
type Options struct {
	// Dir is made if need be. The default is [DefaultDir].
	Dir string
	// Bytes bounds the history's files in Dir, other processes' too. The default is [DefaultBytes].
	Bytes int64
	// Service names the program, unless OTEL_SERVICE_NAME does. The default is its file's name.
	Service string
	// Warn is told when writing begins to fail. The default logs with slog.
	Warn func(error)
	// Offline is for a replay or a simulation. Engines wait for the disk, and the records
	// are not said to be this host's.
	Offline bool
}

// A History takes the records of any number of engines. It is safe from any goroutine.
type History struct {
	opts   Options
	writer *historyfile.Writer
	taps   tap.Taps
	filled chan struct{}
	stop   context.CancelFunc
	done   sync.WaitGroup

	// These are the flushing goroutine's.
	hadWork  bool
	nextOpen time.Time
	failed   time.Time
}

// Open starts a history. It cannot fail: what it cannot write costs a warning.
func Open(opts Options) *History {
	h := &History{opts: opts, filled: make(chan struct{}, 1), hadWork: true}
	if h.opts.Warn == nil {
		h.opts.Warn = func(err error) { slog.Warn("otelllm: " + err.Error()) }
	}
	var err error
	if h.opts.Dir == "" {
		h.opts.Dir, err = DefaultDir()
	}
	if err == nil {
		h.opts.Dir, err = filepath.Abs(h.opts.Dir) // The program may change its directory.
	}
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	if err != nil {
		h.opts.Warn(fmt.Errorf("there will be no history: %w", err))
		return h
	}
	h.writer = historyfile.NewWriter(h.opts.Dir, cmp.Or(max(h.opts.Bytes, 0), DefaultBytes), h.process())
	if !h.opts.Offline {
		begun := make(chan struct{})
		h.done.Go(func() {
			h.note(h.flush(true))
			close(begun)
			h.run(ctx)
		})
		// A reader can find the process from then on, but a disk that hangs must not hold up its start.
		select {
		case <-begun:
		case <-time.After(2 * time.Second):
		}
	}
	return h
}

func (h *History) process() historyfile.Process {
	environment := resource.Environment().Set()
	given := func(key attribute.Key) string {
		value, _ := environment.Value(key)
		return value.AsString()
	}
	var host string
	if !h.opts.Offline {
		host, _ = os.Hostname() // In Kubernetes that is the pod's name.
	}
	return historyfile.Process{
		Host:    cmp.Or(given("k8s.pod.name"), given("host.name"), host),
		Service: cmp.Or(given("service.name"), h.opts.Service, filepath.Base(os.Args[0])), Instance: given("service.instance.id"),
	}
}

// EngineOption makes an engine report to the history. Give it to each engine once.
func (h *History) EngineOption() otelllm.Option { return h.taps.Option(h.add) }

// AddLoss has the history tell its readers of something that it will lack. Give the
// method to setup.WithLossHandler.
func (h *History) AddLoss(loss spans.Loss) {
	if h.opts.Offline { // The time of day is not the engine's, so the latest record dates it.
		loss.Start, loss.End = time.Time{}, time.Time{}
	}
	h.add(&loss)
}

func (h *History) add(record spans.Record) {
	switch {
	case h.writer == nil || !h.writer.Add(record):
	case h.opts.Offline:
		_ = h.writer.Flush() // Close tries again, and tells.
	default:
		select {
		case h.filled <- struct{}{}:
		default:
		}
	}
}

func (h *History) run(ctx context.Context) {
	flushes, polls := time.Tick(flushInterval), time.Tick(pollInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.filled:
			h.note(h.writer.Flush())
		case <-flushes:
			h.note(h.flush(false))
		case <-polls:
			if h.writer.Asked() {
				h.note(h.flush(true))
				h.writer.Answer()
			}
		}
	}
}

// flush takes the open requests first, so that one which ends meanwhile is not missed.
func (h *History) flush(asked bool) (err error) {
	if began := time.Now(); asked || began.After(h.nextOpen) {
		err = h.writeOpen(asked)
		// A queue of tens of thousands must not cost more than a tenth of a core.
		h.nextOpen = began.Add(min(10*time.Since(began), time.Minute))
	}
	return cmp.Or(err, h.writer.Flush())
}

func (h *History) writeOpen(evenIdle bool) error {
	running, open := h.taps.Snapshot()
	if len(open) == 0 && !h.hadWork && !evenIdle {
		return nil
	}
	now := time.Now()
	var engines []historyfile.Engine
	for _, engine := range running {
		engines, now = append(engines, historyfile.NewEngine(engine.Info, &engine.Status)), engine.Status.Now
	}
	err := h.writer.WriteOpen(now, engines, open)
	h.hadWork = len(open) > 0 || err != nil
	return err
}

// note warns once for each spell of failures, however often writing works in between.
func (h *History) note(err error) {
	if err == nil {
		return
	}
	if time.Since(h.failed) > time.Hour {
		h.opts.Warn(fmt.Errorf("the history is not being written, and will be when that works again: %w", err))
	}
	h.failed = time.Now()
}

// Close writes what is left. Call it once the engines are closed.
func (h *History) Close() error {
	h.stop()
	h.done.Wait()
	if h.writer == nil {
		return nil
	}
	return h.writer.Close()
}
