// Package weight carries a sampling weight from the sampler to the engine.
//
// The OpenTelemetry API cannot read a span's attributes back, but it can read
// its trace state, which children also inherit.
package weight

import (
	"crypto/rand"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/trace"
)

const key = "otelllm"

// signature marks the weights of this process. A trace state also comes from
// clients, who must not decide what a span counts for.
var signature = ":" + rand.Text()[:8]

// Set returns state with the weight of a span sampled at the given ratio.
func Set(state trace.TraceState, ratio float64) trace.TraceState {
	if ratio >= 1 {
		if state.Len() > 0 {
			state = state.Delete(key)
		}
		return state
	}
	// Insert refuses only a malformed entry, and this is not one.
	state, _ = state.Insert(key, strconv.FormatFloat(1/ratio, 'g', -1, 64)+signature)
	return state
}

// Of returns the weight that this process put in state, or else 1.
func Of(state trace.TraceState) float64 {
	if text, ours := strings.CutSuffix(state.Get(key), signature); ours {
		if w, err := strconv.ParseFloat(text, 64); err == nil && w >= 1 {
			return w
		}
	}
	return 1
}
