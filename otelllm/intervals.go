package otelllm

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/spans"
)

// This file has the named pieces of work: a request's stages, and a step's phases
// and operators.

const (
	maxStages    = 64
	maxPhases    = 128
	maxOperators = 128
)

// stillOpen is the duration of an interval that has not ended.
const stillOpen = time.Duration(math.MaxInt64)

// startInterval adds to a span's intervals, and returns the index.
func startInterval(list *[]spans.Interval, name string, on time.Time) int {
	*list = append(*list, spans.Interval{Name: cmp.Or(bounded.Text(name), "unnamed"), Start: on, Duration: stillOpen})
	return len(*list) - 1
}

func isOpen(in spans.Interval) bool { return in.Duration == stillOpen }

func endInterval(in *spans.Interval, on time.Time) {
	if isOpen(*in) {
		in.Duration = min(on.Sub(in.Start), stillOpen-1)
	}
}

// closeIntervals ends the open intervals with their span, and cuts all of them to it. It
// drops those that run backwards.
func (e *Engine) closeIntervals(list []spans.Interval, start time.Time, length time.Duration) []spans.Interval {
	kept := list[:0]
	for _, in := range list {
		if in.Duration < 0 {
			e.drop(dropNegativeDuration)
			continue
		}
		offset := in.Start.Sub(start)
		from := min(max(offset, 0), length)
		if !isOpen(in) {
			in.Duration = max(offset+in.Duration-from, 0)
		}
		in.Start, in.Duration = start.Add(from), min(in.Duration, length-from)
		kept = append(kept, in)
	}
	return kept
}

// A Stage is a named part of a request's work. It becomes a child span, and a
// sample in otelllm_stage_duration_seconds. The zero Stage does nothing.
type Stage struct {
	request *Request
	index   int
}

// StartStage starts a stage, with one of the Stage names in package semconv or
// the engine's own. A request holds 64 stages; more are counted as dropped. One
// that is still open ends with the request.
func (r *Request) StartStage(name string, opts ...CallOption) Stage {
	if !r.lockBefore(ended) {
		return Stage{}
	}
	e := r.engine
	defer e.unlock()
	if len(r.rec.Stages) == maxStages {
		e.drop(dropStages)
		return Stage{}
	}
	at := max(e.at(opts), r.arrived)
	r.hear(at)
	return Stage{request: r, index: startInterval(&r.rec.Stages, name, r.time(at))}
}

// End ends the stage.
func (s Stage) End(opts ...CallOption) {
	if r := s.request; r.lockBefore(ended) {
		defer r.engine.unlock()
		endInterval(&r.rec.Stages[s.index], r.time(r.engine.at(opts)))
	}
}

// A Phase is a named part of a step. It becomes a child span, and a sample in
// otelllm_step_phase_duration_seconds. Like its step, it is used by one goroutine
// at a time. The zero Phase does nothing.
type Phase struct {
	step  Step
	index int
}

// time returns the time of a moment. It counts from the step's start, so that a
// change of the wall clock cannot move a phase out of its step.
func (s *step) time(at moment) time.Time { return s.rec.Start.Add(at - s.start) }

// StartPhase starts a phase, with one of the Phase names in package semconv or
// the engine's own. A step holds 128 phases; more are counted as dropped. One
// that is still open ends with the step.
func (s Step) StartPhase(name string, opts ...CallOption) Phase {
	if !s.open() {
		return Phase{}
	}
	if len(s.state.rec.Phases) == maxPhases {
		s.state.engine.Dropped(dropStages, 1)
		return Phase{}
	}
	return Phase{step: s, index: startInterval(&s.state.rec.Phases, name, s.state.time(s.state.engine.at(opts)))}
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
	if s := p.step.state; p.step.current() {
		endInterval(&s.rec.Phases[p.index], s.time(s.engine.at(opts)))
	}
}

// Profiled marks the step as one that a profiler slowed down. Such a step teaches
// the step model nothing, and its excess is not called a stall.
func (s Step) Profiled() {
	if s.open() {
		s.state.rec.Profiled = true
	}
}

// Operator adds to the time that a profiler saw the step spend in an operator or
// kernel, and marks the step as [Step.Profiled] does. A step holds 128 names, and
// more are counted as dropped, so give the largest first.
func (s Step) Operator(name string, took time.Duration) {
	if !s.open() || !s.inRange(took >= 0) {
		return
	}
	rec := &s.state.rec
	rec.Profiled, name = true, cmp.Or(bounded.Text(name), "unnamed")
	switch i := slices.IndexFunc(rec.Operators, func(o spans.Operator) bool { return o.Name == name }); {
	case i >= 0:
		rec.Operators[i].Time += took
	case len(rec.Operators) == maxOperators:
		s.state.engine.Dropped(dropOperators, 1)
	default:
		rec.Operators = append(rec.Operators, spans.Operator{Name: name, Time: took})
	}
}
