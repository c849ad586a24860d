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
	// arrived is nil unless steps use DecodeRest. It lists those that have yet to prefill.
	arrived []int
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
		if l.decodeRest {
			o.arrived = append(o.arrived, i)
		}
	}
	return o
}

func (o *ours) arrive(i int) {
	info := otelllm.RequestInfo{ID: o.nextID(), PromptTokens: promptTokens, MaxTokens: outputTokens}
	_, o.requests[i] = o.engine.StartRequest(context.Background(), info)
	o.requests[i].Queued()
}

func (o *ours) step() {
	step := o.engine.StartStep()
	o.finished = o.finished[:0]
	if o.arrived == nil {
		o.nameAll(step)
	} else {
		o.nameNewcomers(step)
	}
	step.KVUsage(0.5)
	step.End()
	for _, i := range o.finished {
		o.requests[i].End()
		o.arrive(i)
	}
}

func (o *ours) nameNewcomers(step otelllm.Step) {
	step.DecodeRest()
	for _, i := range o.arrived {
		step.Schedule(o.requests[i], promptTokens)
		step.Cached(o.requests[i], 0)
	}
	o.runModel()
	for _, i := range o.arrived {
		step.Output(o.requests[i], 1)
	}
	members := o.members
	for _, i := range o.outputOrder {
		if members[i].finishes() {
			step.Finish(o.requests[i], otelllm.Length)
			o.finished = append(o.finished, i)
		}
	}
	o.arrived = append(o.arrived[:0], o.finished...)
}

func (o *ours) nameAll(step otelllm.Step) {
	members := o.members
	for i, r := range o.requests {
		if members[i].generated > 0 {
			step.Schedule(r, 1)
		} else {
			step.Schedule(r, promptTokens)
			step.Cached(r, 0)
		}
	}
	o.runModel()
	for _, i := range o.outputOrder {
		r := o.requests[i]
		step.Output(r, 1)
		if members[i].finishes() {
			step.Finish(r, otelllm.Length)
			o.finished = append(o.finished, i)
		}
	}
}

func (o *ours) flush() { check(o.tel.Flush(context.Background())) }
func (o *ours) close() { check(o.tel.Shutdown(context.Background())) }
