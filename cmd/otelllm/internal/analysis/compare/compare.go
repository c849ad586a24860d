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
	"slices"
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

// A Unit is what a figure is measured in.
type Unit string

// The units.
const (
	Seconds           Unit = "s"
	Tokens            Unit = "tokens"
	TokensPerSecond   Unit = "tokens/s"
	RequestsPerSecond Unit = "requests/s"
)

// A Figure is one number of both runs.
type Figure struct {
	// Name is for programs, and Title for people.
	Name, Title string
	Unit        Unit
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
}

// Runs compares what two sources hold. The engines of each count as one. A
// change matters from the given share.
func Runs(before, after []*analysis.Run, matters float64) *Comparison {
	return sides(before, after, time.Time{}, matters)
}

// At compares what came before a moment with what came after it.
func At(runs []*analysis.Run, at time.Time, matters float64) *Comparison {
	var before, after []*analysis.Run
	for _, run := range runs {
		early, late := run.Between(run.Since(), at), run.Between(at, run.Until().Add(1))
		if early != nil {
			before = append(before, early)
		}
		if late != nil {
			after = append(after, late)
		}
	}
	return sides(before, after, at, matters)
}

func sides(before, after []*analysis.Run, cut time.Time, matters float64) *Comparison {
	lastBefore, lastAfter := latest(before), latest(after)
	p := pair{matters: max(matters, leastNoise*luckFactor), before: newSide(lastBefore, cut), after: newSide(lastAfter, cut)}
	p.luck = p.luckFactor()
	c := &Comparison{Requests: [2]int{p.before.requests, p.after.requests}, Sampled: p.before.sampled() || p.after.sampled()}
	c.Earlier = [2]int{len(before) - len(lastBefore), len(after) - len(lastAfter)}
	c.Holed, c.Tenants, c.Speed = p.holed(), tenants(p.before, p.after), speed(p.before, p.after)
	for _, d := range performance {
		if f := p.judge(d); !math.IsNaN(f.Before) || !math.IsNaN(f.After) {
			c.Figures = append(c.Figures, f)
		}
	}
	for _, cause := range spans.Causes() {
		if f := p.judgeCause(cause); f.Before > 0 || f.After > 0 {
			c.Causes = append(c.Causes, f)
		}
	}
	for _, d := range traffic {
		if c.Holed && d.unit == RequestsPerSecond {
			continue
		}
		// A short run is too noisy to prove much, yet a large difference still matters.
		f := p.judge(d)
		size := math.Abs(f.Change)
		if size > 0.3 && !c.Sampled || size > max(0.1, f.Noise) {
			c.Traffic = append(c.Traffic, f)
		}
	}
	return c
}

// latest leaves out the runs that were over before their model's last run, or fleet
// of runs, began. A file that is appended to holds such, and they are another experiment.
func latest(runs []*analysis.Run) []*analysis.Run {
	last := map[string]*analysis.Group{}
	for _, fleet := range analysis.Fleets(runs) {
		model := fleet.Runs[0].Engine.Model
		if fleet.Sampling.Records > 0 && (last[model] == nil || fleet.From.After(last[model].From)) {
			last[model] = fleet
		}
	}
	return slices.DeleteFunc(slices.Clone(runs), func(run *analysis.Run) bool {
		fleet := last[run.Engine.Model]
		return fleet != nil && run.Since().Before(fleet.From)
	})
}

type pair struct {
	before, after *side
	// luck widens the noise of the figures that follow the traffic.
	luck    float64
	matters float64
}

func (p *pair) holed() bool { return p.before.holed || p.after.holed }

func (p *pair) luckFactor() float64 {
	switch {
	case p.before.sameTraffic(p.after):
		// The same requests came at the same times, so neither had the worse luck.
		return 1
	case p.before.fellBehind() && p.after.fellBehind():
		// A queue that never drains adds up all the luck of its run.
		return 2 * luckFactor
	default:
		return luckFactor
	}
}

func (p *pair) judge(d definition) Figure {
	f := Figure{Name: d.name, Title: d.title, Unit: d.unit, Before: d.of(&p.before.whole), After: d.of(&p.after.whole)}
	f.Change = f.After/f.Before - 1
	if f.After == f.Before {
		f.Change = 0
	}
	// A little is added to both, so that a figure of zero has a logarithm.
	little := max(f.Before, f.After)/1e4 + 1e-12
	noise := p.noise(d.of, func(before, after float64) float64 { return math.Log((after + little) / (before + little)) })
	if d.traits&tail != 0 {
		noise *= tailFactor
	}
	if d.traits&byLuck != 0 {
		noise = min(noise*p.luck, noise+math.Log(mostLuck))
	}
	f.Noise = math.Abs(math.Expm1(math.Copysign(noise, f.Change)))
	isRate := d.unit != Seconds
	f.Verdict = p.verdict(f, isRate)
	if isRate && p.holed() {
		f.Verdict = CannotTell
	}
	return f
}

// judgeCause measures against the whole request, since it is no regression if a
// cause of a microsecond doubles.
func (p *pair) judgeCause(cause spans.Cause) Figure {
	of := func(p *part) float64 { return ratio(p.Spent.Causes[cause].Value, p.Spent.Count.Value) }
	whole := ratio(p.before.whole.Spent.Time.Value, p.before.whole.Spent.Count.Value)
	f := Figure{Name: "cause_" + string(cause) + "_s", Title: string(cause), Unit: Seconds, Before: of(&p.before.whole), After: of(&p.after.whole)}
	f.Change = (f.After - f.Before) / whole
	f.Noise = p.luck * p.noise(of, func(before, after float64) float64 { return (after - before) / whole })
	f.Verdict = p.verdict(f, false)
	return f
}

// noise is NaN if it cannot be told, as of a figure that rests on so few blocks that a half lacks it.
func (p *pair) noise(of func(*part) float64, change func(before, after float64) float64) float64 {
	if min(p.before.requests, p.after.requests) < Blocks {
		return math.NaN()
	}
	var variance float64
	for i := range p.before.halves {
		before, after := &p.before.halves[i], &p.after.halves[i]
		deviation := (change(of(&before[0]), of(&after[0])) - change(of(&before[1]), of(&after[1]))) / 2
		variance += deviation * deviation / float64(len(p.before.halves))
	}
	return max(deviations*math.Sqrt(variance), leastNoise)
}

func (p *pair) verdict(f Figure, moreIsBetter bool) Verdict {
	switch {
	case math.IsNaN(f.Change) || math.IsNaN(f.Noise):
		return Unknown
	case math.Abs(f.Change) <= f.Noise && f.Noise > p.matters:
		return CannotTell
	case math.Abs(f.Change) <= f.Noise:
		return WithinNoise
	case f.Change > 0 == moreIsBetter:
		return Better
	default:
		return Worse
	}
}
