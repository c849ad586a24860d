// Package compare judges whether one run is better or worse than another, or
// differs from it by no more than noise.
//
// Neighbouring requests wait in the same queue, so they are not independent. Each
// run is cut into a few consecutive blocks, and the noise of a figure is how much its
// change differs between one half of the blocks and the other: balanced repeated
// replication. Both runs are halved alike. That changes nothing for unrelated traffic,
// and lets the shape of a workload that was played twice cancel out.
package compare

import (
	"math"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// Blocks is how many a run is cut into. A run with fewer requests is not judged.
	Blocks = 12
	// deviations is Student's t for 11 degrees of freedom at 0.997. Any of a dozen
	// figures can fail a comparison, and together they may do so 1 time in 20.
	deviations = 3.4
	// leastNoise stands for what differs from run to run and not within one, such as
	// the temperature of a device.
	leastNoise = 0.02
	// Resampling shows too little noise in two cases. A tail may be worse than any
	// that a run has seen. And a spell of bad luck with the traffic builds a queue
	// that outlasts a block. These factors keep the tests' false alarms in bounds.
	tailFactor, luckFactor = 1.5, 2.5
	// mostLuck bounds the ratio that luck adds to the noise. A queue that grows all
	// through a run already looks noisy, and widening that would excuse any change.
	mostLuck = 3
	// Matters is the change that a comparison should be able to see, unless told another.
	Matters = 0.2
)

// A Verdict says what a figure's change amounts to.
type Verdict string

// The verdicts.
const (
	Better      Verdict = "better"
	Worse       Verdict = "worse"
	WithinNoise Verdict = "within noise"
	// CannotTell means that the noise could hide a change that matters.
	CannotTell Verdict = "cannot tell"
	// Unknown means that a run lacks the figure, or has too few requests.
	Unknown Verdict = "unknown"
)

// A Figure is one number of both runs.
type Figure struct {
	// Name is for programs, and Title for people. The Unit of a time is "s".
	Name, Title, Unit string
	// Before and After are NaN if that run lacks the figure.
	Before, After float64
	// Change and Noise are shares of Before or, for a cause, of the mean request's
	// time before. They are NaN or infinite where there is no such share.
	Change, Noise float64
	Verdict       Verdict
}

// Fails reports whether the figure is worse by more than a share, and by more than
// its noise.
func (f Figure) Fails(over float64) bool { return f.Verdict == Worse && math.Abs(f.Change) > over }

// A Comparison is what changed from one run to another.
type Comparison struct {
	Figures []Figure
	// Causes are the seconds that each cause took from the mean request.
	Causes []Figure
	// Traffic lists the ways in which the runs were not asked the same.
	Traffic []Figure
	// Requests counts those that each run is judged by.
	Requests [2]int
	// Sampled is true if either run's figures are estimates from a sample.
	Sampled bool
	// Earlier counts, for each side, the earlier runs of its engines that were left out.
	Earlier [2]int
	// Holed is true if a side lost records, so that nothing can be told of the rates.
	Holed   bool
	Tenants []Tenant
	// Speed is the engine's after against before, for the same load, or NaN.
	Speed float64

	before, after *side
	// luck widens the noise of the figures that follow the traffic.
	luck, matters float64
}

// Runs compares what two sources hold. The engines of each count as one. A
// change matters from the given share.
func Runs(before, after []*analysis.Run, matters float64) *Comparison {
	return sides(newSide(before, time.Time{}), newSide(after, time.Time{}), matters)
}

// At compares what came before a moment with what came after it.
func At(runs []*analysis.Run, at time.Time, matters float64) *Comparison {
	all := analysis.NewGroup(runs...)
	before, after := analysis.Between(runs, all.From, at), analysis.Between(runs, at, all.To.Add(1))
	return sides(newSide(before, at), newSide(after, at), matters)
}

