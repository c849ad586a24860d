// Package bridge derives metrics from span records.
//
// A [Bridge] is fed in one of three ways, by the same rules:
//
//   - As a sink of live engines. It sees every record before sampling, so its
//     metrics are exact at any rate. Package setup wires it like this.
//   - As a span processor, with [Bridge.SpanProcessor].
//   - With [Bridge.Add], from spans that were exported and decoded.
//
// Feed it each engine in one way only. The last two scale a record by its
// sampling weight, and leave out the gauges that need the open requests.
//
// It is read as an OpenTelemetry metric producer, by the Prometheus exporter or
// any other reader. Instruments would not do: they have no weighted samples, no
// histograms that start at zero, and no buckets that differ by engine.
//
// All methods are safe from any goroutine. A read asks each live engine for its
// status, and holds up the engines only while it copies one engine's numbers.
package bridge
