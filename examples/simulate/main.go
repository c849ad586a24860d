// Simulate runs a workload through the example engine's scheduler on a virtual
// clock, with no server and no waiting, and writes the traces to a file.
//
//	go run ./examples/simulate -traces-out traces.jsonl
//	otelllm explain traces.jsonl
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/examples/internal/workload"
	"github.com/otelllm/otelllm-go/internal/outfile"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

var (
	tracesOut   = flag.String("traces-out", "", "the `file` to write, as OTLP JSON, or - for standard output")
	sample      = flag.Float64("sample", 1, "the share of requests to export")
	sampleSteps = flag.Float64("sample-steps", 1, "the share of steps to export, which are most of the file")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("simulate: ")
	config, traffic := scheduler.DefaultConfig(), new(workload.Choice)
	config.AddFlags(flag.CommandLine)
	traffic.AddFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 || *tracesOut == "" {
		log.Fatal("want only flags, with -traces-out; see -help")
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := simulate(ctx, config, traffic); err != nil {
		log.Fatal(err)
	}
}

func simulate(ctx context.Context, config scheduler.Config, traffic *workload.Choice) error {
	requests, err := traffic.Requests()
	if err := cmp.Or(config.Validate(), err); err != nil {
		return err
	}
	// A failed run leaves an earlier output as it was.
	out, err := outfile.Create(ctx, *tracesOut, rotate.Traces.Check, os.Stdout, traffic.File)
	if err != nil {
		return err
	}
	defer out.Discard()

	var total totals
	tel, err := setup.New(ctx, setup.WithOffline(), setup.WithDefaultServiceName("example-engine"),
		setup.WithSpanWriter(out), setup.WithSinks(&total),
		setup.WithSampleRatio(*sample), setup.WithStepSampleRatio(*sampleSteps))
	if err != nil {
		return err
	}
	// The last request arrives now, since backends hide traces of the future.
	clock := &scheduler.Clock{Origin: time.Now().Round(0).Add(-requests[len(requests)-1].Arrival)}
	engine := tel.Engine(config.EngineInfo(), otelllm.WithClock(clock.Now))
	scheduler.New(config, engine).Play(ctx, clock, slices.All(requests), nil)
	if err := errors.Join(context.Cause(ctx), tel.Shutdown(context.Background())); err != nil {
		return err
	}

	log.Printf("%s of traffic: %d requests, %d steps, %d preemptions",
		clock.Elapsed().Round(time.Second), total.requests, total.steps, total.preemptions)
	if total.rejected > 0 {
		log.Printf("warning: %d requests were rejected; try a larger -cache-tokens or a lower -speed", total.rejected)
	}
	return out.Commit()
}

// totals is a sink.
type totals struct{ requests, rejected, preemptions, steps int }

func (t *totals) Step(*spans.Step) { t.steps++ }

func (t *totals) Request(r *spans.Request) {
	t.requests++
	t.preemptions += r.Preemptions
	if r.Outcome == spans.Rejected {
		t.rejected++
	}
}
