package sources

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// sameArrival is how far two ingests may differ on when one request arrived.
	sameArrival = time.Second
	// lostTail is how long before its death an ingest may have last saved what was open.
	lostTail = 5 * time.Second
	// maxAbandoned bounds the records that wait for the end of the source.
	maxAbandoned = 100_000
)

// resumptions counts a request once if it was open while ingest restarted. The first
// ingest abandoned it. To the next, in a new run, the engine restated it, which makes
// its record an estimated one.
type resumptions struct {
	abandoned []tracefile.Entry
	// requests has the estimated records, and runs the earliest times of each run's.
	requests map[requestName][]stretch
	runs     map[engineName][]stretch
}

type (
	engineName  struct{ host, model, name string }
	requestName struct{ model, name, id string }
)

// A stretch is some time in one run of an engine.
type stretch struct {
	run      string
	from, to time.Time
}

func namesOf(entry tracefile.Entry, r *spans.Request) (engineName, requestName) {
	e := r.Engine
	return engineName{entry.Resource.Text("k8s.pod.name", "host.name"), e.Model, e.Name}, requestName{e.Model, e.Name, r.ID}
}

// hold notes an engine's record of a request, and reports whether it waits for release.
func (s *resumptions) hold(entry tracefile.Entry, r *spans.Request) bool {
	if r.Estimated {
		s.note(entry, r)
	}
	if r.Outcome != spans.Abandoned || len(s.abandoned) == maxAbandoned {
		return false
	}
	s.abandoned = append(s.abandoned, entry)
	return true
}

func (s *resumptions) note(entry tracefile.Entry, r *spans.Request) {
	engine, request := namesOf(entry, r)
	seen := stretch{r.Engine.Run, r.Arrived, r.Arrived.Add(r.Duration())}
	s.requests[request] = append(s.requests[request], seen)
	i := slices.IndexFunc(s.runs[engine], func(first stretch) bool { return first.run == seen.run })
	if i < 0 {
		s.runs[engine] = append(s.runs[engine], seen)
		return
	}
	first := &s.runs[engine][i]
	first.from, first.to = spans.Earlier(first.from, seen.from), spans.Earlier(first.to, seen.to)
}

// release hands on the abandoned requests that no later run took up. If their engine
// served on, only their endings were lost.
func (s *resumptions) release(each func(tracefile.Entry)) {
	for _, entry := range s.abandoned {
		r := entry.Record.(*spans.Request)
		engine, request := namesOf(entry, r)
		// Of two estimated records, as after two restarts, the later one stands.
		resumes := func(next stretch) bool {
			return next.run != r.Engine.Run && next.from.Sub(r.Arrived).Abs() < sameArrival && (!r.Estimated || next.to.After(r.Ended))
		}
		if slices.ContainsFunc(s.requests[request], resumes) {
			continue
		}
		servesOn := func(next stretch) bool {
			return next.run != r.Engine.Run && next.from.Before(r.Ended.Add(lostTail)) && next.to.After(r.Ended)
		}
		if slices.ContainsFunc(s.runs[engine], servesOn) {
			r.FinishReason = spans.IngestStopped
		}
		if r.FinishReason == spans.IngestStopped && r.Verdict.Result.Judged() {
			r.Verdict = spans.Verdict{Result: spans.SLOUnknown}
		}
		each(entry)
	}
}
