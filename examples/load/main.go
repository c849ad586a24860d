// Load sends a workload to the example engine, or to any server with OpenAI's
// completions API, and prints what its clients saw.
//
//	go run ./examples/load -url http://127.0.0.1:8000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/otelllm/otelllm-go/examples/internal/load"
	"github.com/otelllm/otelllm-go/examples/internal/workload"
)

var (
	url   = flag.String("url", "http://127.0.0.1:8000", "the server's address")
	model = flag.String("model", "simulated-8b", "the model to ask for")
	file  = flag.String("workload", "", "a `file` in Azure's, Mooncake's or Bailian's format (default: the built-in workload)")
	seed  = flag.Uint64("seed", 1, "the seed of the built-in workload")
	count = flag.Int("requests", 0, "how many requests to send, looping if need be (default: each once)")
	speed = flag.Float64("speed", 1, "how many times faster than recorded to send")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("load: ")
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	if flag.NArg() > 0 || !(*speed > 0) || *count < 0 {
		return errors.New("want only flags, with -speed and -requests above 0; see -help")
	}
	requests := workload.Builtin(*seed)
	if *file != "" {
		requests, err = workload.Read(*file, func(err error) { log.Print("warning: ", err) })
		if err != nil {
			return err
		}
	}
	if *count == 0 {
		*count = len(requests)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	generator := load.Generator{URL: strings.TrimSuffix(*url, "/"), Model: *model, Speed: *speed}
	summary := generator.Run(ctx, workload.Loop(requests, *count))
	fmt.Println(summary)
	if summary.Failed > 0 {
		return fmt.Errorf("the first failure: %w", summary.FirstError)
	}
	return nil
}
