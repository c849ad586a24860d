package findings

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// The share of accepted drafts moves with the requests in the batch, so a fall counts only
// if it is large, and if many tokens were drafted on either side of it.
const (
	acceptanceFall   = 0.25
	fewestDrafted    = 2000
	leastDraftedSide = 0.1
)

// drafts sums up the speculation of some steps.
type drafts struct{ drafted, accepted, members, outputs float64 }

func draftsOf(steps []*analysis.Step) (d drafts) {
	for _, s := range steps {
		d.drafted += float64(s.DraftTokens)
		d.accepted += float64(s.AcceptedTokens)
		d.members += float64(s.BatchSize)
		d.outputs += float64(s.OutputTokens)
	}
	return d
}

func (d drafts) acceptance() float64 { return d.accepted / d.drafted }

// speculation finds a lasting fall in the share of draft tokens that are accepted.
func speculation(report *Report, run *analysis.Run) {
	all := draftsOf(run.Steps)
	if all.drafted < 2*fewestDrafted {
		if all.drafted > 0 || run.Engine.DraftTokens > 0 {
			report.cannotCheck(Speculation, "more steps")
		}
		return
	}
	report.checked(Speculation)
	// The change point is where the CUSUM of accepted tokens is highest.
	var change int
	var surplus, most float64
	for i, s := range run.Steps {
		if surplus > most {
			change, most = i, surplus
		}
		surplus += float64(s.AcceptedTokens) - all.acceptance()*float64(s.DraftTokens)
	}
	before, after := draftsOf(run.Steps[:change]), draftsOf(run.Steps[change:])
	if min(before.drafted, after.drafted) < max(fewestDrafted, leastDraftedSide*all.drafted) || after.acceptance() > (1-acceptanceFall)*before.acceptance() {
		return
	}
	f := Finding{
		Kind: Speculation, Since: run.Steps[change].Start,
		Summary: fmt.Sprintf("The share of draft tokens that are accepted fell from %s to %s.", human.Percent(before.acceptance()), human.Percent(after.acceptance())),
		Remedy:  "Find what changed in the prompts or the draft model at that time, and draft fewer tokens if it lasts.",
	}
	// Each step now gives fewer tokens, so that decoding takes longer in proportion.
	wasted := max(1-(after.outputs/after.members)/(before.outputs/before.members), 0)
	decodedSince := func(r *spans.Request) time.Duration {
		return min(r.LastToken.Sub(r.FirstToken), r.LastToken.Sub(f.Since))
	}
	for _, r := range run.All() {
		if decodedSince(r) > 0 {
			f.Lost += time.Duration(wasted * run.Weight(r) * float64(decodedSince(r)))
			f.Requests += run.Weight(r)
			f.Examples = append(f.Examples, r)
		}
	}
	slices.SortStableFunc(f.Examples, func(a, b *spans.Request) int { return cmp.Compare(decodedSince(b), decodedSince(a)) })
	report.add(run, f)
}
