package findings

import (
	"cmp"
	"math"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// A replica is slow if its steps take so many times as long as its peers' steps of the same size.
const slowRatio = 1.25

// slownesses sets each replica against the others, and one that lags the fastest against
// only those that do not, since slow replicas would excuse each other.
func slownesses(replicas []*engine) []float64 {
	each, fleet, sound := make([]analysis.Paces, len(replicas)), analysis.Paces{}, analysis.Paces{}
	for i, e := range replicas {
		each[i] = analysis.Paces{}
		for _, s := range e.Steps {
			// A slowdown is a finding of its own, and ranks in lockstep all go at the pace of the slowest.
			if s.Slowdown == 0 && !e.Engine.Lockstep {
				each[i].Add(s)
			}
		}
		fleet.Merge(each[i])
	}
	ratios, lagging := make([]float64, len(replicas)), math.Inf(1)
	for i, p := range each {
		ratios[i] = p.Against(fleet, p)
		lagging = min(lagging, cmp.Or(slowRatio*ratios[i], lagging))
	}
	for i, p := range each {
		if ratios[i] < lagging {
			sound.Merge(p)
		}
	}
	for i, p := range each {
		if ratios[i] >= lagging {
			ratios[i] = cmp.Or(p.Against(sound, nil), ratios[i])
		}
	}
	return ratios
}

// slowReplica finds a replica that has been slow for its load all along.
func slowReplica(replicas []*engine) {
	for i, ratio := range slownesses(replicas) {
		e := replicas[i]
		if ratio == 0 {
			e.check(SlowReplica, "steps of one size on several replicas")
			continue
		}
		e.check(SlowReplica, "")
		if ratio >= slowRatio {
			e.addCrowded(Finding{
				Kind:    SlowReplica,
				Summary: "This replica's steps take " + human.Number(ratio) + " times as long as steps of the same size on the faster ones.",
				Remedy:  "Compare its device, clocks, CPU limit and flags with theirs, or replace it.",
			}, e.Stats.Spent.Time.Value*(1-1/ratio))
		}
	}
}
