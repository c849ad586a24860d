// Load sends a workload to the example engine, or to any server with OpenAI's
// completions API, and prints what its clients saw.
//
//	go run ./examples/load -url http://127.0.0.1:8000
package main

import (
	"cmp"
	"context"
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
	count = flag.Int("requests", 0, "how many requests to send, looping if need be (default: each once)")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("load: ")
	var traffic workload.Choice
	traffic.AddFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 || *count < 0 {
		log.Fatal("want only flags, with -requests above 0; see -help")
	}
	requests, err := traffic.Requests()
	if err != nil {
		log.Fatal(err)
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	generator := load.Generator{URL: strings.TrimSuffix(*url, "/"), Model: *model}
	summary := generator.Run(ctx, workload.Loop(requests, cmp.Or(*count, len(requests))))
	fmt.Println(summary)
	if summary.Failed > 0 {
		log.Fatal("the first failure: ", summary.FirstError)
	}
}
