package analysis

import (
	"cmp"
	"maps"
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

	ranks map[int]*Rank
}

// A Rank is one worker's part in the steps in which several ran.
type Rank struct {
	Number int
	// It was in Steps, for Time in all, and took longest in Slowest of them.
	Steps, Slowest int
	Time           time.Duration
}

// Mean is the rank's time in one step.
func (r *Rank) Mean() time.Duration { return r.Time / time.Duration(max(r.Steps, 1)) }

// PhaseTime runs from the first start to the last end of a step's phases with some
// names, on any worker.
func PhaseTime(s *spans.Step, names ...string) (time.Duration, bool) {
	var start, end time.Time
	for _, phase := range s.Phases {
		if !slices.Contains(names, phase.Name) {
			continue
		}
		if start.IsZero() || phase.Start.Before(start) {
			start = phase.Start
		}
		if until := phase.Start.Add(phase.Duration); until.After(end) {
			end = until
		}
	}
	return end.Sub(start), !start.IsZero()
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
	scheduler, _ := PhaseTime(s, semconv.PhaseSchedule)
	model, _ := PhaseTime(s, semconv.PhaseForward, semconv.PhaseSample, phaseDeviceWait)
	// A step that overlaps the one before spends its first part waiting for that one.
	a.Steps, a.Time, a.Scheduler, a.Model = a.Steps+1, a.Time+s.Busy(), a.Scheduler+scheduler, a.Model+min(model, s.Busy())
	seen, byRank := map[string]bool{}, map[int]time.Duration{}
	for _, phase := range s.Phases {
		if !seen[phase.Name] {
			took, _ := PhaseTime(s, phase.Name)
			seen[phase.Name] = true
			a.Phases.Add(phase.Name, min(took, s.Busy()).Seconds())
		}
		// Often one rank alone schedules or samples, which does not make it slow.
		if rank, known := phase.Rank.Get(); known && phase.Name == semconv.PhaseForward {
			byRank[rank] += phase.Duration
		}
	}
	if len(byRank) > 1 {
		a.addRanks(byRank)
	}
}

func (a *Anatomy) addRanks(times map[int]time.Duration) {
	if a.ranks == nil {
		a.ranks = map[int]*Rank{}
	}
	longest := slices.Max(slices.Collect(maps.Values(times)))
	for number, took := range times {
		if a.ranks[number] == nil {
			a.ranks[number] = &Rank{Number: number}
		}
		rank := a.ranks[number]
		rank.Steps, rank.Time = rank.Steps+1, rank.Time+took
		if took == longest {
			rank.Slowest++
		}
	}
}

// Ranks lists the workers by their time in forward, the slowest first. It lists
// none if the engine waits for a device: forward then only launches the work.
func (a *Anatomy) Ranks() []*Rank {
	if _, launches := a.Phases[phaseDeviceWait]; launches {
		return nil
	}
	return slices.SortedFunc(maps.Values(a.ranks), func(x, y *Rank) int {
		return cmp.Or(cmp.Compare(y.Mean(), x.Mean()), cmp.Compare(x.Number, y.Number))
	})
}
