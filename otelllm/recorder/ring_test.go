package recorder

import (
	"math/rand/v2"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/internal/testkit/records"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/tap"
	"github.com/otelllm/otelllm-go/spans"
)

// readAll reads the blocks from first to before end, and reports whether some were lost.
func readAll(r *ring, first, end int, since time.Time, each func(spans.Record)) (overtaken bool) {
	for block := first; block < end; block++ {
		batch, lost := r.read(block, since, nil)
		overtaken = overtaken || lost
		for record := range pack.Records(batch) {
			each(record)
		}
	}
	return overtaken
}

func (r *ring) end() int { return r.dropped + len(r.blocks) }

func TestEveryFieldComesBack(t *testing.T) {
	engines := []*spans.Engine{records.Request(0).Engine, records.Request(1).Engine}
	r := newRing(128 << 10)
	for i := range uint64(300) {
		var want spans.Record
		if engine := engines[i/3%2]; i%5 < 2 {
			request := records.Request(i)
			request.Engine, want = engine, request
			r.add(request)
		} else {
			step := records.Step(i)
			step.Engine, want = engine, step
			r.add(step)
		}
		var diff string
		got := 0
		readAll(&r, r.end()-1, r.end(), time.Time{}, func(record spans.Record) { got, diff = got+1, records.Diff(want, record) })
		if got == 0 || diff != "" {
			t.Fatalf("record %d, the last of %d in its block (-want +got):\n%s", i, got, diff)
		}
	}
}

func stepAt(engine *spans.Engine, number int64) *spans.Step {
	return &spans.Step{Engine: engine, Number: number, Start: time.Unix(number, 0), End: time.Unix(number, 1)}
}

func TestAReaderGetsTheLatestInOrderOrIsToldOtherwise(t *testing.T) {
	rng, engine := rand.New(rand.NewPCG(3, 4)), &spans.Engine{Run: "run"}
	r, overtakings := newRing(32<<10), 0
	var added int64
	add := func(n int) {
		for range n {
			added++
			step := stepAt(engine, added)
			if rng.IntN(50) == 0 {
				step.ErrorType = strings.Repeat("x", rng.IntN(3000))
			}
			r.add(step)
		}
	}
	for range 200 {
		add(1 + rng.IntN(100))
		since := time.Unix(added-rng.Int64N(400), 0)
		first, end, last := r.dropped, r.end(), added
		// next is the number of the step that is due.
		next, holes := max(since.Unix(), r.forgotten.Unix()+1, 1), false
		add(rng.IntN(250))
		overtaken := readAll(&r, first, end, since, func(record spans.Record) {
			if step := record.(*spans.Step); step.Engine.Run != "run" {
				t.Fatalf("step %d has lost its engine", step.Number)
			} else if step.Number >= next {
				holes, next = holes || step.Number > next, step.Number+1
			} else if !step.End.Before(since) {
				t.Fatalf("step %d came again", step.Number)
			}
		})
		if holes = holes || next <= last; holes != overtaken {
			t.Fatalf("read up to step %d of %d; holes is %v, and overtaken %v", next-1, last, holes, overtaken)
		}
		if holes {
			overtakings++
		}
	}
	if overtakings == 0 || overtakings == 200 {
		t.Errorf("the ring overtook %d readers of 200, so one of the cases is not tested", overtakings)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestTheBoundHoldsOfTheHeap(t *testing.T) {
	for _, bytes := range []int{0, 1_000_000, 300_000} {
		rec := New(Options{Bytes: bytes})
		rng, before := rand.New(rand.NewPCG(5, 6)), liveHeap()
		if bytes == 0 {
			bytes = 32 << 20
		}
		for written := 0; written < 3*bytes; {
			// An id may be a small part of a large string, such as a request's body.
			body := strings.Repeat("x", 4096)
			request := &spans.Request{Engine: &spans.Engine{Model: body[:9]}, ID: body[:256], Aliases: []string{body[:256], body[:256]}}
			for rng.IntN(100) == 0 && len(request.Aliases) < 200 {
				request.Aliases = append(request.Aliases, body[:rng.IntN(4096)], strings.Repeat(body, rng.IntN(20)))
			}
			rec.ring.add(request)
			written += 768
		}
		if held := liveHeap() - before; held > bytes || held < bytes*3/5 {
			t.Errorf("a full recorder of %d bytes holds %d", bytes, held)
		}
		runtime.KeepAlive(rec)
	}
}

func TestAFullRingAllocatesNothing(t *testing.T) {
	request, step, sink := records.Request(0), records.Step(0), New(Options{Bytes: 1 << 20})
	// AllocsPerRun begins with a run that it does not count, which fills the ring.
	allocations := testing.AllocsPerRun(1, func() {
		for range 5000 {
			sink.add(request)
			sink.add(step)
		}
	})
	if allocations > 0 {
		t.Errorf("10,000 records took %v allocations", allocations)
	}
}

func TestARingTooSmallForARecordStaysEmpty(t *testing.T) {
	for bytes := 1; bytes < 2000; bytes += 7 {
		r := newRing(bytes)
		for number := range int64(50) {
			r.add(stepAt(new(spans.Engine), number))
		}
		if readAll(&r, 0, r.end(), time.Time{}, func(spans.Record) {}); bytes < 50 && len(r.blocks) > 0 {
			t.Fatalf("a ring of %d bytes has a block", bytes)
		}
	}
}

func TestARequestThatEndsOnceItWasGatheredComesOnlyAsEnded(t *testing.T) {
	rec, reply := New(Options{}), httptest.NewRecorder()
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, rec.EngineOption())
	defer engine.Close()
	_, request := engine.StartRequest(t.Context(), otelllm.RequestInfo{ID: "r"})
	engines, open := rec.taps.Snapshot()
	request.Abort()
	rec.send(&lineWriter{to: reply}, query{}, engines, open)
	if text := reply.Body.String(); len(open) == 0 || strings.Count(text, `"llm_request"`) != 1 || !strings.Contains(text, `"abort"`) {
		t.Errorf("got %s", text)
	}
}

// A BusyWriter lets the engine work whenever a line is written, which would
// deadlock if a lock were held then. The tests outside the package use it too.
type BusyWriter struct {
	*httptest.ResponseRecorder
	Work func()
}

func (w BusyWriter) Write(line []byte) (int, error) {
	w.Work()
	return w.ResponseRecorder.Write(line)
}

func TestSlowReadersHoldLittleAndAreToldWhatTheyMissed(t *testing.T) {
	const bytes, readers = 2 << 20, 8
	rec, step, before := New(Options{Bytes: bytes}), records.Step(0), liveHeap()
	turnOver := func() {
		for end := rec.ring.end(); rec.ring.dropped <= end; {
			rec.add(step)
		}
	}
	turnOver()
	// Each reader stalls at its first line, until all the later ones have read.
	var read func(left int)
	read = func(left int) {
		if left == 0 {
			if held := liveHeap() - before; held > bytes+readers*4*lineBytes {
				t.Errorf("a recorder of %d bytes holds %d for %d readers", bytes, held, readers)
			}
			return
		}
		w := BusyWriter{httptest.NewRecorder(), sync.OnceFunc(func() { turnOver(); read(left - 1) })}
		rec.send(&lineWriter{to: w}, query{}, []tap.Engine{{Info: step.Engine}}, nil)
		if !strings.Contains(w.Body.String(), "otelllm.recorder.overtaken") {
			t.Error("a reader was not told that it was overtaken")
		}
	}
	read(readers)
}
