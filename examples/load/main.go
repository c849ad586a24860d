// Load sends a workload to the example engine, or to any server with OpenAI's completions
// API. It times nothing: that is for the server's telemetry, or for otelllm proxy.
//
//	go run ./examples/load -url http://127.0.0.1:8000
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/otelllm/otelllm-go/examples/internal/workload"
)

// maxInFlight bounds the connections to a server that has fallen behind. Beyond
// it, requests are sent late.
const maxInFlight = 512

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
	if err := play(requests, cmp.Or(*count, len(requests))); err != nil {
		log.Fatal(err)
	}
}

// play sends n requests, each at its arrival time and without waiting for the
// earlier ones, as independent users would.
func play(requests []workload.Request, n int) error {
	var failed atomic.Int64
	var clients errgroup.Group
	clients.SetLimit(maxInFlight)
	start := time.Now()
	for i, request := range workload.Loop(requests, n) {
		time.Sleep(request.Arrival - time.Since(start))
		clients.Go(func() error {
			err := send(i, request)
			if err != nil {
				failed.Add(1)
			}
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		return fmt.Errorf("%d of %d requests failed, the first with: %w", failed.Load(), n, err)
	}
	fmt.Printf("%d requests completed in %.1f s\n", n, time.Since(start).Seconds())
	return nil
}

func send(i int, request workload.Request) error {
	body, _ := json.Marshal(map[string]any{ // strings and numbers cannot fail
		"model": *model, "prompt": prompt(i, request), "max_tokens": max(request.OutputTokens, 1), "stream": true,
	})
	post, err := http.NewRequest(http.MethodPost, strings.TrimSuffix(*url, "/")+"/v1/completions", bytes.NewReader(body))
	if err != nil {
		return err
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("X-Request-Id", "r"+strconv.Itoa(i))
	response, err := http.DefaultClient.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return fmt.Errorf("status %d: %q", response.StatusCode, bytes.TrimSpace(cause))
	}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		data, ok := strings.CutPrefix(lines.Text(), "data:")
		if ok && strings.TrimSpace(data) == "[DONE]" {
			return nil
		}
	}
	return errors.Join(errors.New("the stream ended before [DONE]"), lines.Err())
}

// prompt makes up a word for each token, which is how the example engine counts
// them. Requests with equal prefix ids get equal words.
func prompt(i int, request workload.Request) string {
	words := make([]string, max(request.PromptTokens, 1))
	for token := range words {
		words[token] = "r" + strconv.FormatInt(int64(i), 36)
		if token < len(request.Prefix)*request.BlockTokens {
			id, place := request.Prefix[token/request.BlockTokens], token%request.BlockTokens
			words[token] = "p" + strconv.FormatInt(id, 36) + "." + strconv.FormatInt(int64(place), 36)
		}
	}
	return strings.Join(words, " ")
}
