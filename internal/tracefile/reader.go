// Package tracefile reads files of OTLP JSON, one export request a line, which is what
// we and the Collector's file exporter write. It also reads traces as the APIs of Jaeger
// and Tempo give them.
package tracefile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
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

// maxLinesInDoubt is how many bad lines may come before the first span.
const maxLinesInDoubt = 1000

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
	r := reader{observer: observer, each: each, files: rotate.All}
	r.open = func(name string) (*lines.Reader, error) { return lines.Open(name, MaxLine) }
	return r.read(ctx, rotate.Distinct(paths))
}

// Read is [ReadAll] for one input, such as the body of a reply, which may be
// gzipped. Messages and entries call it name.
func Read(ctx context.Context, src io.Reader, name string, observer Observer, each func(Entry)) error {
	r := reader{observer: observer, each: each, files: func(string) iter.Seq[string] { return slices.Values([]string{name}) }}
	r.open = func(string) (*lines.Reader, error) { return lines.Decompress(src, name, MaxLine), nil }
	return r.read(ctx, []string{name})
}

type reader struct {
	observer Observer
	each     func(Entry)
	// files yields those of an input.
	files func(path string) iter.Seq[string]
	open  func(name string) (*lines.Reader, error)
	seen  map[spans.Ref]struct{}
}

// An input is what was named: a file with its rotated files.
type input struct {
	path                 string
	spans, records       int
	otherSignal, damaged bool
}

func (r *reader) read(ctx context.Context, paths []string) error {
	r.seen = map[spans.Ref]struct{}{}
	var barren []error
	for _, path := range paths {
		in := &input{path: path}
		for name := range r.files(path) {
			if err := r.readFile(ctx, in, name); err != nil {
				return err
			}
		}
		if in.records == 0 {
			barren = append(barren, fmt.Errorf("%s: %w", displayName(path), in.whyBarren()))
		}
	}
	for _, err := range barren {
		if len(barren) == len(paths) && !errors.Is(err, errEmpty) {
			return err
		}
		r.observer.Tell(err)
	}
	return nil
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func (r *reader) readFile(ctx context.Context, in *input, name string) error {
	var faults faultReport
	// Until a span has come, the file may be of another kind altogether.
	inDoubt := func() bool { return name == in.path && in.spans == 0 }
	var damage error
	for c := range parseChunks(ctx, func() (*lines.Reader, error) { return r.open(name) }) {
		for _, v := range c.values {
			r.deliver(in, &v.harvest)
			for _, f := range v.faults {
				faults.add(f.cost, fmt.Errorf("%s:%d: %w", displayName(name), v.line, f.cause))
			}
		}
		damage = c.damage
		switch {
		case inDoubt() && faults.counts[lostLine] > maxLinesInDoubt:
			return cmp.Or(faults.wrongKind, faults.named[0])
		case errors.Is(c.err, lines.ErrTooLong) && !inDoubt():
			faults.add(longLine, c.err)
		case c.err != nil:
			return c.err
		}
	}
	warnings := faults.named
	if len(warnings) > 1 {
		warnings = append(warnings, fmt.Errorf("%s: %s in all", displayName(name), faults.total()))
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case damage != nil:
		warnings = append(warnings, fmt.Errorf("%s: %w", displayName(name), damage))
	case inDoubt() && faults.wrongKind != nil:
		return faults.wrongKind
	}
	for _, warning := range warnings {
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
		if _, again := r.seen[e.ref]; !again || !e.ref.SpanID.IsValid() {
			r.seen[e.ref], e.Path = struct{}{}, in.path
			r.each(e.Entry)
		}
	}
	if r.observer.Progress != nil {
		r.observer.Progress(h.spans)
	}
}

var errEmpty = errors.New("holds no spans; perhaps none was sampled")

// whyBarren says what an input holds in place of records.
func (in *input) whyBarren() error {
	switch {
	case in.damaged:
		return errors.New("holds no whole request or step")
	case in.spans > 0:
		return ErrForeign
	case in.otherSignal:
		return errors.New("holds OTLP metrics or logs, and no spans")
	default:
		return errEmpty
	}
}
