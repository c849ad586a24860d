package analysis

import (
	"cmp"
	"iter"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Flow is what happened between From and To. A record that reaches beyond those
// counts only in part, so rates are true of any range.
type Flow struct {
	From, To time.Time
	// Emitted tokens were put out, and Good requests ended as goodput.
	Emitted, Good Total
	// emittedInSteps takes the place of Emitted if the source has all steps.
	emittedInSteps Total
	// Steps ran for the busy seconds, and between consecutive ones were the idle seconds.
	busy, idle float64
	// These gauges are for the periods of [Run.Split], and do not merge. Running and Waiting count requests.
	Running, Waiting, KVUsage Level
	// Held is the time that each cause took from the requests in the source. It is not
	// weighted, since in a short period that would be mostly noise. Only [Run.Split] fills it.
	Held Totals[spans.Cause]
}

// Period is the time from From to To.
func (f *Flow) Period() time.Duration { return f.To.Sub(f.From) }

// Busy is the share of the time in which a step ran, for one engine. It is NaN without steps.
func (f *Flow) Busy() float64 { return f.busy / (f.busy + f.idle) }

func (f *Flow) merge(other *Flow) {
	f.From, f.To = spans.Earlier(f.From, other.From), spans.Later(f.To, other.To)
	f.busy, f.idle = f.busy+other.busy, f.idle+other.idle
}

// A Level is a gauge's integral over the seconds for which it is known.
type Level struct{ integral, seconds float64 }

// Mean is NaN if the gauge was never known.
func (l Level) Mean() float64 { return l.integral / l.seconds }

func (l *Level) hold(value, seconds float64) {
	l.integral += value * seconds
	l.seconds += seconds
}

// Split cuts a time into n equal periods, and returns the stats of each. A request
// counts in the period in which it arrived, or else in the nearest, and a step in
// that in which it ended.
func (r *Run) Split(from, to time.Time, n int) []*Stats {
	p, width := make(periods, n), to.Sub(from)/time.Duration(n)
	for i := range p {
		start := from.Add(time.Duration(i) * width)
		p[i] = &Stats{Flow: Flow{From: start, To: start.Add(width)}}
	}
	p[n-1].To = to
	for _, request := range r.All() {
		p.addRequest(request, r.sampling.draw(request))
		p.addHeld(request)
	}
	p.addSteps(nil, r.Steps)
	if len(r.Steps) == 0 && r.sampling.Complete() {
		p.addLevelsOf(r.All())
	}
	if r.stepsTellTokens() && !r.StepsThinned() {
		for _, s := range p {
			s.Emitted = s.emittedInSteps
		}
	}
	p[0].Sampling.Steps, p[0].Sampling.MissingSteps = r.sampling.Steps, r.sampling.MissingSteps
	return p
}

// periods are equally long, and follow one another.
type periods []*Stats

// index returns that of the period of a moment, or of the nearest.
func (p periods) index(t time.Time) int {
	if len(p) == 1 {
		return 0
	}
	return int(min(max(t.Sub(p[0].From)/max(p[0].Period(), 1), 0), time.Duration(len(p)-1)))
}

// over yields the periods that an interval overlaps, each with its share of the interval.
func (p periods) over(start, end time.Time) iter.Seq2[*Stats, float64] {
	return func(yield func(*Stats, float64) bool) {
		if !end.After(start) {
			if s := p[p.index(end)]; !end.Before(s.From) && !end.After(s.To) {
				yield(s, 1)
			}
			return
		}
		if len(p) == 1 && !start.Before(p[0].From) && !end.After(p[0].To) {
			yield(p[0], 1) // This is the usual case, and far quicker.
			return
		}
		length := end.Sub(start)
		for _, s := range p[p.index(start) : p.index(end)+1] {
			inside := min(s.To.Sub(start), length) - max(s.From.Sub(start), 0)
			if inside > 0 && !yield(s, float64(inside)/float64(length)) {
				return
			}
		}
	}
}

func (p periods) addRequest(r *spans.Request, from draw) {
	p[p.index(r.Arrived)].addRequest(r, from)
	end := End(r)
	for s, share := range p.over(cmp.Or(r.FirstToken, r.Scheduled, r.Arrived), cmp.Or(r.LastToken, end)) {
		s.Emitted.add(share*float64(r.OutputTokens.Value), from)
		s.emittedInSteps.add(share*float64(r.Tally.OutputTokens), from)
		if !r.OutputTokens.Known && r.Served() {
			s.Emitted.Untold++
		}
	}
	if !IsOpen(r) && r.Good() {
		for s := range p.over(end, end) {
			s.Good.add(1, from)
		}
	}
}

func (p periods) addHeld(r *spans.Request) {
	for _, delay := range r.Causes {
		for _, piece := range Pieces(r, delay) {
			for s, share := range p.over(piece.Start, piece.End) {
				s.Held.Add(delay.Cause, share*piece.Time.Seconds())
			}
		}
	}
}

// addSteps takes steps in order, and the one before them, if there is one.
func (p periods) addSteps(previous *Step, steps []*Step) {
	for _, step := range steps {
		end := step.End()
		for s := range p.over(end, end) {
			s.addStep(step)
		}
		for s, share := range p.over(end.Add(-step.Busy), end) {
			s.busy += share * step.Busy.Seconds()
			s.holdLevels(step, step.BatchSize, share*step.Busy.Seconds())
			s.emittedInSteps.add(share*float64(step.OutputTokens), certain)
		}
		// Between consecutive steps the engine was idle; between others, unsampled.
		if previous != nil && previous.Number+1 == step.Number {
			idle := max(step.Start.Sub(previous.End()), 0)
			for s, share := range p.over(step.Start.Add(-idle), step.Start) {
				s.idle += share * idle.Seconds()
				s.holdLevels(previous, 0, share*idle.Seconds())
			}
		}
		previous = step
	}
}

// holdLevels keeps the gauges as a step had them, for some seconds in which so many requests ran.
func (f *Flow) holdLevels(step *Step, running int32, seconds float64) {
	f.Running.hold(float64(running), seconds)
	f.Waiting.hold(float64(step.Waiting), seconds)
	if usage, known := step.KVUsage.Get(); known {
		f.KVUsage.hold(usage, seconds)
	}
}

// addLevelsOf counts the requests that ran and waited, for an engine without steps.
func (p periods) addLevelsOf(requests []*spans.Request) {
	queues := false
	for _, r := range requests {
		started, end := r.Arrived, End(r)
		if !r.Queued.IsZero() {
			started, queues = cmp.Or(r.Scheduled, end), true
			for s, share := range p.over(r.Queued, started) {
				s.Waiting.integral += share * started.Sub(r.Queued).Seconds()
			}
		}
		for s, share := range p.over(started, end) {
			s.Running.integral += share * end.Sub(started).Seconds()
		}
	}
	for _, s := range p {
		s.Running.seconds = s.Period().Seconds()
		if queues {
			s.Waiting.seconds = s.Period().Seconds()
		}
	}
}
