package setup

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// A pipeline is the SDK's batch processor with a count on either side. That
// processor keeps its drops to itself, so the pipeline admits only what fits,
// and every span that was produced ends up exported, queueFull or failed.
type pipeline struct {
	sdktrace.SpanProcessor
	name     string
	started  time.Time
	exporter sdktrace.SpanExporter
	capacity int64
	offline  bool

	produced, exported, queueFull, failed atomic.Int64
	// pending counts the spans between OnEnd and the end of their export.
	pending atomic.Int64
	stopped atomic.Bool

	// lifetime ends exports. The batch processor's own shutdown returns at its
	// deadline, but would go on exporting behind our back.
	lifetime context.Context
	cancel   context.CancelCauseFunc
	// drained is closed when the last span has been counted.
	drained chan struct{}
}

// drainGrace is how far past its deadline a shutdown waits for a cancelled export
// to return, so that the final counts add up. Only an exporter that ignores its
// context takes that long.
const drainGrace = 250 * time.Millisecond

var errGaveUp = errors.New("shutdown did not wait for the export")

func newPipeline(name string, exporter sdktrace.SpanExporter, queueSize int, offline bool) *pipeline {
	// Beside its queue, the batch processor holds the batch that is being exported.
	capacity := queueSize + min(queueSize, sdktrace.DefaultMaxExportBatchSize)
	p := &pipeline{name: name, started: time.Now(), exporter: exporter, capacity: int64(capacity), offline: offline, drained: make(chan struct{})}
	p.lifetime, p.cancel = context.WithCancelCause(context.Background())
	// The spare room is for the markers that flushes put in the queue.
	options := []sdktrace.BatchSpanProcessorOption{sdktrace.WithMaxQueueSize(capacity + 64)}
	if offline {
		options = append(options, sdktrace.WithBlocking())
	}
	p.SpanProcessor = newGatherer(sdktrace.NewBatchSpanProcessor(pipelineExporter{p}, options...), queueSize, offline)
	return p
}

func (p *pipeline) OnEnd(s sdktrace.ReadOnlySpan) {
	if !s.SpanContext().IsSampled() {
		return
	}
	p.produced.Add(1)
	if p.pending.Add(1) > p.capacity && !p.offline || p.stopped.Load() {
		p.pending.Add(-1)
		p.queueFull.Add(1)
		return
	}
	p.SpanProcessor.OnEnd(s)
}

func (p *pipeline) giveUp() { p.cancel(errGaveUp) }

func (p *pipeline) Shutdown(ctx context.Context) error {
	p.stopped.Store(true)
	defer p.giveUp()
	err := p.SpanProcessor.Shutdown(ctx)
	if ctx.Err() != nil {
		p.giveUp()
		select {
		case <-p.drained:
		case <-time.After(drainGrace):
		}
	}
	if p.offline {
		err = errors.Join(err, context.Cause(p.lifetime))
	}
	return err
}

// pipelineExporter is the pipeline's far side.
type pipelineExporter struct {
	p *pipeline
}

func (e pipelineExporter) Shutdown(ctx context.Context) error {
	defer close(e.p.drained)
	return e.p.exporter.Shutdown(ctx)
}

func (e pipelineExporter) ExportSpans(ctx context.Context, batch []sdktrace.ReadOnlySpan) error {
	p := e.p
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.lifetime, cancel)()

	var errs []error
	for part := range splitBySize(batch) {
		lost := len(part)
		if p.lifetime.Err() == nil {
			err := p.exporter.ExportSpans(ctx, part)
			if lost = rejected(err, len(part)); lost > 0 && p.offline {
				p.cancel(err)
			} else {
				errs = append(errs, err)
			}
		}
		p.failed.Add(int64(lost))
		p.exported.Add(int64(len(part) - lost))
		p.pending.Add(-int64(len(part)))
	}
	return errors.Join(errs...)
}

// The OTLP exporters' error for a partial success is of an internal type, so its
// text is the only way to the count.
var partialSuccess = regexp.MustCompile(`(?s)OTLP partial success: .*\((\d+) spans rejected\)$`)

// rejected returns how many of n spans an export lost.
func rejected(err error, n int) int {
	if err == nil {
		return 0
	}
	if match := partialSuccess.FindStringSubmatch(err.Error()); match != nil {
		if count, err := strconv.Atoi(match[1]); err == nil {
			return min(count, n)
		}
	}
	return n
}
