package main

import (
	"context"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// ours is otelllm with its defaults: every vocabulary, exemplars, causes and tail keep.
type ours struct {
	*batch
	tel      *setup.Telemetry
	engine   *otelllm.Engine
	requests []*otelllm.Request
	finished []int
}

func newOurs(l load, ratio float64, exporter sdktrace.SpanExporter, opts ...otelllm.Option) *ours {
	o := &ours{batch: newBatch(l), requests: make([]*otelllm.Request, l.size)}
	// Offline, a full queue makes the engine wait, so no work is saved by a drop.
	o.tel = must(setup.New(context.Background(), setup.WithSampleRatio(ratio), setup.WithSpanExporter(exporter), setup.WithOffline()))
	info := otelllm.EngineInfo{
		Model: model, MaxModelLen: maxModelLen,
		MaxSequences: l.size, MaxStepTokens: l.size * promptTokens, KVBlocks: 2 * l.size * (promptTokens + outputTokens) / blockSize, BlockSize: blockSize,
	}
	o.engine = o.tel.Engine(info, append(opts, otelllm.WithClock(o.now))...)
	for i := range o.requests {
		o.arrive(i)
	}
	return o
}

func (o *ours) arrive(i int) {
	info := otelllm.RequestInfo{ID: o.nextID(), PromptTokens: promptTokens, MaxTokens: outputTokens}
	_, o.requests[i] = o.engine.StartRequest(context.Background(), info)
	o.requests[i].Queued()
}

func (o *ours) step() {
	members := o.members
	step := o.engine.StartStep()
	for i, r := range o.requests {
		if members[i].generated > 0 {
			step.Schedule(r, 1)
		} else {
			step.Schedule(r, promptTokens)
			step.Cached(r, 0)
		}
	}
	o.runModel()
	o.finished = o.finished[:0]
	for _, i := range o.outputOrder {
		r := o.requests[i]
		step.Output(r, 1)
		if members[i].finishes() {
			step.Finish(r, otelllm.Length)
			o.finished = append(o.finished, i)
		}
	}
	step.KVUsage(0.5)
	step.End()
	for _, i := range o.finished {
		o.requests[i].End()
		o.arrive(i)
	}
}

func (o *ours) flush() { check(o.tel.Flush(context.Background())) }
func (o *ours) close() { check(o.tel.Shutdown(context.Background())) }
