// Llama is a small batching server on llama.cpp's library. It serves a real
// model through OpenAI's API, with slots, chunked prefill, streaming and
// cancellation.
//
// Each line of telemetry ends in "// otelllm". The setup is below, a request is
// in handler.go, and a step is in scheduler.go.
//
//	tools/install/model.sh
//	go build -C examples/llama -o ../../out/bin/
//	out/bin/llama -model .tools/smollm2.gguf -traces-out traces.jsonl
//	curl 127.0.0.1:8000/v1/chat/completions -d '{"messages": [{"role": "user", "content": "Hello"}]}'
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// llama.cpp takes memory for these at once, so a slip of the finger could
	// use up the machine's.
	maxCacheTokens = 1 << 17
	maxBatchTokens = 1 << 12
)

type config struct {
	model, library, listen      string
	recorder, tracesOut         string
	slots, batchTokens, context int
	threads                     int
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("llama: ")
	var c config
	flag.StringVar(&c.model, "model", "", "the model, a GGUF `file`")
	flag.StringVar(&c.library, "lib", cmp.Or(os.Getenv("YZMA_LIB"), ".tools/llama/lib"), "the `folder` of llama.cpp's shared libraries")
	flag.StringVar(&c.listen, "listen", "127.0.0.1:8000", "the `address` of the API and of /metrics")
	flag.StringVar(&c.recorder, "recorder", "127.0.0.1:0", "the `address` of the recorder, for otelllm top; port 0 is any free one")
	flag.StringVar(&c.tracesOut, "traces-out", "", "write spans to this `file`, for otelllm explain")
	flag.IntVar(&c.slots, "slots", 4, "how many requests run at once")
	flag.IntVar(&c.batchTokens, "batch-tokens", 256, "the most tokens that a step computes")
	flag.IntVar(&c.context, "context", 2048, "the most tokens of a request, with its reply")
	flag.IntVar(&c.threads, "threads", max(1, runtime.GOMAXPROCS(0)/2), "how many threads run the model")
	flag.Parse()
	if err := run(c); err != nil {
		log.Fatal(err)
	}
}

func (c config) check() error {
	switch {
	case c.model == "" || flag.NArg() > 0:
		return errors.New("want -model FILE.gguf, and only flags; see -help")
	case c.slots < 1 || c.slots > 256: // llama.cpp's own limit
		return errors.New("-slots must be from 1 to 256")
	case c.context < 2 || c.context > maxCacheTokens/c.slots:
		return fmt.Errorf("-context must be at least 2, and -slots times -context at most %d", maxCacheTokens)
	case c.batchTokens < c.slots || c.batchTokens > min(c.slots*c.context, maxBatchTokens):
		return fmt.Errorf("-batch-tokens must be from -slots to -slots times -context, and at most %d", maxBatchTokens)
	case c.threads < 1 || c.threads > runtime.NumCPU():
		return fmt.Errorf("-threads must be from 1 to %d, the number of CPUs", runtime.NumCPU())
	}
	return nil
}

// engineInfo has the limits, from which otelllm tells why a request waits.
func (c config) engineInfo(m *model) otelllm.EngineInfo {
	return otelllm.EngineInfo{ // otelllm
		Model: m.name, MaxModelLen: c.context, MaxSequences: c.slots, MaxStepTokens: c.batchTokens,
	}
}

func run(c config) error {
	if err := c.check(); err != nil {
		return err
	}
	model, err := loadModel(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	tel, err := setup.New(ctx, setup.WithTraceFile(c.tracesOut)) // otelllm
	if err != nil {
		return err
	}
	records := recorder.New(recorder.Options{})                       // otelllm
	engine := tel.Engine(c.engineInfo(model), records.EngineOption()) // otelllm
	s := newServer(c, model, engine)
	mux := openai.Routes(model.name, s.complete)
	mux.Handle("GET /metrics", tel.MetricsHandler()) // otelllm
	err = openai.Server{
		Name: model.name, Steps: s.run, API: mux, APIAddr: c.listen, Recorder: records, RecorderAddr: c.recorder,
	}.Serve(ctx)
	return errors.Join(err, tel.Shutdown(context.Background())) // otelllm
}
