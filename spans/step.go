package spans

import (
	"slices"
	"time"
)

// A Step is the record of one scheduler step.
type Step struct {
	Engine *Engine
	Export

	// Number counts an engine's steps from 1, in the order of their starts.
	Number     int64
	Start, End time.Time
	// ErrorType is empty unless the step failed.
	ErrorType string
	Phases    []Interval
	// Overlap is the part of the step that passed before the previous step ended.
	Overlap time.Duration
	// Stall is the part of the rest that the step's contents do not explain, if that
	// was far longer than they do.
	Stall time.Duration
	// Slowdown is the excess while the engine stays slower than it was for the same load.
	Slowdown time.Duration
	// Reason and Where are as in a [Delay].
	Reason Reason
	Where  string
	// Profiled is true if a profiler ran, which slows a step down.
	Profiled  bool
	Operators []Operator

	// BatchSize, the scheduled tokens and Outputs describe the step's work, so
	// they include members that had already been aborted.
	BatchSize int
	// PrefillTokens includes RecomputeTokens.
	PrefillTokens, RecomputeTokens, DecodeTokens int
	Outputs                                      int
	// ContextTokens sums the context lengths of the members that decode. PrefillAttention
	// sums, for the others, the tokens of the chunk times their mean context.
	ContextTokens, PrefillAttention int
	// Heaviest is the member with the most prefill or recompute tokens.
	Heaviest Share

	// Admitted, Preempted and Finished count the requests that changed state.
	Admitted, Preempted, Finished int
	// PreemptedAborted is the part of Preempted that had already been aborted. No
	// request's record counts those.
	PreemptedAborted int
	// Running and Waiting are as the step left them.
	Running, Waiting int
	// LinksOmitted counts the sampled members that an exported step has no link to.
	LinksOmitted int

	// KVUsage and SwapUsage run from 0 to 1.
	KVUsage, SwapUsage             Optional[float64]
	Swapped                        Optional[int]
	ExternalCache, MultimodalCache Optional[Lookups]
	CacheReset                     bool
	Speculation                    Speculation

	Tally Tally
}

// Clone returns a copy that shares nothing with s but its Engine, which never
// changes.
func (s *Step) Clone() *Step {
	c := *s
	c.Phases = slices.Clone(s.Phases)
	c.Operators = slices.Clone(s.Operators)
	c.Speculation.AcceptedAt = slices.Clone(s.Speculation.AcceptedAt)
	c.Tally.Gaps = slices.Clone(s.Tally.Gaps)
	return &c
}

// Duration is the time from the step's start to its end.
func (s *Step) Duration() time.Duration { return s.End.Sub(s.Start) }

// Busy is the step's own time: that since the step before it ended, however they
// overlap. An engine's steps add up to its busy time by this measure.
func (s *Step) Busy() time.Duration { return max(s.Duration()-s.Overlap, 0) }

// PhaseTime is the time from the first start to the last end of the step's phases with
// one of the names. A sum would count parallel workers several times.
func (s *Step) PhaseTime(names ...string) Optional[time.Duration] {
	var all Period
	for _, phase := range s.Phases {
		if slices.Contains(names, phase.Name) {
			all.Cover(phase.Start, phase.Start.Add(phase.Duration))
		}
	}
	return measured(between(all.Start, all.End))
}

// An Operator is the time that a profiled step spent in one operator or kernel.
type Operator struct {
	Name string
	Time time.Duration
}

// Speculation counts the speculative drafts of a step.
type Speculation struct {
	Drafts, DraftTokens int
	// AcceptedAt[p] is the number of drafts with more than p tokens accepted.
	AcceptedAt []int
}

// AcceptedTokens is the number of draft tokens that were accepted.
func (s *Speculation) AcceptedTokens() (total int) {
	for _, n := range s.AcceptedAt {
		total += n
	}
	return total
}
