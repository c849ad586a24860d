package findings

import (
	"cmp"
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
func speculation(e *engine) {
	all := draftsOf(e.Steps)
	if all.drafted < 2*fewestDrafted {
		if all.drafted > 0 || e.Engine.DraftTokens > 0 {
			e.check(Speculation, "more steps")
		}
		return
	}
	e.check(Speculation, "")
	// The change point is where the CUSUM of accepted tokens is highest.
	var change int
	var surplus, most float64
	for i, s := range e.Steps {
		if surplus > most {
			change, most = i, surplus
		}
		surplus += float64(s.AcceptedTokens) - all.acceptance()*float64(s.DraftTokens)
	}
	before, after := draftsOf(e.Steps[:change]), draftsOf(e.Steps[change:])
	if min(before.drafted, after.drafted) < max(fewestDrafted, leastDraftedSide*all.drafted) || after.acceptance() > (1-acceptanceFall)*before.acceptance() {
		return
	}
	f := Finding{
		Kind: Speculation, Since: e.Steps[change].Start,
		Summary: human.Sprintf("The share of draft tokens that are accepted fell from %v to %v.", human.Percent(before.acceptance()), human.Percent(after.acceptance())),
		Remedy:  "Find what changed in the prompts or the draft model at that time, and draft fewer tokens if it lasts.",
	}
	// Each step now gives fewer tokens, so that decoding takes longer in proportion.
	wasted := max(1-(after.outputs/after.members)/(before.outputs/before.members), 0)
	decodedSince := func(r *spans.Request) time.Duration {
		return min(r.LastToken.Sub(r.FirstToken), r.LastToken.Sub(f.Since))
	}
	for _, r := range slices.SortedStableFunc(slices.Values(e.All()), func(a, b *spans.Request) int { return cmp.Compare(decodedSince(b), decodedSince(a)) }) {
		if decodedSince(r) > 0 {
			f.hit(r, e.Weight(r), time.Duration(wasted*float64(decodedSince(r))))
		}
	}
	e.add(f)
}
