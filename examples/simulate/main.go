// Simulate runs a workload through the example engine's scheduler on a virtual
// clock, with no server and no waiting, and writes the traces to a file.
//
//	go run ./examples/simulate -traces-out traces.jsonl
//	otelllm explain traces.jsonl
package main

import (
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
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

var (
	file        = flag.String("workload", "", "a `file` in Azure's, Mooncake's or Bailian's format (default: the built-in workload)")
	seed        = flag.Uint64("seed", 1, "the seed of the built-in workload")
	speed       = flag.Float64("speed", 1, "how many times faster than recorded the requests arrive")
	tracesOut   = flag.String("traces-out", "", "the `file` to write, as OTLP JSON, or - for standard output")
	sample      = flag.Float64("sample", 1, "the share of requests to export")
	sampleSteps = flag.Float64("sample-steps", 1, "the share of steps to export, which are most of the file")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("simulate: ")
	config := scheduler.DefaultConfig()
	config.AddFlags(flag.CommandLine)
	flag.Parse()
	if err := run(config); err != nil {
		log.Fatal(err)
	}
}

func run(config scheduler.Config) error {
	if flag.NArg() > 0 || *tracesOut == "" || !(*speed > 0) {
		return errors.New("want only flags, with -traces-out, and -speed above 0; see -help")
	}
	if err := config.Validate(); err != nil {
		return err
	}
	requests, err := readWorkload()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return replaceFile(*tracesOut, *file, func(path string) error { return simulate(ctx, config, requests, path) })
}

func simulate(ctx context.Context, config scheduler.Config, requests []workload.Request, traceFile string) error {
	var total totals
	tel, err := setup.New(ctx, setup.WithOffline(), setup.WithDefaultServiceName("example-engine"),
		setup.WithTraceFile(traceFile), setup.WithSinks(&total),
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
	return nil
}

func readWorkload() (requests []workload.Request, err error) {
	if *file == "" {
		requests = workload.Builtin(*seed)
	} else {
		requests, err = workload.Read(*file, func(err error) { log.Print("warning: ", err) })
	}
	for i := range requests {
		requests[i].Arrival = time.Duration(float64(requests[i].Arrival) / *speed)
	}
	return requests, err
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
