package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// phaseDeviceWait is the wait for a device to finish the work that forward and
// sample have only launched.
const phaseDeviceWait = "device_wait"

// An Anatomy sums up what happened inside a run's steps. Profiled steps give the
// operators, and are left out of the rest, since the profiler slows them down.
type Anatomy struct {
	// Steps counts those with phases, and Time is their length. The scheduler's
	// time is the schedule phase, and the model's runs from forward to sample,
	// or to the end of the wait for the device.
	Steps                  int
	Time, Scheduler, Model time.Duration
	// Profiled counts the steps that a profiler slowed, and Itemized those of them
	// that have operators. The others only overlapped one that has.
	Profiled, Itemized int

	// Phases and Operators have the seconds under each name.
	Phases, Operators Totals[string]

	// For each worker, these have the steps that it ran with others, its seconds in forward,
	// and the steps in which it took longest.
	rankSteps, rankTime, rankSlowest Totals[int]
}

// A Rank is one worker's part in the steps in which several ran.
type Rank struct {
	Number int
	// It was in Steps, for a Mean time, and took longest in Slowest of them.
	Steps, Slowest float64
	Mean           time.Duration
}

func (a *Anatomy) add(s *spans.Step) {
	if s.Profiled || len(s.Operators) > 0 {
		a.Profiled, a.Itemized = a.Profiled+1, a.Itemized+min(len(s.Operators), 1)
		for _, operator := range s.Operators {
			a.Operators.Add(operator.Name, operator.Time.Seconds())
		}
		return
	}
	if len(s.Phases) == 0 {
		return
	}
	busy := s.Busy()
	scheduler, model := s.PhaseTime(semconv.PhaseSchedule).Value, s.PhaseTime(semconv.PhaseForward, semconv.PhaseSample, phaseDeviceWait).Value
	// A step that overlaps the one before spends its first part waiting for that one.
	a.Steps, a.Time, a.Scheduler, a.Model = a.Steps+1, a.Time+busy, a.Scheduler+scheduler, a.Model+min(model, busy)
	forward := Totals[int]{}
	for i, phase := range s.Phases {
		if !slices.ContainsFunc(s.Phases[:i], func(earlier spans.Interval) bool { return earlier.Name == phase.Name }) {
			a.Phases.Add(phase.Name, min(s.PhaseTime(phase.Name).Value, busy).Seconds())
		}
		// Often one rank alone schedules or samples, which does not make it slow.
		if rank, known := phase.Rank.Get(); known && phase.Name == semconv.PhaseForward {
			forward.Add(rank, phase.Duration.Seconds())
		}
	}
	if len(forward) > 1 {
		a.rankSlowest.Add(forward.Largest()[0], 1)
		a.rankTime.Merge(forward)
		for rank := range forward {
			a.rankSteps.Add(rank, 1)
		}
	}
}

// Ranks lists the workers by their time in forward, the slowest first. It lists
// none if the engine waits for a device: forward then only launches the work.
func (a *Anatomy) Ranks() (ranks []Rank) {
	if _, launches := a.Phases[phaseDeviceWait]; launches {
		return nil
	}
	for number, steps := range a.rankSteps {
		ranks = append(ranks, Rank{number, steps.Value, a.rankSlowest[number].Value, Seconds(a.rankTime[number].Value / steps.Value)})
	}
	slices.SortFunc(ranks, func(x, y Rank) int { return cmp.Or(cmp.Compare(y.Mean, x.Mean), cmp.Compare(x.Number, y.Number)) })
	return ranks
}
