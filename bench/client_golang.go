package main

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/semconv"
)

// plainMetrics records the vllm: series straight into client_golang, with no
// tracing. It is written to be fast: labels are bound once, the clock is read
// twice a step, counters are added to once a step, and the deprecated names that
// repeat another series are left out.
type plainMetrics struct {
	*batch
	requests []timestamps

	ttft, interToken, perToken, iteration                   prometheus.Observer
	queue, prefill, decode, inference, endToEnd             prometheus.Observer
	promptSize, outputSize, computed, maxTokens, n, longest prometheus.Observer
	preemptions                                             prometheus.Observer
	prompt, promptComputed, output, success, queries        prometheus.Counter
	running, waiting, usage                                 prometheus.Gauge
}

type timestamps struct {
	arrived, queued, scheduled, first, last time.Time
}

func newPlainMetrics(l load) *plainMetrics {
	labels := prometheus.Labels{"model_name": model, "engine": "0"}
	buckets := map[string][]float64{}
	for _, m := range bridge.Metrics() {
		buckets[m.Name] = m.Buckets
		if m.Buckets == nil {
			buckets[m.Name] = semconv.TokenBuckets(maxModelLen)
		}
	}
	histogram := func(name string) prometheus.Observer {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: "vllm:" + name, ConstLabels: labels, Buckets: buckets["vllm:"+name]})
	}
	counter := func(name string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: "vllm:" + name, ConstLabels: labels})
	}
	gauge := func(name string) prometheus.Gauge {
		return prometheus.NewGauge(prometheus.GaugeOpts{Name: "vllm:" + name, ConstLabels: labels})
	}
	p := &plainMetrics{
		batch: newBatch(l), requests: make([]timestamps, l.size),
		ttft: histogram("time_to_first_token_seconds"), iteration: histogram("iteration_tokens_total"),
		interToken: histogram("inter_token_latency_seconds"),
		perToken:   histogram("request_time_per_output_token_seconds"), endToEnd: histogram("e2e_request_latency_seconds"),
		queue: histogram("request_queue_time_seconds"), prefill: histogram("request_prefill_time_seconds"),
		decode: histogram("request_decode_time_seconds"), inference: histogram("request_inference_time_seconds"),
		promptSize: histogram("request_prompt_tokens"), outputSize: histogram("request_generation_tokens"),
		computed: histogram("request_prefill_kv_computed_tokens"), maxTokens: histogram("request_params_max_tokens"),
		n: histogram("request_params_n"), longest: histogram("request_max_num_generation_tokens"),
		preemptions: histogram("request_num_preemptions"),
		prompt:      counter("prompt_tokens_total"), promptComputed: counter("prompt_tokens_by_source_total"),
		output: counter("generation_tokens_total"), success: counter("request_success_total"),
		queries: counter("prefix_cache_queries_total"),
		running: gauge("num_requests_running"), waiting: gauge("num_requests_waiting"),
		usage: gauge("kv_cache_usage_perc"),
	}
	for i := range p.requests {
		p.arrive(i)
	}
	return p
}

func (p *plainMetrics) arrive(i int) {
	p.nextID()
	p.requests[i] = timestamps{arrived: p.now(), queued: p.now()}
}

func (p *plainMetrics) step() {
	members := p.members
	start := p.now()
	p.runModel()
	end := p.now()
	prompts := 0
	for _, i := range p.outputOrder {
		r := &p.requests[i]
		if members[i].generated == 0 {
			r.scheduled, r.first = start, end
			p.ttft.Observe(end.Sub(r.arrived).Seconds())
			prompts += promptTokens
		} else {
			p.interToken.Observe(end.Sub(r.last).Seconds())
		}
		r.last = end
		if members[i].finishes() {
			p.finish(r)
			p.arrive(i)
		}
	}
	for _, c := range []prometheus.Counter{p.prompt, p.promptComputed, p.queries} {
		c.Add(float64(prompts))
	}
	p.output.Add(float64(len(p.requests)))
	p.iteration.Observe(float64(prompts + len(p.requests)))
	p.running.Set(float64(len(p.requests)))
	p.waiting.Set(0)
	p.usage.Set(0.5)
}

func (p *plainMetrics) finish(r *timestamps) {
	decode := r.last.Sub(r.first).Seconds()
	p.success.Inc()
	p.queue.Observe(r.scheduled.Sub(r.queued).Seconds())
	p.prefill.Observe(r.first.Sub(r.scheduled).Seconds())
	p.decode.Observe(decode)
	p.inference.Observe(r.last.Sub(r.scheduled).Seconds())
	p.endToEnd.Observe(r.last.Sub(r.arrived).Seconds())
	p.perToken.Observe(decode / (outputTokens - 1))
	p.promptSize.Observe(promptTokens)
	p.computed.Observe(promptTokens)
	p.outputSize.Observe(outputTokens)
	p.maxTokens.Observe(outputTokens)
	p.longest.Observe(outputTokens)
	p.n.Observe(1)
	p.preemptions.Observe(0)
}

func (*plainMetrics) flush() {}
func (*plainMetrics) close() {}
