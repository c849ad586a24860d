// Package weight carries a sampling weight from the sampler to the engine, and
// to whoever reads the exported spans.
//
// Both go by the trace state, which children inherit. Others read the threshold
// of OpenTelemetry's consistent probability sampling there. The engine reads a
// member of our own, since the OpenTelemetry API cannot read attributes back.
package weight

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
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

// A trace's randomness has 56 bits, and a threshold has up to 14 hex digits.
const (
	randomValues = 1 << 56
	hexDigits    = 14
)

// A Ratio samples a share of traces consistently: a trace is sampled if its
// randomness reaches the threshold. So samplers that follow each other agree.
type Ratio struct {
	threshold uint64
	// thresholdText and weightText are for the trace state. weightText is empty for a weight of 1.
	thresholdText, weightText string
	// rootState is that of a sampled trace that began with none.
	rootState trace.TraceState
}

// NewRatio takes a share from 0 to 1.
func NewRatio(share float64) Ratio {
	if !(share > 0) {
		return Ratio{threshold: randomValues}
	}
	// Rounding up keeps the threshold's weight from being the larger of the two.
	r := Ratio{threshold: randomValues - uint64(math.Ceil(min(share, 1)*randomValues))}
	r.thresholdText = cmp.Or(strings.TrimRight(fmt.Sprintf("%0*x", hexDigits, r.threshold), "0"), "0")
	if share < 1 {
		r.weightText = strconv.FormatFloat(1/share, 'g', -1, 64) + signature
	}
	r.rootState = r.sampledState(trace.TraceState{})
	return r
}

// Sample decides on a trace, and returns the trace state for its span.
func (r *Ratio) Sample(id trace.TraceID, state trace.TraceState) (trace.TraceState, bool) {
	sampled := randomness(id, state) >= r.threshold
	switch {
	case state.Len() == 0 && sampled:
		return r.rootState, true
	case state.Len() == 0:
		return state, false
	case sampled:
		return r.sampledState(state), true
	default:
		return withThreshold(state, ""), false
	}
}

func (r *Ratio) sampledState(state trace.TraceState) trace.TraceState {
	state = withThreshold(state.Delete(key), r.thresholdText)
	if r.weightText != "" {
		// Insert refuses only a malformed member, and this is not one.
		state, _ = state.Insert(key, r.weightText)
	}
	return state
}

// randomness is the value that the trace state gives, or else the id's last 56 bits.
func randomness(id trace.TraceID, state trace.TraceState) uint64 {
	// OpenTelemetry's member of the state looks like ot=th:c;rv:9b8233f7e3a151.
	for field := range strings.SplitSeq(state.Get("ot"), ";") {
		if text, ok := strings.CutPrefix(field, "rv:"); ok && len(text) == hexDigits {
			if explicit, err := strconv.ParseUint(text, 16, 64); err == nil {
				return explicit
			}
		}
	}
	return binary.BigEndian.Uint64(id[8:]) % randomValues
}

// withThreshold replaces the threshold, or removes it if the new one is empty.
func withThreshold(state trace.TraceState, threshold string) trace.TraceState {
	fields := slices.DeleteFunc(strings.Split(state.Get("ot"), ";"), func(field string) bool {
		return field == "" || strings.HasPrefix(field, "th:")
	})
	if threshold != "" {
		fields = append(fields, "th:"+threshold)
	}
	// Insert refuses a member that is empty or too long, and then it is left out.
	state, _ = state.Delete("ot").Insert("ot", strings.Join(fields, ";"))
	return state
}
