package recorder

import (
	"math/rand/v2"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/internal/testkit/records"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// readAll reads the blocks, and gives each record with its number.
func readAll(blocks []block, each func(number uint64, record spans.Record)) {
	for _, b := range blocks {
		for record := range pack.Records(b.Bytes) {
			each(b.first, record)
			b.first++
		}
	}
}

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
		got := 0
		readAll(r.blocks[len(r.blocks)-1:], func(number uint64, record spans.Record) {
			if number < i {
				return
			}
			got++
			if diff := records.Diff(want, record); diff != "" {
				t.Fatalf("record %d (-want +got):\n%s", i, diff)
			}
		})
		if got != 1 {
			t.Fatalf("after record %d, the reader got %d", i, got)
		}
	}
}

func stepAt(engine *spans.Engine, number int64) *spans.Step {
	return &spans.Step{Engine: engine, Number: number, Start: time.Unix(number, 0), End: time.Unix(number, 1)}
}

func TestAReaderGetsTheLatestInOrderHoweverMuchComesMeanwhile(t *testing.T) {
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
		blocks, last := r.since(since), added
		// next is the number of the step that is due.
		next := max(since.Unix(), r.forgotten.Unix()+1, 1)
		add(rng.IntN(1000))
		if r.forgotten.Unix() >= next {
			overtakings++
		}
		readAll(blocks, func(number uint64, record spans.Record) {
			if step := record.(*spans.Step); step.Engine.Run != "run" || step.Number != int64(number)+1 {
				t.Fatalf("record %d is step %d of the engine %q", number, step.Number, step.Engine.Run)
			} else if step.Number == next {
				next++
			} else if !step.End.Before(since) {
				t.Fatalf("step %d came in place of %d", step.Number, next)
			}
		})
		if next != last+1 {
			t.Fatalf("read up to step %d of %d", next-1, last)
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

func TestAFullRingAllocatesOnlyItsBlocks(t *testing.T) {
	request, step, sink := records.Request(0), records.Step(0), New(Options{Bytes: 1 << 20})
	// AllocsPerRun begins with a run that it does not count, which fills the ring.
	allocations := testing.AllocsPerRun(1, func() {
		for range 5000 {
			sink.add(request)
			sink.add(step)
		}
	})
	bytes := 5000 * len(pack.Append(pack.Append(pack.Append(pack.Append(nil, request.Engine), request), step.Engine), step))
	// Under the race detector, slices.Grow allocates twice.
	if blocks := 1 + bytes/(maxBlockBytes-recordBytes); int(allocations) > 2*blocks {
		t.Errorf("10,000 records took %v allocations, for %d blocks", allocations, blocks)
	}
}

func TestARingTooSmallForARecordStaysEmpty(t *testing.T) {
	for bytes := 1; bytes < 2000; bytes += 7 {
		r := newRing(bytes)
		for number := range int64(50) {
			r.add(stepAt(new(spans.Engine), number))
		}
		if readAll(r.blocks, func(uint64, spans.Record) {}); bytes < 50 && len(r.blocks) > 0 {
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
