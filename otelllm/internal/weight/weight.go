// Package weight carries a sampling weight from the sampler to the engine, and
// to whoever reads the exported spans.
//
// Both go by the trace state, which children inherit. Others read the threshold
// of OpenTelemetry's consistent probability sampling there. The engine reads a
// member of our own, since the OpenTelemetry API cannot read attributes back.
package weight

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/trace"
)

const key = "otelllm"

// signature tells the weights of this process from those in a client's trace
// state: clients must not decide what a span counts for.
var signature = ":" + rand.Text()[:8]

// Of returns the weight that this process put in state, or else 1.
func Of(state trace.TraceState) float64 {
	if text, ours := strings.CutSuffix(state.Get(key), signature); ours {
		if w, err := strconv.ParseFloat(text, 64); err == nil && w >= 1 {
			return w
		}
	}
	return 1
}

// Distrust returns ctx without a threshold that this process did not set. A span
// would inherit it, and be counted by it once it is exported.
func Distrust(ctx context.Context) context.Context {
	parent := trace.SpanContextFromContext(ctx)
	state := parent.TraceState()
	// At a ratio of 1 we sign no weight, and our threshold, 0, stands last and alone.
	_, afterName, found := strings.Cut(state.Get("ot"), "th:")
	if !found || afterName == "0" || !parent.IsRemote() && Of(state) > 1 {
		return ctx
	}
	return trace.ContextWithSpanContext(ctx, parent.WithTraceState(withThreshold(state, "")))
}
