// Package twins counts a request once if both a proxy and the engine behind it recorded it.
// The engine's record knows more, so the proxy's is the one that is left out.
package twins

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// clockSkew is how far the clocks of a proxy and of the engine behind it may differ.
	clockSkew = time.Second
	// maxHeld bounds the memory of a proxy's records that wait for their engine's.
	maxHeld = 100_000
)

// A Filter holds a proxy's records back, since either twin may come first. Twins have one
// reply's id or one trace, and the engine's begins during the proxy's. A caller's trace may
// hold other calls, so there they also need one model.
type Filter struct {
	mu   sync.Mutex
	held []held
	// arrivals has the engines' requests in ever larger batches, so that none is copied to
	// make room. The first old of them came before the last call of Age.
	arrivals [][]arrival
	old      int
}

type held struct {
	*spans.Request
	since time.Time
	pass  func()
}

// An arrival is small, since there is one for most requests of a source.
type arrival struct {
	call, model uint64
	at          int64
}

func (a arrival) compare(b arrival) int {
	return cmp.Or(cmp.Compare(a.call, b.call), cmp.Compare(a.at, b.at))
}

var seed = maphash.MakeSeed()

func hash[T comparable](v T) uint64 { return maphash.Comparable(seed, v) }

// Note takes in an engine's record, which is one without a Server.
func (f *Filter) Note(r *spans.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A client asks for an adapter as if it were a model.
	model, at := hash(cmp.Or(r.Adapter, r.Engine.Model)), r.Arrived.UnixNano()
	if r.Span.TraceID.IsValid() {
		f.add(arrival{hash(r.Span.TraceID), model, at})
	}
	if r.ResponseID != "" {
		f.add(arrival{hash(r.ResponseID), model, at})
	}
}

func (f *Filter) add(a arrival) {
	last := len(f.arrivals) - 1
	if last < f.old || len(f.arrivals[last]) == cap(f.arrivals[last]) {
		f.arrivals, last = append(f.arrivals, make([]arrival, 0, 1024<<((last+1-f.old)/2))), last+1
	}
	f.arrivals[last] = append(f.arrivals[last], a)
}

// Hold keeps a proxy's record. Its release calls pass, unless it has a twin by then.
func (f *Filter) Hold(r *spans.Request, now time.Time, pass func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = append(f.held, held{r, now, pass})
	if len(f.held) > maxHeld {
		f.release(maxHeld / 2)
	}
}

// Release lets go of the records that were held by a time.
func (f *Filter) Release(by time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.release(sort.Search(len(f.held), func(i int) bool { return f.held[i].since.After(by) }))
}

func (f *Filter) release(n int) {
	if n == 0 {
		return
	}
	for _, batch := range f.arrivals {
		slices.SortFunc(batch, arrival.compare)
	}
	for _, h := range f.held[:n] {
		if !f.has(h.Request, hash(h.ResponseID), true) && !f.has(h.Request, hash(h.Span.TraceID), !h.InCallersTrace) {
			h.pass()
		}
	}
	f.held = slices.Delete(f.held, 0, n)
}

// Age forgets the engines' records that were noted before its last call.
func (f *Filter) Age() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.arrivals = slices.Delete(f.arrivals, 0, f.old)
	f.old = len(f.arrivals)
}

// has reports whether an engine took that call during r.
func (f *Filter) has(r *spans.Request, call uint64, anyModel bool) bool {
	first := arrival{call: call, at: r.Arrived.Add(-clockSkew).UnixNano()}
	last := arrival{call: call, at: first.at + int64(r.Duration()+2*clockSkew)}
	for _, all := range f.arrivals {
		for i, _ := slices.BinarySearchFunc(all, first, arrival.compare); i < len(all) && all[i].compare(last) <= 0; i++ {
			if anyModel || all[i].model == hash(r.Engine.Model) || all[i].model == hash(r.ResponseModel) {
				return true
			}
		}
	}
	return false
}
