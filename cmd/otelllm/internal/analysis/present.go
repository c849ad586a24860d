package analysis

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// LongSilence is how long an engine with work may make no progress before that is said.
const LongSilence = 2 * time.Second

// A Pace is how fast a running engine has gone of late.
type Pace struct {
	// Throughput is in output tokens a second. Without steps it is Estimated, by
	// spreading each request's tokens evenly over their time.
	Throughput spans.Optional[float64]
	Estimated  bool
	// BatchSize and StepTime are the means of the Steps that ended.
	Steps     int
	BatchSize float64
	StepTime  time.Duration
}

// Pace looks back from the run's status, by at most the given time.
func (r *Run) Pace(within time.Duration) (p Pace) {
	status := &r.Status.Value
	from := slices.MaxFunc([]time.Time{status.Now.Add(-within), status.Started, r.From}, time.Time.Compare)
	tokens, known := 0.0, true
	for _, step := range r.Steps {
		if end := step.End(); end.After(from) && !end.After(status.Now) {
			tokens += float64(step.OutputTokens)
			p.Steps, p.BatchSize, p.StepTime = p.Steps+1, p.BatchSize+float64(step.BatchSize), p.StepTime+step.Duration
		}
	}
	p.BatchSize, p.StepTime = p.BatchSize/float64(max(p.Steps, 1)), p.StepTime/time.Duration(max(p.Steps, 1))
	if status.Steps == 0 {
		for _, request := range r.arrivals {
			tokens += tokensSince(request, from)
			known = known && (request.OutputTokens.Known || !request.Served())
		}
		p.Estimated = tokens > 0
	}
	if seconds := status.Now.Sub(from).Seconds(); known && seconds > 0 {
		p.Throughput = spans.Known(tokens / seconds)
	}
	return p
}

// tokensSince estimates how many of a request's tokens came after a time.
func tokensSince(r *spans.Request, from time.Time) float64 {
	tokens, last := float64(r.OutputTokens.Value), cmp.Or(r.LastToken, End(r))
	switch first := cmp.Or(r.FirstToken, last); {
	case !last.After(from):
		return 0
	case first.Before(from):
		return tokens * float64(last.Sub(from)) / float64(last.Sub(first))
	default:
		return tokens
	}
}

// Holdup returns why an open request waits now or, if it does not, the main cause of
// its time so far. It is zero if nothing has held the request up much.
func Holdup(r *spans.Request) spans.Delay {
	if r.WaitingFor == "" {
		main, _ := r.MainCause()
		return main
	}
	if i := slices.IndexFunc(r.Causes, func(d spans.Delay) bool { return d.Cause == r.WaitingFor }); i >= 0 {
		return r.Causes[i]
	}
	return spans.Delay{Cause: r.WaitingFor}
}

// A Crowd sums up some requests. Those that have ended count only in Time and Blamed.
type Crowd struct {
	Running, Waiting int
	Oldest           time.Duration
	// WaitingFor counts the requests that each cause holds up now.
	WaitingFor map[spans.Cause]int
	// Time sums the requests' causes, and Blamed the part that names each tenant.
	Time   map[spans.Cause]time.Duration
	Blamed map[string]time.Duration
}

// NewCrowd sums up requests.
func NewCrowd(requests []*spans.Request) *Crowd {
	c := &Crowd{WaitingFor: map[spans.Cause]int{}, Time: map[spans.Cause]time.Duration{}, Blamed: map[string]time.Duration{}}
	for _, r := range requests {
		for _, delay := range r.Causes {
			if c.Time[delay.Cause] += delay.Time; delay.ByTenant != "" {
				c.Blamed[delay.ByTenant] += delay.Time
			}
		}
		if !IsOpen(r) {
			continue
		}
		c.Oldest = max(c.Oldest, Duration(r))
		if r.State == spans.StateRunning {
			c.Running++
		} else {
			c.Waiting++
		}
		if r.WaitingFor != "" {
			c.WaitingFor[r.WaitingFor]++
		}
	}
	return c
}

// Largest returns a map's keys, those with the largest values first.
func Largest[K, V cmp.Ordered](m map[K]V) []K {
	return slices.SortedFunc(maps.Keys(m), func(a, b K) int { return cmp.Or(cmp.Compare(m[b], m[a]), cmp.Compare(a, b)) })
}
