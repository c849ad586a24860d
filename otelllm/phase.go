package otelllm

import (
	"cmp"
	"math"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A Phase is a named part of a step. It becomes a child span, and a sample in
// otelllm_step_phase_duration_seconds. Like its step, it is used by one goroutine
// at a time. The zero Phase does nothing.
type Phase struct {
	step  Step
	index int
}

// stillOpen is the duration of an interval that lasts as long as its parent.
const stillOpen = time.Duration(math.MaxInt64)

// StartPhase starts a phase, with one of the Phase names in package semconv or
// the engine's own. A step holds 128 phases; more are counted as dropped. One
// that is still open ends with the step.
func (s Step) StartPhase(name string, opts ...CallOption) Phase {
	if !s.open() {
		return Phase{}
	}
	e, rec := s.engine, &s.state.rec
	if len(rec.Phases) == maxPhases {
		e.Dropped(dropStages, 1)
		return Phase{}
	}
	start := rec.Start.Add(e.at(opts) - s.state.start)
	rec.Phases = append(rec.Phases, spans.Interval{Name: cmp.Or(bounded.Text(name), unnamed), Start: start, Duration: stillOpen})
	return Phase{step: s, index: len(rec.Phases) - 1}
}

// OnRank says which worker runs the phase, and returns the phase.
func (p Phase) OnRank(rank int) Phase {
	if p.step.open() && p.step.counts(rank) {
		p.step.state.rec.Phases[p.index].Rank = spans.Known(rank)
	}
	return p
}

// End ends the phase.
func (p Phase) End(opts ...CallOption) {
	s := p.step.state
	if !p.step.current() {
		return
	}
	if phase := &s.rec.Phases[p.index]; phase.Duration == stillOpen {
		phase.Duration = p.step.engine.at(opts) - s.start - phase.Start.Sub(s.rec.Start)
	}
}

// fit cuts intervals to their parent's span, and drops those that run backwards.
func (e *Engine) fit(intervals []spans.Interval, start, end time.Time) []spans.Interval {
	kept, length := intervals[:0], end.Sub(start)
	for _, in := range intervals {
		if in.Duration < 0 {
			e.drop(dropNegativeDuration)
			continue
		}
		offset := in.Start.Sub(start)
		from := min(max(offset, 0), length)
		if in.Duration != stillOpen {
			in.Duration = max(offset+in.Duration-from, 0)
		}
		in.Start, in.Duration = start.Add(from), min(in.Duration, length-from)
		kept = append(kept, in)
	}
	return kept
}

// addStepTimes adds the step's phases to the totals of its members.
func (s *step) addStepTimes() {
	phases := s.rec.Phases
	if len(phases) == 0 {
		return
	}
	schedule := extent(phases, semconv.PhaseSchedule, semconv.PhaseSchedule)
	forward := extent(phases, semconv.PhaseForward, semconv.PhaseForward)
	execute := extent(phases, semconv.PhaseForward, semconv.PhaseSample)
	add := func(sum *spans.Optional[time.Duration], d spans.Optional[time.Duration]) {
		sum.Value, sum.Known = sum.Value+d.Value, sum.Known || d.Known
	}
	for _, row := range s.rows {
		if r := row.request; r != nil && r.state != spans.StateDone {
			add(&r.rec.StepTimes.Schedule, schedule)
			add(&r.rec.StepTimes.Forward, forward)
			add(&r.rec.StepTimes.Execute, execute)
		}
	}
}

// extent is the time from the first start to the last end of the phases with
// either name. A sum would count parallel workers several times.
func extent(phases []spans.Interval, name, other string) spans.Optional[time.Duration] {
	var first, last time.Time
	for _, p := range phases {
		if p.Name != name && p.Name != other {
			continue
		}
		if first.IsZero() || p.Start.Before(first) {
			first = p.Start
		}
		if end := p.Start.Add(p.Duration); end.After(last) {
			last = end
		}
	}
	return spans.Optional[time.Duration]{Value: last.Sub(first), Known: !first.IsZero()}
}
