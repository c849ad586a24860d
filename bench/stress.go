package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/semconv"
)

// concurrentOutputs has many goroutines report on one engine without steps, each
// as fast as it can, beside the same outputs recorded with client_golang.
func concurrentOutputs(goroutines int) {
	const requestsEach = 100
	run := func(request func()) time.Duration {
		var wg sync.WaitGroup
		start := cpuTime()
		for range goroutines {
			wg.Go(func() {
				for range requestsEach {
					request()
				}
			})
		}
		wg.Wait()
		return (cpuTime() - start) / time.Duration(goroutines*requestsEach*outputTokens)
	}

	o := newOurs(load{}, 0.01, discard)
	defer o.close()
	ourCost := run(func() {
		_, r := o.engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "r", PromptTokens: promptTokens})
		defer r.End()
		for range outputTokens {
			r.Output(1)
		}
		r.Finish(otelllm.Length)
	})

	p := newPlainMetrics(load{})
	plainCost := run(func() {
		r := timestamps{last: p.now()}
		for range outputTokens {
			now := p.now()
			p.interToken.Observe(now.Sub(r.last).Seconds())
			p.output.Inc()
			r.last = now
		}
		p.finish(&r)
	})
	fmt.Printf("%d goroutines without steps, CPU for each output: otelllm %v, client_golang %v\n", goroutines, ourCost, plainCost)
}

func stepsWhileScraped(length time.Duration) {
	o := newOurs(load{size: 256}, 0.01, discard)
	defer o.close()
	timeSteps("a step's calls", o, length, 0, nil)
	timeSteps("the same, while scraped", o, length, 0, func() {
		o.tel.MetricsHandler().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil))
	})
}

// timeSteps times each step on the scheduler's goroutine, by the wall clock, while
// another calls read over and over, unless that is nil.
func timeSteps(name string, o *ours, length, pause time.Duration, read func()) {
	deadline, readings := time.Now().Add(length), 0
	var reader sync.WaitGroup
	reader.Go(func() {
		for ; read != nil && time.Now().Before(deadline); readings++ {
			read()
		}
	})
	took := make([]time.Duration, 0, 1<<20)
	for ; len(took) < cap(took) && time.Now().Before(deadline); time.Sleep(pause) {
		start := time.Now()
		o.step()
		took = append(took, time.Since(start))
	}
	reader.Wait()
	slices.Sort(took)
	at := func(q float64) time.Duration { return took[int(q*float64(len(took)-1))].Round(100 * time.Nanosecond) }
	fmt.Printf("%s (%d readings): median %v, p99 %v, p99.9 %v, slowest %v\n", name, readings, at(0.5), at(0.99), at(0.999), at(1))
}

// exportedBytes weighs what goes on the wire, as uncompressed OTLP protobuf.
func exportedBytes() {
	scale := weighingClient{count: map[string]int{}, bytes: map[string]int{}}
	o := newOurs(load{size: 256}, 1, must(otlptrace.New(context.Background(), scale)))
	for range 20 * outputTokens {
		o.step()
	}
	o.close()
	steps, all := scale.bytes[semconv.SpanStep]+scale.bytes[semconv.SpanScheduler], 0
	for _, bytes := range scale.bytes {
		all += bytes
	}
	fmt.Printf("bytes exported: %d for a request with its child spans, %d for a step\n",
		(all-steps)/scale.count[semconv.SpanRequest], steps/scale.count[semconv.SpanStep])
}

// A weighingClient counts spans and their bytes, by name.
type weighingClient struct {
	count, bytes map[string]int
}

func (weighingClient) Start(context.Context) error { return nil }
func (weighingClient) Stop(context.Context) error  { return nil }

func (c weighingClient) UploadTraces(_ context.Context, resources []*tracepb.ResourceSpans) error {
	for _, resource := range resources {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				c.count[span.Name]++
				c.bytes[span.Name] += proto.Size(span)
			}
		}
	}
	return nil
}

// fullRecorder returns a recorder that has begun to let go of its oldest records.
func fullRecorder() *recorder.Recorder {
	// A step and the request that it ends take more than leastBytes.
	const bytes, leastBytes = 32 << 20, 200
	rec := recorder.New(recorder.Options{Bytes: bytes})
	c := newOurs(load{size: outputTokens}, 0.01, discard, rec.EngineOption())
	defer c.close()
	for range bytes / leastBytes {
		c.step()
	}
	return rec
}

// recorderCost compares otelllm at 1% with a recorder and without. The ring is on
// the heap for both: it makes garbage collections rarer, which is no merit of recording.
func recorderCost(l load, rounds int, length time.Duration) (ratio float64) {
	rec := fullRecorder()
	defer runtime.KeepAlive(rec)
	printHeading(l)
	return compare(rounds, length,
		entrant{"1% sampled, recorded", func() contender { return newOurs(l, 0.01, discard, rec.EngineOption()) }},
		entrant{"1% sampled", func() contender { return newOurs(l, 0.01, discard) }})
}

// stepsWhilePolled times each step, first alone and then while a reader asks what top does. It
// asks every few steps, not every second, so that the steps which meet a reading are well over 1%.
func stepsWhilePolled(length time.Duration) {
	rec := fullRecorder()
	server := httptest.NewServer(rec)
	defer server.Close()
	o := newOurs(load{size: 256}, 0.01, discard, rec.EngineOption())
	defer o.close()
	// The pause stands for the model. Without it the ring would turn over during a reading.
	const pause = 200 * time.Microsecond
	timeSteps("a recorded step's calls between pauses", o, length, pause, nil)
	timeSteps("the same, while top polls", o, length, pause, func() {
		time.Sleep(20 * pause)
		reply, err := http.Get(server.URL + "?last=5s")
		check(err)
		defer reply.Body.Close()
		must(io.Copy(io.Discard, reply.Body))
	})
}
