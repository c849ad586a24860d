package sources

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// clockSkew is how far the clocks of a proxy and of the engine behind it may differ.
const clockSkew = time.Second

// twins finds the requests that both a proxy and the engine behind it recorded. The two
// records have one trace and one model, the engine's begins during the proxy's, and only
// the engine has steps. Either may be read first, so records without steps are held back.
type twins struct {
	held []tracefile.Entry
	// stepped has the runs that have steps, and arrivals the times of their requests.
	stepped  map[string]bool
	arrivals map[call][]time.Time
}

type call struct {
	trace trace.TraceID
	model string
}

// hold reports whether it has kept the entry for [twins.release].
func (t *twins) hold(entry tracefile.Entry) bool {
	r, ok := entry.Record.(*spans.Request)
	if !ok || !r.Span.TraceID.IsValid() {
		return false
	}
	if t.stepped == nil {
		t.stepped, t.arrivals = map[string]bool{}, map[call][]time.Time{}
	}
	if len(r.Steps) == 0 && !t.stepped[r.Engine.Run] {
		t.held = append(t.held, entry)
		return true
	}
	t.stepped[r.Engine.Run] = true
	t.note(r)
	return false
}

func (t *twins) note(r *spans.Request) {
	// A client asks for an adapter as if it were a model.
	for _, model := range []string{r.Engine.Model, r.Adapter} {
		if model != "" {
			key := call{r.Span.TraceID, model}
			t.arrivals[key] = append(t.arrivals[key], r.Arrived)
		}
	}
}

// release calls each for the held entries, but for a proxy's records of an engine's requests.
func (t *twins) release(each func(tracefile.Entry)) {
	for _, entry := range t.held {
		if r := entry.Record.(*spans.Request); t.stepped[r.Engine.Run] {
			t.note(r)
		}
	}
	for _, times := range t.arrivals {
		slices.SortFunc(times, time.Time.Compare)
	}
	for _, entry := range t.held {
		r := entry.Record.(*spans.Request)
		times := t.arrivals[call{r.Span.TraceID, r.Engine.Model}]
		next, _ := slices.BinarySearchFunc(times, r.Arrived.Add(-clockSkew), time.Time.Compare)
		if t.stepped[r.Engine.Run] || next == len(times) || times[next].After(r.Arrived.Add(r.Duration()+clockSkew)) {
			each(entry)
		}
	}
}
