package tracefile

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelllm/otelllm-go/internal/text/lines"
	"github.com/otelllm/otelllm-go/internal/tracefile/pdataspan"
	"github.com/otelllm/otelllm-go/spans"
)

// MaxLine is the most bytes in one line. The Collector's default batch of 8,192
// spans takes about a quarter of it.
const MaxLine = 64 << 20

// An Entry is a record, with the resource of the process that exported it and
// the path of its file.
type Entry struct {
	Record   spans.Record
	Resource pcommon.Resource
	Path     string
}

// An Observer hears how reading goes. Either function may be nil.
type Observer struct {
	// Warn is told of a file that was cut off, or that holds no record.
	Warn func(error)
	// Progress is told how many more spans have been read.
	Progress func(spans int)
}

func (o Observer) warn(err error) {
	if o.Warn != nil {
		o.Warn(err)
	}
}

// ReadAll calls each for every record in the files, of which "-" is standard
// input. It passes over other programs' spans, and over a span that it has seen
// before, since exporters retry. A file that was cut off is read up to the cut.
//
// Sampling and rotation leave files without a record, so those give a warning.
// But if no file has a record, one that holds something else is an error.
func ReadAll(ctx context.Context, paths []string, observer Observer, each func(Entry)) error {
	seen := map[spans.Ref]struct{}{}
	var barren []error
	for _, path := range paths {
		src, err := lines.Open(path, MaxLine)
		if err != nil {
			return err
		}
		r := reader{src: src, path: path, observer: observer, each: each, seen: seen}
		if err := errors.Join(r.read(ctx), src.Close()); err != nil {
			return err
		}
		if r.records == 0 {
			barren = append(barren, fmt.Errorf("%s: %w", src.Name(), r.whyBarren()))
		}
	}
	for _, err := range barren {
		if len(barren) == len(paths) && !errors.Is(err, errEmpty) {
			return err
		}
		observer.warn(err)
	}
	return nil
}

type reader struct {
	src      *lines.Reader
	path     string
	observer Observer
	each     func(Entry)
	seen     map[spans.Ref]struct{}

	decoder        pdataspan.Decoder
	spans, records int
	// otherSignal is set by a line of metrics or logs.
	otherSignal bool
	// cut is the error of a line that stopped short, which only the last one may.
	cut error
}

func (r *reader) read(ctx context.Context) error {
	r.decoder.Events = true
	last := 0
	for line := range parseLines(r.src) {
		if err := cmp.Or(context.Cause(ctx), r.cut, line.unread); err != nil {
			return err
		}
		last = line.number
		if line.resumed {
			r.observer.warn(fmt.Errorf("%s:%d: a batch was cut off where its writer restarted, and was left out", r.src.Name(), last))
		}
		err := line.err
		if err == nil {
			err = r.decode(line.traces)
		}
		switch {
		case err == nil:
		case errors.Is(err, errOtherSignal):
			// One file exporter may serve several pipelines.
			r.otherSignal = true
		case mayBeCut(err):
			r.cut = fmt.Errorf("%s:%d: %w", r.src.Name(), last, err)
		default:
			return fmt.Errorf("%s:%d: %w", r.src.Name(), last, err)
		}
	}
	if r.cut != nil {
		r.observer.warn(fmt.Errorf("%s:%d: the last line is cut off, and was left out", r.src.Name(), last))
	} else if r.src.Truncated() {
		r.observer.warn(fmt.Errorf("%s: the gzip file stops short; it was read up to there", r.src.Name()))
	}
	return nil
}

func (r *reader) decode(traces ptrace.Traces) error {
	for _, process := range traces.ResourceSpans().All() {
		for _, scope := range process.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				r.spans++
				record, err := r.decoder.Decode(span)
				if err != nil {
					return err
				}
				if record == nil {
					continue
				}
				r.records++
				if r.isNew(span) {
					r.each(Entry{Record: record, Resource: process.Resource(), Path: r.path})
				}
			}
		}
	}
	if r.observer.Progress != nil {
		r.observer.Progress(traces.SpanCount())
	}
	return nil
}

func (r *reader) isNew(span ptrace.Span) bool {
	before := len(r.seen)
	r.seen[spans.Ref{TraceID: [16]byte(span.TraceID()), SpanID: [8]byte(span.SpanID())}] = struct{}{}
	return len(r.seen) > before || span.SpanID().IsEmpty()
}

// whyBarren says what a file holds in place of records.
func (r *reader) whyBarren() error {
	switch {
	case r.spans > 0:
		return errors.New("holds spans, but no request or step from otelllm")
	case r.otherSignal:
		return errOtherSignal
	case r.cut != nil || r.src.Truncated():
		return errors.New("holds no spans before the cut")
	default:
		return errEmpty
	}
}
