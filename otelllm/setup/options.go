package setup

import (
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// An Option configures [New].
type Option func(*config)

type config struct {
	disabled     bool
	serviceName  string
	sampler      sampler
	provider     trace.TracerProvider
	destinations []destination
	traceFile    string
	wrapOTLP     func(otlptrace.Client) otlptrace.Client
	pressure     pressure
	registerer   prometheus.Registerer
	lossHandlers []func(spans.Loss)
	sinks        []spans.Sink
	bridge       []bridge.Option
	engine       []otelllm.Option
}

// WithDisabled turns everything off, as OTEL_SDK_DISABLED does. Engines are then
// nil, and each call on them costs a nil check.
func WithDisabled(disabled bool) Option {
	return func(c *config) { c.disabled = disabled }
}

// WithDefaultServiceName sets the service name to use if the environment gives
// none. Without it, that is the program's name.
func WithDefaultServiceName(name string) Option {
	return func(c *config) { c.serviceName = name }
}

// WithSampleRatio sets the share of traces that are exported, from 0 to 1. A
// caller's decision is followed, unless OTEL_TRACES_SAMPLER names a sampler that is not
// parent-based. The default is 1. Metrics do not depend on it.
func WithSampleRatio(ratio float64) Option {
	return func(c *config) { c.sampler.requests = ratio }
}

// WithStepSampleRatio sets the share of the windows of steps that are exported.
// The default is the requests' ratio.
func WithStepSampleRatio(ratio float64) Option {
	return func(c *config) { c.sampler.steps = spans.Known(ratio) }
}

// WithTracerProvider sends spans to the program's own provider, which then does
// the sampling and exporting, and which the program shuts down. For weights and
// tail keep, see [NewSampler].
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.provider = provider }
}

// WithSpanExporter adds an exporter of spans, besides any OTLP endpoint.
// [Telemetry.Shutdown] shuts it down. If it panics, its spans count as failed.
func WithSpanExporter(exporter sdktrace.SpanExporter) Option {
	return func(c *config) {
		if exporter != nil {
			c.destinations = append(c.destinations, destination{export: exporter.ExportSpans, stop: exporter.Shutdown})
		}
	}
}

// WithSpanWriter writes the exported spans to w as lines of OTLP JSON, as in a trace file,
// besides any OTLP endpoint. The program closes w, after [Telemetry.Shutdown].
func WithSpanWriter(w io.Writer) Option {
	return func(c *config) {
		if w != nil {
			c.destinations = append(c.destinations, linesTo(w))
		}
	}
}

// WithTraceFile writes the exported spans to a file that `otelllm explain` reads,
// besides any OTLP endpoint. The path "-" is standard output, and "" is no file.
// Spans reach it within a second, or at [Telemetry.Flush] or [Telemetry.Shutdown].
//
// An earlier trace file is appended to. Unless [WithOffline] is given, it is rotated at
// 64 MiB, and the newest 1 GiB is kept; a path that cannot be written is then only logged.
// [New] fails if the path is a file of another kind.
func WithTraceFile(path string) Option {
	return func(c *config) { c.traceFile = path }
}

// WithOTLPWrapper wraps the OTLP client for spans, if the environment asks for one,
// so that a program can filter or change what leaves it.
func WithOTLPWrapper(wrap func(otlptrace.Client) otlptrace.Client) Option {
	return func(c *config) { c.wrapOTLP = wrap }
}

// WithOffline is for a replay or a simulation, where nothing may be lost and
// nobody is waiting. Engines wait for the exporter in place of dropping spans,
// the first failed export ends the attempts, and Shutdown returns its error.
func WithOffline() Option {
	return func(c *config) { c.pressure = waitForDestination }
}

// WithBackpressure is for a process that only relays what engines do. Ending a span may
// then wait for earlier ones to be compressed, so that a burst of any size fits in little
// memory. It still never waits for a receiver or a disk.
func WithBackpressure() Option {
	return func(c *config) { c.pressure = waitForPacking }
}

// WithRegisterer also serves the metrics in the program's own Prometheus
// registry. Exemplars show only if its handler enables OpenMetrics.
func WithRegisterer(registerer prometheus.Registerer) Option {
	return func(c *config) { c.registerer = registerer }
}

// WithSinks adds sinks to every engine. [Telemetry.Flush] and
// [Telemetry.Shutdown] flush those that have a method Flush(context.Context) error.
func WithSinks(sinks ...spans.Sink) Option {
	return func(c *config) { c.sinks = append(c.sinks, sinks...) }
}

// WithLossHandler tells a store of records, such as the recorder, of the requests and
// events that never became one. The handler is under the rules of a [spans.Sink].
func WithLossHandler(handle func(spans.Loss)) Option {
	return func(c *config) {
		if handle != nil {
			c.lossHandlers = append(c.lossHandlers, handle)
		}
	}
}

// WithBridgeOptions chooses vocabularies, buckets and limits.
func WithBridgeOptions(opts ...bridge.Option) Option {
	return func(c *config) { c.bridge = append(c.bridge, opts...) }
}

// WithEngineOptions sets the defaults of every engine, such as its SLO.
func WithEngineOptions(opts ...otelllm.Option) Option {
	return func(c *config) { c.engine = append(c.engine, opts...) }
}