func sides(before, after *side, matters float64) *Comparison {
	c := &Comparison{
		Requests: [2]int{before.requests, after.requests}, Sampled: before.sampled() || after.sampled(), Tenants: tenants(before, after), Speed: speed(before, after),
		Earlier: [2]int{before.earlier, after.earlier}, Holed: before.holed || after.holed,
		before: before, after: after, luck: luck(before, after), matters: max(matters, leastNoise*luckFactor),
	}
	for _, d := range performance {
		if f := c.judge(d); !math.IsNaN(f.Before) || !math.IsNaN(f.After) {
			c.Figures = append(c.Figures, f)
		}
	}
	for _, cause := range spans.Causes() {
		if f := c.judgeCause(cause); f.Before > 0 || f.After > 0 {
			c.Causes = append(c.Causes, f)
		}
	}
	for _, d := range traffic {
		// A short run is too noisy to prove much, yet a large difference still matters.
		f := c.judge(d)
		if size := math.Abs(f.Change); (!c.Holed || !d.isRate()) && (size > 0.3 && !c.Sampled || size > max(0.1, f.Noise)) {
			c.Traffic = append(c.Traffic, f)
		}
	}
	return c
}

func luck(before, after *side) float64 {
	switch {
	case before.sameTraffic(after):
		// The same requests came at the same times, so neither had the worse luck.
		return 1
	case before.fellBehind() && after.fellBehind():
		// A queue that never drains adds up all the luck of its run.
		return 2 * luckFactor
	default:
		return luckFactor
	}
}

func (c *Comparison) judge(d definition) Figure {
	f := Figure{Name: d.name, Title: d.title, Unit: d.unit, Before: d.of(&c.before.whole), After: d.of(&c.after.whole)}
	f.Change = f.After/f.Before - 1
	if f.After == f.Before {
		f.Change = 0
	}
	// A little is added to both, so that a figure of zero has a logarithm.
	little := max(f.Before, f.After)/1e4 + 1e-12
	noise := c.noise(d.of, func(before, after float64) float64 { return math.Log((after + little) / (before + little)) })
	if d.traits&tail != 0 {
		noise *= tailFactor
	}
	if d.traits&byLuck != 0 {
		noise = min(noise*c.luck, noise+math.Log(mostLuck))
	}
	f.Noise = math.Abs(math.Expm1(math.Copysign(noise, f.Change)))
	f.Verdict = c.verdict(f, d.isRate())
	if c.Holed && d.isRate() {
		f.Verdict = CannotTell
	}
	return f
}

// judgeCause measures against the whole request, since it is no regression if a
// cause of a microsecond doubles.
func (c *Comparison) judgeCause(cause spans.Cause) Figure {
	of := func(p *part) float64 { return ratio(p.Spent.Causes[cause].Value, p.Spent.Count.Value) }
	whole := ratio(c.before.whole.Spent.Time.Value, c.before.whole.Spent.Count.Value)
	f := Figure{Name: "cause_" + string(cause) + "_s", Title: string(cause), Unit: "s", Before: of(&c.before.whole), After: of(&c.after.whole)}
	f.Change = (f.After - f.Before) / whole
	f.Noise = c.luck * c.noise(of, func(before, after float64) float64 { return (after - before) / whole })
	f.Verdict = c.verdict(f, false)
	return f
}

// noise is NaN if it cannot be told, as of a figure that rests on so few blocks that a half lacks it.
func (c *Comparison) noise(of func(*part) float64, change func(before, after float64) float64) float64 {
	if min(c.before.requests, c.after.requests) < Blocks {
		return math.NaN()
	}
	var variance float64
	for i := range c.before.halves {
		before, after := &c.before.halves[i], &c.after.halves[i]
		deviation := (change(of(&before[0]), of(&after[0])) - change(of(&before[1]), of(&after[1]))) / 2
		variance += deviation * deviation / float64(len(c.before.halves))
	}
	return max(deviations*math.Sqrt(variance), leastNoise)
}

func (c *Comparison) verdict(f Figure, moreIsBetter bool) Verdict {
	switch {
	case math.IsNaN(f.Change) || math.IsNaN(f.Noise):
		return Unknown
	case math.Abs(f.Change) <= f.Noise && f.Noise > c.matters:
		return CannotTell
	case math.Abs(f.Change) <= f.Noise:
		return WithinNoise
	case f.Change > 0 == moreIsBetter:
		return Better
	default:
		return Worse
	}
}
