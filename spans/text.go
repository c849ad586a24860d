package spans

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This file has the fields that a span keeps as text.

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
