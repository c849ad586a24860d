//go:build soak && linux

package soak

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// requestPeriod is a tenth of that of a busy engine, at 5 requests a second.
	requestPeriod = 20 * time.Millisecond
	// An engine runs stepsPerRequest steps in that time, so 500 a second.
	stepsPerRequest = 10
	tokens          = 40
	maxInFlight     = 256
)

// A load sends requests until ctx is done and they have ended, and returns how many.
type load func(ctx context.Context) int

// paced calls each at the request rate, and catches up after a delay.
func paced(ctx context.Context, each func(n int)) (n int) {
	for start := time.Now(); ctx.Err() == nil; n++ {
		each(n)
		time.Sleep(time.Until(start.Add(time.Duration(n+1) * requestPeriod)))
	}
	return n
}

func streamingServer(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for range tokens {
			fmt.Fprint(w, `data: {"choices":[{"index":0,"text":"a"}]}`+"\n\n")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(5 * time.Millisecond)
		}
		fmt.Fprintf(w, `data: {"choices":[{"index":0,"finish_reason":"stop"}],"usage":{"prompt_tokens":500,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n", tokens)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func clients(addr string) load {
	body := `{"model":"m","stream":true,"prompt":"` + strings.Repeat("word ", 500) + `"}`
	return func(ctx context.Context) int {
		client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: maxInFlight}}
		defer client.CloseIdleConnections()
		var open sync.WaitGroup
		defer open.Wait()
		slots := make(chan struct{}, maxInFlight)
		return paced(ctx, func(int) {
			slots <- struct{}{}
			open.Go(func() {
				defer func() { <-slots }()
				// A request that fails is missed in the count at the end.
				if response, err := client.Post("http://"+addr+"/v1/completions", "application/json", strings.NewReader(body)); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					response.Body.Close()
				}
			})
		})
	}
}

// engine always has requests open, so that every rotation cuts through some.
func engine(socket string) load {
	return func(ctx context.Context) int {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return 0
		}
		defer conn.Close()
		out, now := bufio.NewWriter(conn), 1000.0
		defer out.Flush()
		fmt.Fprintf(out, `{"type":"engine","model":"m","t":%f}`+"\n", now)
		warm := warmUp(out, now)
		// run plays the steps of one period, in which the requests up to last have arrived.
		run := func(period, last int) {
			for step := range stepsPerRequest {
				var rows []string
				for id := max(0, period-tokens/stepsPerRequest+1); id <= min(period, last); id++ {
					row := `"scheduled":1,"new":1`
					switch (period-id)*stepsPerRequest + step {
					case 0:
						row = `"scheduled":500,"new":1`
					case tokens - 1:
						row += `,"finish":"stop"`
					}
					rows = append(rows, fmt.Sprintf(`{"id":"r%d",%s}`, id, row))
				}
				end := now + requestPeriod.Seconds()/stepsPerRequest
				fmt.Fprintf(out, `{"type":"step","t_start":%f,"t_end":%f,"requests":[%s]}`+"\n", now, end, strings.Join(rows, ","))
				now = end
			}
			_ = out.Flush() // which fails after the kill
		}
		n := paced(ctx, func(n int) {
			fmt.Fprintf(out, `{"type":"arrive","t":%f,"id":"r%d","prompt_tokens":500}`+"\n", now, n)
			run(n, n)
		})
		for period := n; period < n-1+tokens/stepsPerRequest; period++ {
			run(period, n-1)
		}
		return warm + n
	}
}

// warmUp fills ingest's bounded memory of ended requests, which would otherwise
// look like a leak for the first minutes. Its requests are not sampled.
func warmUp(out *bufio.Writer, now float64) (requests int) {
	const unsampled = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-00"
	for range 64 {
		rows := make([]string, 200)
		for i := range rows {
			requests++
			fmt.Fprintf(out, `{"type":"arrive","t":%f,"id":"w%d","prompt_tokens":8,"traceparent":%q}`+"\n", now, requests, unsampled)
			rows[i] = fmt.Sprintf(`{"id":"w%d","scheduled":8,"new":1,"finish":"stop"}`, requests)
		}
		fmt.Fprintf(out, `{"type":"step","t_start":%f,"t_end":%[1]f,"requests":[%s]}`+"\n", now, strings.Join(rows, ","))
		time.Sleep(requestPeriod)
	}
	return requests
}

func dial(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	return conn.Close()
}
