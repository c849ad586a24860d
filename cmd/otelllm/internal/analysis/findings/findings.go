// Package findings says what is wrong with a service: since when, at what cost, and
// what to do. Each kind of finding is made by one small rule, in a file of its own.
// All its text is safe to print.
package findings

import (
	"cmp"
	"slices"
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
	// Gain is nil unless [Report.Replay] has set it.
	Gain *Gain

	// trial replays the remedy, and replicas are all that share the first run's load.
	trial    trial
	replicas []*analysis.Run
}

// The rules look at one engine, or at the replicas that share a load. The latter come
// last, since they explain some of what the former find.
var (
	engineRules = []func(*Report, *analysis.Run){failures, delays, speculation, hang}
	fleetRules  = []func(Diagnosis, []*analysis.Run){slowReplica, imbalance}
)

// A Diagnosis has a report for each engine.
type Diagnosis map[*analysis.Run]*Report

// A Report is what the rules made of some engines.
type Report struct {
	// Findings have the failures first, and then the most costly.
	Findings []Finding
	// Fine lists what was checked and not found, and Unchecked what could not be checked.
	Fine      []Kind
	Unchecked []Unchecked
	// notFine has the kinds that were found, also as symptoms of another.
	notFine []Kind
}

// Unchecked is a kind that the source does not allow to check for.
type Unchecked struct {
	Kind Kind
	// Needs is what the source lacks, as in "more steps".
	Needs string
}

// Diagnose applies every rule.
func Diagnose(fleets []*analysis.Group) Diagnosis {
	d := Diagnosis{}
	for _, fleet := range fleets {
		// An engine that only prefills has no load in common with one that decodes.
		byRole := map[bool][]*analysis.Run{}
		for _, run := range fleet.Runs {
			d[run] = new(Report)
			for _, rule := range engineRules {
				rule(d[run], run)
			}
			decodes := run.Stats.ReplySize.Max > 1
			byRole[decodes] = append(byRole[decodes], run)
		}
		for _, replicas := range byRole {
			for _, rule := range fleetRules {
				if len(replicas) > 1 {
					rule(d, replicas)
				}
			}
			for _, run := range replicas {
				for i := range d[run].Findings {
					d[run].Findings[i].replicas = replicas
				}
			}
		}
	}
	return d
}

// Of returns one report for some engines, in which what several have is one finding.
func (d Diagnosis) Of(runs ...*analysis.Run) *Report {
	var all Report
	var each []Finding
	notFine := map[Kind]bool{}
	for _, run := range runs {
		each = append(each, d[run].Findings...)
		all.checked(d[run].Fine...)
		for _, kind := range d[run].notFine {
			notFine[kind] = true
		}
		for _, unchecked := range d[run].Unchecked {
			all.cannotCheck(unchecked.Kind, unchecked.Needs)
			notFine[unchecked.Kind] = true
		}
	}
	slices.SortStableFunc(each, worstFirst)
	places := map[[2]string]int{}
	for _, f := range each {
		key := [2]string{string(f.Kind), f.Reason}
		if i, seen := places[key]; seen {
			all.Findings[i].merge(f)
			continue
		}
		f.Runs, places[key] = slices.Clone(f.Runs), len(all.Findings)
		all.Findings = append(all.Findings, f)
	}
	slices.SortStableFunc(all.Findings, worstFirst)
	all.Fine = slices.DeleteFunc(all.Fine, func(kind Kind) bool { return notFine[kind] })
	return &all
}

func (f *Finding) merge(other Finding) {
	f.Runs = append(f.Runs, other.Runs...)
	f.Lost += other.Lost
	f.Requests += other.Requests
	if other.Since.Before(f.Since) {
		f.Since = other.Since
	}
	f.cover(other.From, other.To)
}

func (f *Finding) cover(from, to time.Time) {
	if f.From.IsZero() || from.Before(f.From) {
		f.From = from
	}
	f.To = analysis.Later(f.To, to)
}

func worstFirst(a, b Finding) int {
	failed := func(f Finding) float64 {
		if f.Kind.Failure() {
			return f.Requests
		}
		return 0
	}
	return cmp.Or(cmp.Compare(failed(b), failed(a)), cmp.Compare(b.Lost, a.Lost), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Reason, b.Reason))
}

// examples is how many requests a finding names.
const examples = 3

// add takes a finding with all its examples, the worst first.
func (r *Report) add(run *analysis.Run, f Finding) {
	for _, hit := range f.Examples {
		f.cover(hit.Arrived, analysis.End(hit))
	}
	f.From, f.To = cmp.Or(f.Since, f.From, run.Start), cmp.Or(f.To, run.End)
	f.Runs, f.Examples = []*analysis.Run{run}, slices.Clone(f.Examples[:min(len(f.Examples), examples)])
	r.Findings, r.notFine = append(r.Findings, f), append(r.notFine, f.Kind)
}

// addRoot adds a finding in place of the symptoms that it mostly explains.
func (r *Report) addRoot(run *analysis.Run, root Finding, isSymptom func(spans.Cause) bool) {
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return isSymptom(spans.Cause(f.Kind)) && f.Lost < 2*root.Lost })
	r.add(run, root)
}

// isCrowding reports whether a cause is one that grows with the load.
func isCrowding(cause spans.Cause) bool { return cause.Info().Tunable }

func (r *Report) checked(kinds ...Kind) {
	for _, kind := range kinds {
		if !slices.Contains(r.Fine, kind) {
			r.Fine = append(r.Fine, kind)
		}
	}
}

func (r *Report) cannotCheck(kind Kind, needs string) {
	if !slices.Contains(r.Unchecked, Unchecked{kind, needs}) {
		r.Unchecked = append(r.Unchecked, Unchecked{kind, needs})
	}
}
