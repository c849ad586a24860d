// Package semconv names what otelllm emits: spans, events, the attributes that
// are searched for, and the vocabularies and labels of metrics.
//
// The names are a contract with dashboards and stored traces, so a release may
// add to them and never changes one. The reference pages in docs/ are generated
// from this package, the fields in package spans and the metrics in package bridge.
//
// Attributes that hold a time are float64 seconds. An attribute whose value was
// not measured is absent, and so is a plain count that is zero.
package semconv

// ScopeName is the instrumentation scope of every span and metric.
const ScopeName = "github.com/otelllm/otelllm-go"
