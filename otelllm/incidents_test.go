package otelllm_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/otelllm/otelllm-go/spans"
)

// An incident is what is true of a recording. Each part may be empty.
type incident struct {
	// Victims has the seconds of each victim's causes in the same run without the fault.
	Victims map[string]map[spans.Cause]float64
	// The cause that gained most must be one of Causes, with one of Reasons and of By.
	Causes  []spans.Cause
	Reasons []spans.Reason
	By      []string
	// Shares bounds a cause's share of all the requests' time.
	Shares map[spans.Cause][2]float64
	// Tenants has each one's share of the delay that was caused.
	Tenants map[string]float64
}

func (want *incident) explains(r *spans.Request, healthy map[spans.Cause]float64) bool {
	gain := func(d spans.Delay) float64 { return d.Time.Seconds() - healthy[d.Cause] }
	top := slices.MaxFunc(r.Causes, func(a, b spans.Delay) int { return cmp.Compare(gain(a), gain(b)) })
	return slices.Contains(want.Causes, top.Cause) && slices.Contains(want.By, top.By) &&
		(want.Reasons == nil || slices.Contains(want.Reasons, top.Reason))
}

// The recordings are of a modelled scheduler, on a simulated device.
func TestIncidentsAreNamed(t *testing.T) {
	const folder = "../testdata/incidents/"
	for name, want := range readAnswers[incident](t, folder) {
		t.Run(name, func(t *testing.T) {
			var right, allTime, allCaused float64
			spent, caused := map[spans.Cause]float64{}, map[string]float64{}
			for _, r := range replayed(t, folder+name).requests {
				if healthy, isVictim := want.Victims[r.ID]; isVictim && want.explains(r, healthy) {
					right++
				}
				for _, delay := range r.Causes {
					spent[delay.Cause] += delay.Time.Seconds()
				}
				caused[r.Tenant] += r.DelayCaused.Value.Seconds()
				allTime, allCaused = allTime+r.Duration().Seconds(), allCaused+r.DelayCaused.Value.Seconds()
			}
			t.Logf("%.0f of %d victims are right", right, len(want.Victims))
			if right < 0.95*float64(len(want.Victims)) {
				t.Error("want at least 95%")
			}
			for cause, bounds := range want.Shares {
				if share := spent[cause] / allTime; share < bounds[0] || share > bounds[1] {
					t.Errorf("%s has a share of %.3f, want within %v", cause, share, bounds)
				}
			}
			for tenant, share := range want.Tenants {
				if got := caused[tenant] / allCaused; math.Abs(got-share) > 0.03 {
					t.Errorf("%s caused a share of %.2f, want %.2f", tenant, got, share)
				}
			}
		})
	}
}
