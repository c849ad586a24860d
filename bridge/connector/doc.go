// Package connector is the otelllm bridge as an OpenTelemetry Collector
// connector, from traces to metrics. Its type in a configuration is "otelllm".
//
// It has no rules of its own. It decodes request and step spans, gives each
// replica's to a [bridge.Bridge], and passes on the bridges' snapshots as
// cumulative metrics. Other spans are ignored. The spans of a trace may come in
// any order, or go to different Collectors. Only a proxy's wait for their engine's,
// so that a request that both saw counts once.
//
// Its counters and histograms equal the engines' own if it gets every span once.
// Spans are scaled by their weight if otelllm or another consistent probability
// sampler sampled them. Put the connector ahead of any other sampler.
//
// It is a module of its own so that the Collector stays out of the SDK's
// dependencies.
package connector
