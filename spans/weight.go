package spans

import (
	"math"
	"strconv"
	"strings"
)

// resampledWeight is the weight of a span that a later sampler, such as a Collector's, may
// have thinned. It takes the weight that the span was exported with, and its trace state now.
// A consistent sampler's threshold stands for all the sampling so far, ours
// included, so the two weights are not multiplied.
func resampledWeight(weight float64, traceState string) float64 {
	switch {
	case weight == 0:
		return 0 // The span was only kept, and the sampled ones stand for it.
	case traceState == "ot=th:0":
		return max(weight, 1) // This is so common that it is worth not parsing.
	default:
		return max(weight, thresholdWeight(traceState))
	}
}

// thresholdWeight reads OpenTelemetry's sampling threshold, as in "ot=th:c". It
// is a fraction in hex: the share of traces that the samplers turned away. The
// result is 0 if there is none that makes sense.
func thresholdWeight(traceState string) float64 {
	for member := range strings.SplitSeq(traceState, ",") {
		fields, isOT := strings.CutPrefix(strings.TrimSpace(member), "ot=")
		if !isOT {
			continue
		}
		for field := range strings.SplitSeq(fields, ";") {
			digits, isThreshold := strings.CutPrefix(field, "th:")
			if !isThreshold || len(digits) > 14 {
				continue
			}
			rejected, err := strconv.ParseUint(digits, 16, 64)
			all := uint64(1) << (4 * len(digits))
			if weight := float64(all) / float64(all-rejected); err == nil && weight <= math.MaxUint32 {
				return weight
			}
		}
	}
	return 0
}
