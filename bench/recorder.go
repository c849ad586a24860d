package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/recorder"
)

const recorderBytes = 32 << 20

// newRecorded returns otelllm at 1% with a recorder.
func newRecorded(l load, rec *recorder.Recorder) contender {
	return newOurs(l, 0.01, discard{}, rec.EngineOption())
}

// fullRecorder returns a recorder that has begun to use its memory again.
func fullRecorder() *recorder.Recorder {
	// A step and the request that it ends take more than this.
	const leastBytes = 200
	rec := recorder.New(recorder.Options{Bytes: recorderBytes})
	c := newRecorded(load{size: outputTokens}, rec)
	defer c.close()
	for range recorderBytes / leastBytes {
		c.step()
	}
	return rec
}

// recorderCost compares otelllm at 1% with a recorder and without. The ring is on
// the heap for both: it makes garbage collections rarer, which is no merit of recording.
func recorderCost(l load, rounds int, length time.Duration) (ratio float64) {
	rec := fullRecorder()
	r := compare(rounds, length, func() contender { return newRecorded(l, rec) }, func() contender { return newOurs(l, 0.01, discard{}) })
	runtime.KeepAlive(rec)
	const line = "  %-22s %10v %12.1f %10.0f"
	fmt.Printf("\n%-24v %10s %12s %10s\n", l, "CPU/step", "allocations", "bytes")
	fmt.Printf(line+"  %.2f of the next\n", "1% sampled, recorded", r.ours.cpu, r.ours.allocations, r.ours.bytes, r.ratio())
	fmt.Printf(line+"\n", "1% sampled", r.baseline.cpu, r.baseline.allocations, r.baseline.bytes)
	return r.ratio()
}

// stepsWhilePolled times each step by the wall clock, first alone and then while a
// reader asks what top does. It asks every few steps, where top does every second, so
// that the steps which meet a reading are well over 1%.
func stepsWhilePolled(length time.Duration) {
	const stepsBetweenPolls = 20
	rec := fullRecorder()
	server := httptest.NewServer(rec)
	defer server.Close()
	c := newRecorded(load{size: 256}, rec)
	defer c.close()
	for _, polled := range []bool{false, true} {
		var reader sync.WaitGroup
		var polls atomic.Int64
		due := make(chan struct{})
		reader.Go(func() {
			for range due {
				reply, err := http.Get(server.URL + "?last=5s")
				check(err)
				must(io.Copy(io.Discard, reply.Body))
				check(reply.Body.Close())
				polls.Add(1)
			}
		})
		var took []time.Duration
		// The pause stands for the model. Without it the ring would turn over during a reading.
		for deadline := time.Now().Add(length); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
			start := time.Now()
			c.step()
			took = append(took, time.Since(start))
			if polled && len(took)%stepsBetweenPolls == 0 {
				select {
				case due <- struct{}{}:
				default:
				}
			}
		}
		close(due)
		reader.Wait()
		slices.Sort(took)
		at := func(q float64) time.Duration { return took[int(q*float64(len(took)-1))].Round(100 * time.Nanosecond) }
		fmt.Printf("a recorded step's calls between pauses, during %d of top's readings: median %v, p99 %v, slowest %v\n", polls.Load(), at(0.5), at(0.99), at(1))
	}
}
