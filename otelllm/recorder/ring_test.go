package recorder

import (
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelllm/otelllm-go/spans"
)

// scramble sets every field, so that one which is new and not packed fails a test.
func scramble(rng *rand.Rand, v reflect.Value) {
	if v.SetZero(); rng.IntN(8) == 0 && v.Kind() != reflect.Struct {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			if rng.IntN(4) > 0 {
				v.Set(reflect.ValueOf(time.Unix(0, rng.Int64N(1<<61))))
			}
			return
		}
		for i := range v.NumField() {
			scramble(rng, v.Field(i))
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), rng.IntN(3), 3))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			scramble(rng, v.Index(i))
		}
	case reflect.String:
		v.SetString(strings.Repeat("é", rng.IntN(100)))
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(rng.Uint64()) >> rng.IntN(64))
	case reflect.Uint8:
		v.SetUint(rng.Uint64N(256))
	case reflect.Float64:
		v.SetFloat(rng.Float64())
	case reflect.Bool:
		v.SetBool(true)
	default: // An engine is set by the caller, and its map is not kept.
	}
}

func scrambled[T any](rng *rand.Rand) *T {
	v := new(T)
	scramble(rng, reflect.ValueOf(v).Elem())
	return v
}

// readAll reads from a cursor to the ring's end.
func readAll(r *ring, c *cursor, u *unpacker, since time.Time, each func(spans.Record)) {
	for more := true; more; more = c.number < r.numbered {
		for record := range u.records(r.read(c, since, nil)) {
			each(record)
		}
	}
}

func TestEveryFieldComesBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	engines := []*spans.Engine{scrambled[spans.Engine](rng), scrambled[spans.Engine](rng)}
	notKept := cmp.Options{
		cmpopts.EquateEmpty(), cmpopts.IgnoreFields(spans.Export{}, "Weight"), cmpopts.IgnoreFields(spans.KeyStep{}, "Span"),
		cmpopts.IgnoreFields(spans.Request{}, "State", "WaitingFor"), cmpopts.IgnoreFields(spans.Step{}, "LinksOmitted"),
	}
	r, c, u := newRing(128<<10), new(cursor), new(unpacker)
	for i := range 300 {
		var want spans.Record
		if engine := engines[rng.IntN(2)]; rng.IntN(2) == 0 {
			request := scrambled[spans.Request](rng)
			request.Engine, want = engine, request
			r.addRequest(request)
		} else {
			step := scrambled[spans.Step](rng)
			if step.Engine, want = engine, step; !step.Exported {
				step.Span = spans.Ref{}
			}
			r.addStep(step)
		}
		got := 0
		readAll(&r, c, u, time.Time{}, func(record spans.Record) {
			if got++; !cmp.Equal(want, record, notKept) {
				t.Fatalf("record %d (-want +got):\n%s", i, cmp.Diff(want, record, notKept))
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
	r, overtakings := newRing(16<<10), 0
	var added int64
	add := func(n int) {
		for range n {
			added++
			step := stepAt(engine, added)
			if rng.IntN(50) == 0 {
				step.ErrorType = strings.Repeat("x", rng.IntN(3000))
			}
			r.addStep(step)
		}
	}
	for range 200 {
		add(1 + rng.IntN(100))
		since := time.Unix(added-rng.Int64N(400), 0)
		var c cursor
		var u unpacker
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
		for record := range u.records(r.read(&c, since, nil)) {
			check(record)
		}
		add(rng.IntN(250))
		if readAll(&r, &c, &u, since, check); next != added+1 || holes != c.overtaken {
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
		rng, before := rand.New(rand.NewPCG(5, 6)), liveHeap()
		rec := New(Options{Bytes: bytes})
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
			rec.ring.addRequest(request)
			written += 768
		}
		if held := liveHeap() - before; held > bytes || held < bytes*3/5 {
			t.Errorf("a full recorder of %d bytes holds %d", bytes, held)
		}
		runtime.KeepAlive(rec)
	}
}

func TestAFullRingAllocatesNothing(t *testing.T) {
	rng, engine := rand.New(rand.NewPCG(7, 8)), new(spans.Engine)
	request, step, sink := scrambled[spans.Request](rng), scrambled[spans.Step](rng), &tap{recorder: New(Options{Bytes: 1 << 20})}
	request.Engine, step.Engine = engine, engine
	// AllocsPerRun begins with a run that it does not count, which fills the ring.
	allocations := testing.AllocsPerRun(1, func() {
		for range 5000 {
			sink.Request(request)
			sink.Step(step)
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
			r.addStep(stepAt(new(spans.Engine), number))
		}
		if readAll(&r, new(cursor), new(unpacker), time.Time{}, func(spans.Record) {}); bytes < 50 && r.oldest != nil {
			t.Fatalf("a ring of %d bytes has a block", bytes)
		}
	}
}
