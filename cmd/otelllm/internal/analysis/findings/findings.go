// Package findings says what is wrong with a service: since when, at what cost, and
// what to do. Each kind of finding is made by one small rule, in a file of its own.
// All its text is safe to print.
package findings

import (
	"cmp"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// A Kind is a cause's name, or one of those below.
type Kind string

// The kinds that are no cause.
const (
	Errors      Kind = "errors"
	Hang        Kind = "hang"
	Crash       Kind = "crash"
	Speculation Kind = "speculation"
	Imbalance   Kind = "imbalance"
	SlowReplica Kind = "slow_replica"
)

// Failure reports whether the kind loses whole requests, and not only time.
func (k Kind) Failure() bool { return k == Errors || k == Hang || k == Crash }

// A Finding is one thing that is wrong.
type Finding struct {
	Kind Kind
	// Reason is a cause's reason, or an error's type. It is the source's own text.
	Reason string
	// Runs are the engines that have it, the worst first. The sentences are about that one.
	Runs []*analysis.Run
	// Since is zero unless it began within the source.
	Since time.Time
	// From and To are the time in which it hit requests.
	From, To time.Time
	// Lost is the requests' time that it cost, and Requests how many it hit.
	Lost     time.Duration
	Requests float64
	// Examples are a few of those, the worst first.
	Examples        []*spans.Request
	Summary, Remedy string
	// Gain is nil unless [Diagnosis.Replay] has set it.
	Gain *Gain

	// trial replays the remedy.
	trial trial
	// A symptom is explained by another finding, and is not reported.
	symptom bool
}

// examples is how many requests a finding names.
const examples = 3

// hit counts a request that lost some time, and stands for weight others. The worst come first.
func (f *Finding) hit(r *spans.Request, weight float64, lost time.Duration) {
	f.Requests += weight
	f.Lost += time.Duration(weight * float64(lost))
	f.From, f.To = spans.Earlier(f.From, r.Arrived), spans.Later(f.To, analysis.End(r))
	if len(f.Examples) < examples {
		f.Examples = append(f.Examples, r)
	}
}

func (f *Finding) sameAs(other Finding) bool { return f.Kind == other.Kind && f.Reason == other.Reason }

func worstFirst(a, b Finding) int {
	failed := func(f Finding) float64 {
		if f.Kind.Failure() {
			return f.Requests
		}
		return 0
	}
	return cmp.Or(cmp.Compare(failed(b), failed(a)), cmp.Compare(b.Lost, a.Lost), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Reason, b.Reason))
}

// A Check is a kind of finding that a rule looked for.
type Check struct {
	Kind Kind
	// Needs is what the source lacks for that, as in "more steps", or "" if nothing.
	Needs string
}

// An engine is a run with what the rules made of it.
type engine struct {
	*analysis.Run
	// replicas are all that share its load.
	replicas []*engine
	findings []Finding
	checks   []Check
}

func (e *engine) check(kind Kind, needs string) { e.checks = append(e.checks, Check{kind, needs}) }

func (e *engine) add(f Finding) {
	f.Runs, f.From, f.To = []*analysis.Run{e.Run}, cmp.Or(f.Since, f.From, e.Start), cmp.Or(f.To, e.End)
	e.findings = append(e.findings, f)
}

// addRoot adds a finding in place of the symptoms that it mostly explains.
func (e *engine) addRoot(root Finding, isSymptom func(spans.Cause) bool) {
	for i, f := range e.findings {
		e.findings[i].symptom = f.symptom || isSymptom(spans.Cause(f.Kind)) && f.Lost < 2*root.Lost
	}
	e.add(root)
}

// addCrowded adds a root that costs all of the engine's requests some seconds, and makes its load seem higher.
func (e *engine) addCrowded(root Finding, seconds float64) {
	worst := analysis.NewGroup(e.Run).Worst(analysis.Whole)
	root.Lost, root.Requests, root.Examples = analysis.Seconds(seconds), e.Stats.Requests.Value, worst[:min(len(worst), examples)]
	e.addRoot(root, isCrowding)
}

// isCrowding reports whether a cause is one that grows with the load.
func isCrowding(cause spans.Cause) bool { return cause.Info().Tunable }
