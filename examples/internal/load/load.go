// Package load sends a workload to a server with OpenAI's completions API, and
// measures what a client sees.
package load

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/examples/internal/workload"
)

// maxInFlight bounds the connections to a server that has fallen behind. Beyond
// it, requests are sent late.
const maxInFlight = 512

// A Generator sends each request at its arrival time, without waiting for the
// earlier ones, as independent users would.
type Generator struct {
	URL   string // the server's, without /v1
	Model string // the name to ask for
}

// Run sends the requests and waits for their replies. If ctx ends first, it
// hangs up and sums up those that were over.
func (g Generator) Run(ctx context.Context, requests iter.Seq2[int, workload.Request]) Summary {
	var (
		summary Summary
		mu      sync.Mutex
		clients sync.WaitGroup
	)
	slots := make(chan struct{}, maxInFlight)
	start := time.Now()
	for i, request := range requests {
		select {
		case <-time.After(request.Arrival - time.Since(start)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			break
		}
		slots <- struct{}{}
		clients.Go(func() {
			defer func() { <-slots }()
			reply, err := g.send(ctx, i, request)
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() == nil {
				summary.add(reply, err)
			}
		})
	}
	clients.Wait()
	summary.Elapsed = time.Since(start)
	return summary
}

// reply is how one response came in.
type reply struct {
	chunks            int
	firstChunk, total time.Duration
}

func (g Generator) send(ctx context.Context, i int, request workload.Request) (reply, error) {
	body, _ := json.Marshal(map[string]any{ // strings and numbers cannot fail
		"model": g.Model, "prompt": prompt(i, request), "max_tokens": max(request.OutputTokens, 1), "stream": true,
	})
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, g.URL+"/v1/completions", bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("X-Request-Id", "r"+strconv.Itoa(i))

	start := time.Now()
	response, err := http.DefaultClient.Do(post)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return reply{}, fmt.Errorf("status %d: %q", response.StatusCode, bytes.TrimSpace(cause))
	}
	return readStream(response.Body, start)
}

func readStream(stream io.Reader, start time.Time) (r reply, err error) {
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if !ok {
			continue
		}
		r.total = time.Since(start)
		if string(bytes.TrimSpace(data)) == "[DONE]" {
			return r, nil
		}
		r.chunks++
		if r.chunks == 1 {
			r.firstChunk = r.total
		}
	}
	return r, errors.Join(errors.New("the stream ended before [DONE]"), lines.Err())
}

// prompt makes up a word for each token, which is how the example engine counts
// them. Requests with equal prefix ids get equal words.
func prompt(i int, request workload.Request) string {
	var text []byte
	for token := range request.PromptTokens {
		if token < len(request.Prefix)*request.BlockTokens {
			text = strconv.AppendInt(append(text, 'p'), request.Prefix[token/request.BlockTokens], 36)
			text = strconv.AppendInt(append(text, '.'), int64(token%request.BlockTokens), 36)
		} else {
			text = strconv.AppendInt(append(text, 'r'), int64(i), 36)
		}
		text = append(text, ' ')
	}
	return string(text)
}
