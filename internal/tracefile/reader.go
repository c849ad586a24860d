// Package tracefile reads files of OTLP JSON, one export request a line, which is what
// we and the Collector's file exporter write. It also reads traces as the APIs of Jaeger
// and Tempo give them.
package tracefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/text/lines"
	"github.com/otelllm/otelllm-go/spans"
)

// MaxLine is the most bytes in one line. The Collector's default batch of 8,192
// spans takes about a quarter of it.
const MaxLine = 64 << 20

// ErrForeign says that an input has only the spans of other programs.
var ErrForeign = errors.New("holds spans, but no request or step from otelllm; " +
	"to get those, start the engine with `otelllm run`, or put `otelllm proxy` in front of it")

// An Entry is a record, with the resource of the process that exported it and
// the path under which its file was named.
type Entry struct {
	Record   spans.Record
	Resource Resource
	Path     string
}

// RecordedFrom returns when a recorder's reply begins, if it left out what had ended
// before that. Otherwise it returns the zero time.
func (e *Entry) RecordedFrom() time.Time { return recorderwire.Time(e.Resource[recorderwire.From]) }

// A Status is how a running engine was when it was read.
type Status = recorderwire.Status

// Status returns that of the engine whose record the entry has, if that is running.
func (e *Entry) Status() (status Status, known bool) { return recorderwire.StatusOf(e.Resource) }

// A Resource is the attributes of a process. Entries share one, so do not change it.
type Resource map[attribute.Key]attribute.Value

// With adds attributes to a resource that is being made.
func (r Resource) With(attrs []attribute.KeyValue) Resource {
	for _, kv := range attrs {
		r[kv.Key] = kv.Value
	}
	return r
}

// Text returns the first of some attributes that the resource has, or nothing.
func (r Resource) Text(keys ...attribute.Key) string {
	for _, key := range keys {
		if value, ok := r[key]; ok {
			return value.String()
		}
	}
	return ""
}

// An Observer hears how reading goes. Either function may be nil.
type Observer struct {
	// Warn is told of what was left out of a file, and of one that holds no record.
	Warn func(error)
	// Progress is told how many more spans have been read.
	Progress func(spans int)
}

// Tell calls Warn, if there is one.
func (o Observer) Tell(err error) {
	if o.Warn != nil {
		o.Warn(err)
	}
}

// ReadAll calls each for every record in the files, of which "-" is standard
// input, and in those that were rotated from them. It passes over other programs'
// spans, and over a span that it has seen before, since exporters retry. Damage
// costs only the span or the field that it hit, and gives a warning.
//
// Sampling leaves files without a record, so those give a warning too. But a
// file of another kind is an error, and so is one that holds other spans or only
// damage if no file has a record.
func ReadAll(ctx context.Context, paths []string, observer Observer, each func(Entry)) error {
	r := reader{observer: observer, each: each, seen: map[spans.Ref]struct{}{}}
	for _, path := range rotate.Distinct(paths) {
		r.begin(path)
		for name := range rotate.All(path) {
			if err := r.readFile(ctx, name, func() (*lines.Reader, error) { return lines.Open(name, MaxLine) }); err != nil {
				return err
			}
		}
	}
	return r.finish()
}

// Read is [ReadAll] for one input, such as the body of a reply, which may be
// gzipped. Messages and entries call it name.
func Read(ctx context.Context, src io.Reader, name string, observer Observer, each func(Entry)) error {
	r := reader{observer: observer, each: each, seen: map[spans.Ref]struct{}{}}
	r.begin(name)
	if err := r.readFile(ctx, name, func() (*lines.Reader, error) { return lines.Decompress(src, name, MaxLine), nil }); err != nil {
		return err
	}
	return r.finish()
}

type reader struct {
	observer Observer
	each     func(Entry)
	seen     map[spans.Ref]struct{}
	// inputs ends with the one being read.
	inputs []*input
}

// An input is what was named: a file with its rotated files.
type input struct {
	path                 string
	spans, records       int
	otherSignal, damaged bool
}

func (r *reader) begin(path string) { r.inputs = append(r.inputs, &input{path: path}) }

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func (r *reader) readFile(ctx context.Context, name string, open func() (*lines.Reader, error)) error {
	in := r.inputs[len(r.inputs)-1]
	losses := lossReport{name: displayName(name)}
	// Until a span has come, the file may be of another kind altogether.
	inDoubt := func() bool { return name == in.path && in.spans == 0 }
	for c := range parseChunks(ctx, open) {
		r.deliver(in, &c.harvest)
		for _, fault := range c.faults {
			losses.add(fault)
		}
		if inDoubt() && losses.counts[lostLine] > maxLinesInDoubt {
			return losses.asWrongKind()
		}
		if c.err != nil && (inDoubt() || !errors.Is(c.err, lines.ErrTooLong)) {
			return c.err
		}
		if c.err != nil {
			losses.addLongLine(c.err)
		}
		losses.damage = c.damage
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if inDoubt() && losses.isWrongKind() {
		return losses.asWrongKind()
	}
	for _, warning := range losses.warnings() {
		in.damaged = true
		r.observer.Tell(warning)
	}
	return nil
}

func (r *reader) deliver(in *input, h *harvest) {
	in.spans += h.spans
	in.records += len(h.entries)
	in.otherSignal = in.otherSignal || h.otherSignal
	for _, e := range h.entries {
		before := len(r.seen)
		if r.seen[e.ref] = struct{}{}; len(r.seen) > before || !e.ref.SpanID.IsValid() {
			e.Path = in.path
			r.each(e.Entry)
		}
	}
	if r.observer.Progress != nil {
		r.observer.Progress(h.spans)
	}
}

// finish tells of the inputs that had no record.
func (r *reader) finish() error {
	anyRecord := slices.ContainsFunc(r.inputs, func(in *input) bool { return in.records > 0 })
	for _, in := range r.inputs {
		if in.records > 0 {
			continue
		}
		err := fmt.Errorf("%s: %w", displayName(in.path), in.whyBarren())
		if !anyRecord && !errors.Is(err, errEmpty) {
			return err
		}
		r.observer.Tell(err)
	}
	return nil
}

// whyBarren says what an input holds in place of records.
func (in *input) whyBarren() error {
	switch {
	case in.damaged:
		return errors.New("holds no whole request or step")
	case in.spans > 0:
		return ErrForeign
	case in.otherSignal:
		return errOtherSignal
	default:
		return errEmpty
	}
}
