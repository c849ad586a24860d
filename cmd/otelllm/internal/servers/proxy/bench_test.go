package proxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	openStreams     = 1000
	chunksPerStream = 200

	chunkFormat = `data: {"id":"chatcmpl-8cad1f00b7ad6b7169203331","object":"chat.completion.chunk","created":1798194375,"model":"m",` +
		`"choices":[{"index":0,"delta":{"content":" word%d"},"logprobs":null,"finish_reason":null,"token_ids":null}]%s}` + "\n\n"
	runningUsage = `,"usage":{"prompt_tokens":500,"total_tokens":%d,"completion_tokens":%d}`
)

// BenchmarkProxy streams through the proxy and through a bare ReverseProxy, by
// turns. The upstream and the clients are in this process, and the upstream
// flushes each chunk as fast as it can. Every request is sampled.
func BenchmarkProxy(b *testing.B) {
	for _, name := range []string{"usage_at_end", "usage_in_every_chunk", "long_prompts"} {
		b.Run(name, func(b *testing.B) {
			var chunks [][]byte
			for i := 1; i <= chunksPerStream; i++ {
				usage := ""
				if i == chunksPerStream || name == "usage_in_every_chunk" {
					usage = fmt.Sprintf(runningUsage, 500+i, i)
				}
				chunks = append(chunks, fmt.Appendf(nil, chunkFormat, i, usage))
			}
			prompt := `{"model":"m","stream":true,"prompt":"` + strings.Repeat("word ", 500) + `"}`
			if name == "long_prompts" {
				prompt = longChat()
			}
			compare(b, prompt, append(chunks, []byte("data: [DONE]\n\n")))
		})
	}
}

// longChat returns a request of about 128,000 tokens.
func longChat() string {
	var text strings.Builder
	for i := range 64_000 {
		fmt.Fprintf(&text, "%d %s", i, [...]string{"the ", "a ", `\n`, "of "}[i%4])
	}
	return `{"model":"m","stream":true,"messages":[{"role":"system","content":"` + text.String() + `"},{"role":"user","content":"Why?"}]}`
}

func compare(b *testing.B, prompt string, chunks [][]byte) {
	tel := must(setup.New(b.Context(), setup.WithSpanExporter(tracetest.NewNoopExporter())))
	defer func() { _ = tel.Shutdown(context.Background()) }()

	var bare, traced cost
	for b.Loop() {
		bare.add(b, prompt, chunks, func(upstream string) http.Handler {
			proxy := httputil.NewSingleHostReverseProxy(must(ParseUpstream(upstream)))
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				// Without this it breaks off some of the replies that start at once.
				_ = http.NewResponseController(w).EnableFullDuplex()
				proxy.ServeHTTP(w, r)
			})
		})
		traced.add(b, prompt, chunks, func(upstream string) http.Handler {
			return New(Config{Upstream: must(ParseUpstream(upstream)), MaxRequests: openStreams, ErrorLog: log.Default()}, tel)
		})
	}
	streams := float64(b.N * openStreams)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(streams*chunksPerStream/bare.time.Seconds(), "bare_chunks/s")
	b.ReportMetric(streams*chunksPerStream/traced.time.Seconds(), "chunks/s")
	b.ReportMetric(bare.time.Seconds()/traced.time.Seconds(), "vs_bare")
	b.ReportMetric(bare.cpu.Seconds()/traced.cpu.Seconds(), "vs_bare_by_cpu")
	b.ReportMetric(float64((traced.openingCPU-bare.openingCPU).Microseconds())/streams, "extra_us/request")
	b.ReportMetric(float64(traced.memory-bare.memory)/streams/1000, "extra_KB/stream")
}

// A cost sums the rounds of one proxy.
type cost struct {
	time, cpu, openingCPU time.Duration
	memory                int64
}

// add runs a round. It opens every stream up to its first chunk, measures the
// memory, and then times the rest.
func (c *cost) add(b *testing.B, prompt string, chunks [][]byte, newProxy func(upstream string) http.Handler) {
	start := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for _, chunk := range chunks {
			_, _ = w.Write(chunk)
			w.(http.Flusher).Flush()
			<-start
		}
	}))
	defer upstream.Close()
	proxy := httptest.NewServer(newProxy(upstream.URL))
	defer proxy.Close()

	rest := int64(-len(chunks[0]))
	for _, chunk := range chunks {
		rest += int64(len(chunk))
	}
	before, opened := memoryInUse(), cpuTime()
	var clients sync.WaitGroup
	for range openStreams {
		response := must(proxy.Client().Post(proxy.URL+chatPath, "application/json", strings.NewReader(prompt))) //nolint:bodyclose // closed below
		must(io.CopyN(io.Discard, response.Body, int64(len(chunks[0]))))
		clients.Go(func() {
			defer response.Body.Close()
			if n, err := io.Copy(io.Discard, response.Body); n != rest || err != nil {
				b.Errorf("got %d more bytes, %v; want %d", n, err, rest)
			}
		})
	}
	c.openingCPU += cpuTime() - opened
	c.memory += memoryInUse() - before

	began, cpu := time.Now(), cpuTime()
	close(start)
	clients.Wait()
	c.time += time.Since(began)
	c.cpu += cpuTime() - cpu
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func memoryInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse)
}
