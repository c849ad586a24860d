package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/recorder"
)

// fullRecorder returns a recorder that has begun to let go of its oldest records.
func fullRecorder() *recorder.Recorder {
	// A step and the request that it ends take more than leastBytes.
	const bytes, leastBytes = 32 << 20, 200
	rec := recorder.New(recorder.Options{Bytes: bytes})
	c := newOurs(load{size: outputTokens}, 0.01, discard, rec.EngineOption())
	defer c.close()
	for range bytes / leastBytes {
		c.step()
	}
	return rec
}

// recorderCost compares otelllm at 1% with a recorder and without. The ring is on
// the heap for both: it makes garbage collections rarer, which is no merit of recording.
func recorderCost(l load, rounds int, length time.Duration) (ratio float64) {
	rec := fullRecorder()
	defer runtime.KeepAlive(rec)
	printHeading(l)
	return compare(rounds, length,
		entrant{"1% sampled, recorded", func() contender { return newOurs(l, 0.01, discard, rec.EngineOption()) }},
		entrant{"1% sampled", func() contender { return newOurs(l, 0.01, discard) }})
}

// stepsWhilePolled times each step, first alone and then while a reader asks what top does. It
// asks every few steps, not every second, so that the steps which meet a reading are well over 1%.
func stepsWhilePolled(length time.Duration) {
	rec := fullRecorder()
	server := httptest.NewServer(rec)
	defer server.Close()
	o := newOurs(load{size: 256}, 0.01, discard, rec.EngineOption())
	defer o.close()
	// The pause stands for the model. Without it the ring would turn over during a reading.
	const pause = 200 * time.Microsecond
	timeSteps("a recorded step's calls between pauses", o, length, pause, nil)
	timeSteps("the same, while top polls", o, length, pause, func() {
		time.Sleep(20 * pause)
		reply, err := http.Get(server.URL + "?last=5s")
		check(err)
		defer reply.Body.Close()
		must(io.Copy(io.Discard, reply.Body))
	})
}
