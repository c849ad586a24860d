// Engine is an OpenAI-compatible server instrumented with otelllm. Its scheduler
// is real; its model is simulated, and says the same sentence to everyone.
//
// The instrumentation is in three places: the setup below, one request in
// handler.go, and one step in ../internal/scheduler/step.go.
//
//	go run ./examples/engine
//	curl 127.0.0.1:8000/v1/completions -d '{"prompt": "Hello", "return_stats": true}'
//	curl 127.0.0.1:8000/metrics
//
// Set OTEL_EXPORTER_OTLP_ENDPOINT to export traces.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

var (
	listen     = flag.String("listen", "127.0.0.1:8000", "the `address` of the API and of /metrics")
	debugAddr  = flag.String("recorder", "127.0.0.1:0", "the `address` of the recorder, for otelllm top; port 0 is any free one")
	tracesOut  = flag.String("traces-out", "", "also append spans to this `file`, as OTLP JSON")
	metricsOut = flag.String("metrics-out", "", "write the metrics to this `file` on exit")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("engine: ")
	config := scheduler.DefaultConfig()
	config.AddFlags(flag.CommandLine)
	var slo otelllm.SLO
	flag.DurationVar(&slo.TTFT, "slo-ttft", 0, "export a request whose first token takes longer, sampled or not")
	flag.DurationVar(&slo.WorstGap, "slo-itl", 0, "the same for its longest gap between tokens")
	flag.Parse()
	if err := run(config, slo); err != nil {
		log.Fatal(err)
	}
}

func run(config scheduler.Config, slo otelllm.SLO) error {
	if err := config.Validate(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	registry := prometheus.NewRegistry()
	tel, err := setup.New(ctx, setup.WithDefaultServiceName("example-engine"), setup.WithRegisterer(registry), setup.WithTraceFile(*tracesOut))
	if err != nil {
		return err
	}
	records := recorder.New(recorder.Options{})
	engine := tel.Engine(config.EngineInfo(), otelllm.WithSLO(slo), records.EngineOption())

	s := &server{config: config, engine: engine, scheduler: scheduler.New(config, engine)}
	mux := openai.Routes(config.Model.Name, s.complete)
	mux.Handle("GET /metrics", tel.MetricsHandler())
	err = openai.Server{
		Name: "the simulated model " + config.Model.Name, Steps: s.scheduler.Run,
		API: mux, APIAddr: *listen, Recorder: records, RecorderAddr: *debugAddr,
	}.Serve(ctx)
	if err := errors.Join(err, tel.Shutdown(context.Background())); err != nil || *metricsOut == "" {
		return err
	}
	return prometheus.WriteToTextfile(*metricsOut, registry)
}
