package report

import (
	"math"
	"slices"
	"time"

	"github.com/go-analyze/charts/chartdraw"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// logTicks covers a range of the logarithms of nanoseconds. In a wide one, only
// the powers of ten have labels.
func logTicks(low, high float64) []chartdraw.Tick {
	var all []chartdraw.Tick
	for decade := math.Floor(low) - 1; ; decade++ {
		for _, multiple := range []float64{1, 2, 5} {
			tick := chartdraw.Tick{Value: decade + math.Log10(multiple)}
			if multiple == 1 || high-low < 1.7 {
				tick.Label = human.Duration(time.Duration(min(math.Pow(10, tick.Value), 9e18)))
			}
			if tick.Value <= low {
				all = all[:0]
			}
			if all = append(all, tick); tick.Value >= high && len(all) > 1 {
				return all
			}
		}
	}
}

// ticks runs from 0 until it covers top.
func ticks(top, step float64, label func(float64) string) []chartdraw.Tick {
	var all []chartdraw.Tick
	for i := range max(int(math.Ceil(top/step-1e-6)), 1) + 1 {
		all = append(all, chartdraw.Tick{Value: float64(i) * step, Label: label(float64(i) * step)})
	}
	return all
}

// roundStep is the least round number that covers top in at most n steps.
func roundStep(top float64, n int) float64 {
	if top <= 0 {
		return 1
	}
	unit := math.Pow(10, math.Floor(math.Log10(top/float64(n))))
	multiples := []float64{1, 2, 5, 10, 20}
	return unit * multiples[slices.IndexFunc(multiples, func(m float64) bool { return m*unit*float64(n) >= top })]
}

func timeTicks(length time.Duration) []chartdraw.Tick {
	unit, name := time.Second, " s"
	if length > 10*time.Hour {
		unit, name = time.Hour, " h"
	} else if length > 10*time.Minute {
		unit, name = time.Minute, " min"
	}
	step := roundStep(length.Seconds()/unit.Seconds(), 10) * unit.Seconds()
	return ticks(length.Seconds(), step, func(s float64) string { return human.Number(s/unit.Seconds()) + name })
}
