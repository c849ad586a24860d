package recorder

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/internal/testkit/records"
	"github.com/otelllm/otelllm-go/spans"
)

// readAll reads from a cursor to the ring's end.
func readAll(r *ring, c *cursor, u *pack.Reader, since time.Time, each func(spans.Record)) {
	for more := true; more; {
		more = c.block < r.dropped+len(r.blocks)-1
		batch, _ := r.read(c, since, nil)
		for record := range u.Records(batch) {
			each(record)
		}
	}
}

func TestEveryFieldComesBack(t *testing.T) {
	engines := []*spans.Engine{records.Request(0).Engine, records.Request(1).Engine}
	r, c, u := newRing(128<<10), new(cursor), new(pack.Reader)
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
		readAll(&r, c, u, time.Time{}, func(record spans.Record) {
			got++
			if diff := records.Diff(want, record); diff != "" {
				t.Fatalf("record %d (-want +got):\n%s", i, diff)
			}
		})
		if got != 1 || c.overtaken {
			t.Fatalf("after record %d, the reader got %d, and overtaken is %v", i, got, c.overtaken)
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
		c := cursor{block: r.dropped}
		u := new(pack.Reader)
		// next is the number of the step that is due.
		next, holes := max(since.Unix(), r.forgotten.Unix()+1, 1), false
		check := func(record spans.Record) {
			if step := record.(*spans.Step); step.Engine.Run != "run" {
				t.Fatalf("step %d has lost its engine", step.Number)
			} else if step.Number >= next {
				holes, next = holes || step.Number > next, step.Number+1
			} else if !step.End.Before(since) {
				t.Fatalf("step %d came again", step.Number)
			}
		}
		batch, _ := r.read(&c, since, nil)
		for record := range u.Records(batch) {
			check(record)
		}
		add(rng.IntN(250))
		if readAll(&r, &c, u, since, check); next != added+1 || holes != c.overtaken {
			t.Fatalf("read up to step %d of %d; holes is %v, and overtaken %v", next-1, added, holes, c.overtaken)
		}
		if holes {
			overtakings++
		}
	}
	if overtakings == 0 || overtakings == 200 {
		t.Errorf("%d readers of 200 were overtaken, so one of the cases is not tested", overtakings)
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
		if readAll(&r, new(cursor), new(pack.Reader), time.Time{}, func(spans.Record) {}); bytes < 50 && len(r.blocks) > 0 {
			t.Fatalf("a ring of %d bytes has a block", bytes)
		}
	}
}
