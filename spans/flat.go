package spans

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file converts the few fields that are kept in another form than a record has them in.

// A flatRequest is a request, and those other forms.
type flatRequest struct {
	Request
	// The first token is counted from one of these, and the other is zero.
	ttftFrom, takenOver time.Time
	// openState is empty for a request that has ended.
	openState string
	hasGap    bool
	// cacheRead is what any cache held, as the GenAI conventions count it. If that is more
	// than the local cache did, partlyTransferred is set, and the span has both.
	cacheRead         Optional[int]
	partlyTransferred bool
}

var stateNames = []string{StateArrived: "arrived", StateWaiting: "waiting", StateRunning: "running", StateDone: "done"}

func (r *flatRequest) flatten() {
	r.findOrigins()
	r.openState = ""
	if r.Ended.IsZero() && !r.Arrived.IsZero() {
		r.openState = stateNames[r.State]
	}
	r.hasGap = r.WorstGap.Token > 0
	r.cacheRead = Optional[int]{r.CachedTokens.Value + r.TransferredTokens, r.CachedTokens.Known}
	r.partlyTransferred = r.CachedTokens.Known && r.TransferredTokens > 0
}

func (r *flatRequest) unflatten() {
	r.findOrigins()
	r.State = StateDone
	if r.openState != "" {
		r.State, r.Ended = State(max(slices.Index(stateNames, r.openState), 0)), time.Time{}
	}
	switch {
	case r.partlyTransferred:
		r.CachedTokens.Known = true
	case r.cacheRead.Known:
		r.CachedTokens = r.cacheRead
	}
}

func (r *flatRequest) findOrigins() {
	r.ttftFrom, r.takenOver = time.Time{}, r.Arrived
	if r.PriorTokens == 0 && !r.Arrived.IsZero() {
		r.ttftFrom, r.takenOver = r.Arrived.Add(-r.Handover), time.Time{}
	}
}

func formatRanges(ranges []StepRange) string {
	text := make([]byte, 0, 32)
	for i, r := range ranges {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, r.First, 10)
		if r.Last != r.First {
			text = strconv.AppendInt(append(text, '-'), r.Last, 10)
		}
	}
	return string(text)
}

// parseRanges stops at what is no range. A limit on the length of attributes may have
// cut the list, and no metric depends on it, so the request is still worth having.
func parseRanges(text string) (ranges []StepRange) {
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseInt(from, 10, 64)
		last, errLast := strconv.ParseInt(to, 10, 64)
		if errFirst != nil || errLast != nil || last < first {
			break
		}
		ranges = append(ranges, StepRange{First: first, Last: last})
	}
	return ranges
}

func listSettings(settings map[string]string) []string {
	if len(settings) == 0 {
		return nil
	}
	return project(slices.Sorted(maps.Keys(settings)), func(name string) string { return name + "=" + settings[name] })
}

func parseSettings(list []string) map[string]string {
	if len(list) == 0 {
		return nil
	}
	settings := make(map[string]string, len(list))
	for _, item := range list {
		name, value, _ := strings.Cut(item, "=")
		settings[name] = value
	}
	return settings
}

func project[T, U any](list []T, field func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = field(item)
	}
	return out
}
