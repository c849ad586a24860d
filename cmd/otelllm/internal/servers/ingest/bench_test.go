//go:build unix

package ingest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const benchBatch = 256

// busyEngine returns the lines of an engine at a full batch, in which one
// request finishes and one arrives at each step. Short steps name only those two.
func busyEngine(steps int, short bool) []byte {
	var text bytes.Buffer
	text.WriteString(`{"type":"engine","format":2,"model":"m","max_model_len":8192}` + "\n")
	arrive := func(id int, t float64) {
		fmt.Fprintf(&text, `{"type":"arrive","t":%.6f,"id":"chatcmpl-%032x","prompt_tokens":100,"max_tokens":256}`+"\n", t, id)
		fmt.Fprintf(&text, `{"type":"queued","t":%.6f,"id":"chatcmpl-%032x"}`+"\n", t, id)
	}
	for id := range benchBatch - 1 {
		arrive(id, 1)
	}
	for step := range steps {
		t, last := 1+float64(step)/2000, step+benchBatch-1
		arrive(last, t)
		decoding := 0
		if short && step > 0 {
			decoding = benchBatch - 2
		}
		fmt.Fprintf(&text, `{"type":"step","t_start":%.6f,"t_end":%.6f,"decoding":%d,"requests":[`, t, t+0.0004, decoding)
		fmt.Fprintf(&text, `{"id":"chatcmpl-%032x","scheduled":1,"new":1,"finish":"length"},`, step)
		for id := step + 1 + decoding; id < last; id++ {
			fmt.Fprintf(&text, `{"id":"chatcmpl-%032x","scheduled":1,"new":1},`, id)
		}
		fmt.Fprintf(&text, `{"id":"chatcmpl-%032x","scheduled":100,"cached":0,"new":1}],"kv_usage":0.5}`+"\n", last)
	}
	return text.Bytes()
}

// BenchmarkIngest sends steps of 256 rows through a real socket. With -cpu 1,
// the sender, ingest, the exporter and the garbage collector share one core.
func BenchmarkIngest(b *testing.B) {
	const steps = 2000
	for _, name := range []string{"metrics", "metrics_of_short_steps", "tenth_of_spans", "all_spans", "all_spans_and_recording"} {
		b.Run(name, func(b *testing.B) {
			text := busyEngine(steps, strings.HasSuffix(name, "short_steps"))
			b.Chdir(b.TempDir())
			// Offline, the exporter drops nothing, so all of its work is measured.
			options := []setup.Option{setup.WithOffline()}
			if !strings.HasPrefix(name, "metrics") {
				options = append(options, setup.WithSpanWriter(io.Discard))
			}
			if name == "tenth_of_spans" {
				options = append(options, setup.WithSampleRatio(0.1))
			}
			s := newServer(newTelemetry(b, options...), slog.New(slog.DiscardHandler))
			if name == "all_spans_and_recording" {
				s.record(rotate.Stream(io.Discard))
				b.Cleanup(func() { _ = s.recorder.close() })
			}
			listener, err := listen("s")
			if err != nil {
				b.Fatal(err)
			}
			defer listener.Close()
			start := cpuTime(b)
			for b.Loop() {
				go func() {
					if conn, err := net.Dial("unix", "s"); err == nil {
						_, _ = conn.Write(text)
						conn.Close()
					}
				}()
				conn, err := listener.Accept()
				if err != nil {
					b.Fatal(err)
				}
				s.take(conn)
				conn.Close()
				_ = s.tel.Flush(context.Background())
			}
			b.ReportMetric(float64(b.N*steps)/(cpuTime(b)-start).Seconds(), "steps/cpu-s")
			rig.Read(b, s.tel).Want(b, rig.Samples{"vllm:generation_tokens_total": float64(b.N * steps * benchBatch)})
		})
	}
}

// cpuTime is what the process has used, which other work on the machine does not swell.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
