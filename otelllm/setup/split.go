package setup

import (
	"iter"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// maxExportBytes leaves a margin under the 4 MiB that gRPC receivers take by
// default. The batch processor counts spans and not bytes, and a receiver refuses
// an oversized message whole.
const maxExportBytes = 3 << 20

// splitBySize cuts a batch into parts that fit in a message.
func splitBySize(batch []sdktrace.ReadOnlySpan) iter.Seq[[]sdktrace.ReadOnlySpan] {
	return func(yield func([]sdktrace.ReadOnlySpan) bool) {
		start, total := 0, 0
		for i, span := range batch {
			size := spanSize(span)
			if total+size > maxExportBytes && i > start {
				if !yield(batch[start:i]) {
					return
				}
				start, total = i, 0
			}
			total += size
		}
		yield(batch[start:])
	}
}

// spanSize is a little more than a span's size as protobuf.
func spanSize(s sdktrace.ReadOnlySpan) int {
	const spanOverhead, eventOverhead, linkOverhead = 160, 24, 48
	size := spanOverhead + len(s.Name()) + len(s.Status().Description)
	for key, value := range s.SpanContext().TraceState().Walk {
		size += len(key) + len(value) + len("=,")
	}
	size += attributesSize(s.Attributes())
	for _, event := range s.Events() {
		size += eventOverhead + len(event.Name) + attributesSize(event.Attributes)
	}
	links := s.Links()
	for i := range links {
		size += linkOverhead + attributesSize(links[i].Attributes)
	}
	return size
}

func attributesSize(attrs []attribute.KeyValue) int {
	const overhead, number = 12, 13
	size := 0
	for i := range attrs {
		size += overhead + len(attrs[i].Key)
		switch v := &attrs[i].Value; v.Type() {
		case attribute.BOOL, attribute.INT64, attribute.FLOAT64:
			size += number
		case attribute.STRING:
			size += len(v.AsString())
		case attribute.INT64SLICE:
			size += number * len(v.AsInt64Slice())
		case attribute.FLOAT64SLICE:
			size += number * len(v.AsFloat64Slice())
		case attribute.STRINGSLICE:
			for _, s := range v.AsStringSlice() {
				size += overhead + len(s)
			}
		default:
			size += 2 * len(v.String())
		}
	}
	return size
}
