package whatif

import (
	"math"
	"slices"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// The recording is of vLLM's real cache, which long prompts flush now and then.
func TestReplaysThePrefixCache(t *testing.T) {
	run := runOf(t, "cache/flushed")
	var possible, prompts float64
	for _, r := range run.Requests {
		possible, prompts = possible+float64(r.CachedTokens.Value+r.Cache.MissedTokens.Value), prompts+float64(r.PromptTokens.Value)
	}
	p := study(t, run)
	wantClose(t, p)
	sizes := p.CacheSizes(t.Context(), p.Recorded)
	if len(sizes) != 6 {
		t.Fatalf("got %+v", sizes)
	}
	half, same, largest := sizes[0], sizes[1], sizes[5]
	if half.HitRate > same.HitRate-0.02 || math.Abs(same.HitRate-p.Measured[HitRate]) > 0.005 || math.Abs(largest.HitRate-possible/prompts) > 0.02 {
		t.Errorf("the sizes are %+v; %v was measured, and %v possible", sizes, p.Measured[HitRate], possible/prompts)
	}
	if enough := slices.IndexFunc(sizes, func(s Size) bool { return s.Enough }); enough < 2 {
		t.Errorf("size %d is enough, of %+v", enough, sizes)
	}

	t.Run("from a warm start", func(t *testing.T) {
		from := run.Steps[len(run.Steps)/2].Start
		run.Steps = slices.DeleteFunc(run.Steps, func(s *analysis.Step) bool { return s.Start.Before(from) })
		run.Requests = slices.DeleteFunc(run.Requests, func(r *spans.Request) bool { return r.Ended.Before(from) })
		p := study(t, run)
		if got := predict(t, p, nil).Figures[HitRate]; math.Abs(got.Value-p.Measured[HitRate]) > 0.01 {
			t.Errorf("got %+v, want %v", got, p.Measured[HitRate])
		}
	})
}

func TestNoHitRateIsPredictedWithoutFingerprints(t *testing.T) {
	p := study(t, runOf(t, "recordings/prefix_caching"))
	if got := predict(t, p, Changes{Blocks: 2 * p.Recorded.Blocks}).Figures[HitRate]; got.Declined == "" {
		t.Errorf("got %+v", got)
	}
}
