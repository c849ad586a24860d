// Package rig is the test bench of the SDK: real telemetry on a clock that the
// test sets, with its spans and metrics in reach. Times are in seconds.
package rig

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

var origin = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Seconds returns s as a duration.
func Seconds(s float64) time.Duration { return time.Duration(math.Round(s * 1e9)) }

// Time returns the moment s seconds after the clock's start.
func Time(s float64) time.Time { return origin.Add(Seconds(s)) }

// A Rig is telemetry with one engine, of model "m".
type Rig struct {
	Tel    *setup.Telemetry
	Engine *otelllm.Engine

	t        testing.TB
	clock    atomic.Int64
	exporter *tracetest.InMemoryExporter
}

// retaining keeps its spans when it is shut down.
type retaining struct{ *tracetest.InMemoryExporter }

func (retaining) Shutdown(context.Context) error { return nil }

// New returns a rig that is shut down with the test.
func New(t testing.TB, opts ...setup.Option) *Rig {
	t.Helper()
	return NewEngine(t, otelllm.EngineInfo{Model: "m", MaxModelLen: 1000}, opts...)
}

// NewEngine is New for another engine.
func NewEngine(t testing.TB, info otelllm.EngineInfo, opts ...setup.Option) *Rig {
	t.Helper()
	g := &Rig{t: t, exporter: tracetest.NewInMemoryExporter()}
	defaults := []setup.Option{
		setup.WithOffline(),
		setup.WithSpanExporter(retaining{g.exporter}),
		setup.WithEngineOptions(otelllm.WithClock(func() time.Time { return origin.Add(time.Duration(g.clock.Load())) })),
	}
	var err error
	if g.Tel, err = setup.New(t.Context(), append(defaults, opts...)...); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Shutdown)
	g.Engine = g.Tel.Engine(info)
	return g
}

// Shutdown ends what is open and exports it.
func (g *Rig) Shutdown() {
	if err := g.Tel.Shutdown(context.Background()); err != nil {
		g.t.Error(err)
	}
}

// Set sets the clock.
func (g *Rig) Set(s float64) { g.clock.Store(int64(Seconds(s))) }

// At sets the clock, and gives its time to a call.
func (g *Rig) At(s float64) otelllm.CallOption {
	g.Set(s)
	return otelllm.At(Time(s))
}

// Start starts a request.
func (g *Rig) Start(info otelllm.RequestInfo, at float64) *otelllm.Request {
	_, r := g.Engine.StartRequest(context.Background(), info, g.At(at))
	return r
}

// Queue starts a request and queues it.
func (g *Rig) Queue(id string, promptTokens int, at float64) *otelllm.Request {
	r := g.Start(otelllm.RequestInfo{ID: id, PromptTokens: promptTokens}, at)
	r.Queued()
	return r
}

// Step runs a step in which report is called.
func (g *Rig) Step(start, end float64, report func(otelllm.Step)) {
	step := g.Engine.StartStep(g.At(start))
	report(step)
	step.End(g.At(end))
}

// Decode runs a step in which each request is scheduled for, and puts out, a token.
func (g *Rig) Decode(start, end float64, requests ...*otelllm.Request) {
	g.Step(start, end, func(s otelllm.Step) {
		for _, r := range requests {
			s.Schedule(r, 1)
			s.Output(r, 1)
		}
	})
}

// Spans returns the exported spans of a name, or all of them.
func (g *Rig) Spans(name string) tracetest.SpanStubs {
	if err := g.Tel.Flush(context.Background()); err != nil {
		g.t.Error(err)
	}
	var found tracetest.SpanStubs
	for _, span := range g.exporter.GetSpans() {
		if name == "" || span.Name == name {
			found = append(found, span)
		}
	}
	return found
}

// Span returns the only exported span of a name.
func (g *Rig) Span(name string) tracetest.SpanStub {
	g.t.Helper()
	found := g.Spans(name)
	if len(found) != 1 {
		g.t.Fatalf("got %d %s spans, want 1", len(found), name)
	}
	return found[0]
}

// Want checks the rig's metrics, as [Samples.Want] does.
func (g *Rig) Want(want Samples) {
	g.t.Helper()
	Read(g.t, g.Tel).Want(g.t, want)
}
