package sources

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// clockSkew is how far the clocks of a proxy and of the engine behind it may differ.
	clockSkew = time.Second
	// mostHeld bounds the memory of a proxy's records that wait for their engine's.
	mostHeld = 100_000
)

// twins finds the requests that both a proxy and the engine behind it recorded. The two
// records have one model and one trace or reply's id, and the engine's begins during the
// proxy's. Either may be read first, so the proxy's are held back.
type twins struct {
	held []tracefile.Entry
	// arrivals are those of the engines' requests.
	arrivals []arrival
}

// An arrival is small, since there is one for every request of a source.
type arrival struct {
	call uint64
	at   int64
}

var seed = maphash.MakeSeed()

// calls returns what a request's twin would have too. Without an exporter there may be no trace.
func calls(r *spans.Request, model string) (keys []uint64) {
	type call struct {
		trace        trace.TraceID
		reply, model string
	}
	for _, c := range []call{{trace: r.Span.TraceID}, {reply: r.ResponseID}} {
		if c != (call{}) {
			c.model = model
			keys = append(keys, maphash.Comparable(seed, c))
		}
	}
	return keys
}

func (a arrival) compare(b arrival) int {
	return cmp.Or(cmp.Compare(a.call, b.call), cmp.Compare(a.at, b.at))
}

// add calls each for the entry, now or in a release.
func (t *twins) add(entry tracefile.Entry, each func(tracefile.Entry)) {
	r, isRequest := entry.Record.(*spans.Request)
	switch {
	case !isRequest || !r.Span.TraceID.IsValid() && r.ResponseID == "":
		each(entry)
	case r.Server == "":
		// A client asks for an adapter as if it were a model.
		for _, call := range calls(r, cmp.Or(r.Adapter, r.Engine.Model)) {
			t.arrivals = append(t.arrivals, arrival{call, r.Arrived.UnixNano()})
		}
		each(entry)
	default:
		t.held = append(t.held, entry)
		if len(t.held) > mostHeld {
			t.release(mostHeld/2, each)
		}
	}
}

// release calls each for the first n held entries, but for those that an engine has too.
func (t *twins) release(n int, each func(tracefile.Entry)) {
	if n > 0 {
		slices.SortFunc(t.arrivals, arrival.compare)
	}
	for _, entry := range t.held[:n] {
		r := entry.Record.(*spans.Request)
		hasTwin := func(call uint64) bool {
			first := arrival{call, r.Arrived.Add(-clockSkew).UnixNano()}
			last := arrival{call, first.at + int64(r.Duration()+2*clockSkew)}
			next, _ := slices.BinarySearchFunc(t.arrivals, first, arrival.compare)
			return next < len(t.arrivals) && t.arrivals[next].compare(last) <= 0
		}
		if !slices.ContainsFunc(calls(r, r.Engine.Model), hasTwin) {
			each(entry)
		}
	}
	t.held = slices.Delete(t.held, 0, n)
}
