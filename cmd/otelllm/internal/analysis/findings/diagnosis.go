package findings

import (
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// The rules look at one engine, or at the replicas that share a load. The latter come
// last, since they explain some of what the former find.
var (
	engineRules = []func(*engine){failures, delays, speculation, hang}
	fleetRules  = []func([]*engine){slowReplica, imbalance}
)

// A Diagnosis is what the rules made of each of some runs.
type Diagnosis struct {
	runs    []*analysis.Run
	engines map[*analysis.Run]*engine
}

// Diagnose applies every rule.
func Diagnose(runs []*analysis.Run) Diagnosis {
	d := Diagnosis{runs, map[*analysis.Run]*engine{}}
	for _, fleet := range analysis.Fleets(runs) {
		// An engine that only prefills has no load in common with one that decodes.
		byRole := map[bool][]*engine{}
		for _, run := range fleet.Runs {
			e, decodes := &engine{Run: run}, run.Stats.ReplySize.Max > 1
			d.engines[run], byRole[decodes] = e, append(byRole[decodes], e)
			for _, rule := range engineRules {
				rule(e)
			}
		}
		for _, replicas := range byRole {
			for _, e := range replicas {
				e.replicas = replicas
			}
			for _, rule := range fleetRules {
				if len(replicas) > 1 {
					rule(replicas)
				}
			}
		}
	}
	return d
}

// A Report is a diagnosis of some engines together.
type Report struct {
	// Findings have the failures first, and then the most costly.
	Findings []Finding
	// Fine lists what was checked and not found, and Unchecked what could not be checked.
	Fine      []Kind
	Unchecked []Check
}

// Of returns one report for some engines, in which what several have is one finding.
func (d Diagnosis) Of(runs ...*analysis.Run) *Report {
	report, notFine := &Report{Fine: []Kind{}}, map[Kind]bool{}
	var each []Finding
	for _, run := range runs {
		each = append(each, d.engines[run].findings...)
		for _, c := range d.engines[run].checks {
			if c.Needs == "" && !slices.Contains(report.Fine, c.Kind) {
				report.Fine = append(report.Fine, c.Kind)
			} else if c.Needs != "" && !slices.Contains(report.Unchecked, c) {
				report.Unchecked, notFine[c.Kind] = append(report.Unchecked, c), true
			}
		}
	}
	slices.SortStableFunc(each, worstFirst)
	places := map[[2]string]int{}
	for _, f := range each {
		notFine[f.Kind] = true
		key := [2]string{string(f.Kind), f.Reason}
		switch i, seen := places[key]; {
		case f.symptom:
		case seen:
			report.Findings[i].merge(f)
		default:
			places[key], report.Findings = len(report.Findings), append(report.Findings, f)
		}
	}
	slices.SortStableFunc(report.Findings, worstFirst)
	report.Fine = slices.DeleteFunc(report.Fine, func(kind Kind) bool { return notFine[kind] })
	return report
}

func (f *Finding) merge(other Finding) {
	f.Runs = append(f.Runs, other.Runs...)
	f.Lost += other.Lost
	f.Requests += other.Requests
	if other.Since.Before(f.Since) {
		f.Since = other.Since
	}
	f.From, f.To = spans.Earlier(f.From, other.From), spans.Later(f.To, other.To)
}
