package analysis

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// wanderingSessions has 3,000 sessions of four turns, which go back and forth between two engines.
// Turn n has n thousand tokens and takes a second, and the last three each miss a thousand.
func wanderingSessions() (records []spans.Record) {
	engines := []*spans.Engine{{Model: "m", Name: "a"}, {Model: "m", Name: "b"}}
	for n := 1; n <= 4; n++ {
		for session := range 3000 {
			start := float64(n*600) + float64(session)/10
			r := lasting(fmt.Sprint(session, "/", n), start, start+1)
			r.Engine, r.Session, r.Tenant = engines[(session+n)%2], fmt.Sprint(session), fmt.Sprint(session%3)
			r.FirstToken, r.Finished, r.OutputTokens = r.Ended, r.Ended, spans.Known(1)
			r.PromptTokens, r.CachedTokens = spans.Known(1000*n), spans.Known(1000*max(n-2, 0))
			r.Causes = []spans.Delay{{Cause: spans.CauseOwn, Time: time.Second, ToFirstToken: time.Second}}
			records = append(records, r)
		}
	}
	return records
}

func TestMissesOnOtherMachinesSurviveThinningInAnyOrder(t *testing.T) {
	for _, most := range []int{0, 6000, 1500} {
		for _, fileByFile := range []bool{false, true} {
			records := wanderingSessions()
			if fileByFile {
				slices.SortStableFunc(records, func(a, b spans.Record) int {
					return cmp.Compare(a.(*spans.Request).Engine.Name, b.(*spans.Request).Engine.Name)
				})
			}
			g := NewGroup(runsOf(t, most, records)...)
			var inSample, byTenant float64
			for _, r := range g.Members {
				inSample += r.Weight * float64(r.Cache.MissedTokens.Value)
			}
			for _, tenant := range g.Tenants() {
				byTenant += tenant.MissedTokens.Sum().Value
			}
			tokens, lost := g.MissedTokens[spans.ReasonOtherReplica], g.Spent.Causes[spans.CauseCacheMiss]
			name := fmt.Sprintf("holding %d, file by file %v", most, fileByFile)
			if math.Abs(tokens.Value-9e6) > tokens.Margin() || tokens.Margin() > 1e6 || math.Abs(inSample-tokens.Value)+math.Abs(byTenant-tokens.Value) > 1 {
				t.Errorf("%s: %v ±%v tokens missed, %v in the sample and %v by tenant; want 9e6", name, tokens.Value, tokens.Margin(), inSample, byTenant)
			}
			if all := g.Spent.Causes.Sum().Value; math.Abs(lost.Value-4500) > lost.Margin() || math.Abs(all-12_000) > 1e-3 {
				t.Errorf("%s: %v ±%v s lost of %v; want 4500 of 12000", name, lost.Value, lost.Margin(), all)
			}
		}
	}
}
