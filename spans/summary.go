package spans

import (
	"math"
	"strconv"
	"time"
)

// Summary says in one sentence why the request took as long as it did. It is
// empty for a record without causes. The wording is for people and may change;
// the ids and tenants in it are clients' text.
func (r *Request) Summary() string {
	if len(r.Causes) == 0 {
		return ""
	}
	total := r.explained()
	text := "Took " + roughly(total)
	if r.Ended.IsZero() {
		text = "Open for " + roughly(total)
	}
	went := func(d Delay) string {
		return roughly(d.Time) + " (" + percent(d.Time, total) + ") went to " + blame(d.Cause, d.By, d.ByTenant)
	}
	own := ", " + percent(r.own(), total) + " of it its own work"
	largest, gap := r.largestDelay(), &r.WorstGap
	switch _, isMain := r.MainCause(); {
	case isMain:
		text += ", of which " + went(largest)
	case largest.Time >= mainCauseFloor && largest.Time >= total/10:
		text += own + ", and " + went(largest)
	case gap.Cause != CauseOwn && gap.CauseTime >= mainCauseFloor:
		// A hiccup is a small share of a long reply, and still what its reader notices.
		text += own + ", but " + roughly(gap.CauseTime) + " of its worst gap went to " + blame(gap.Cause, gap.By, gap.ByTenant)
	default:
		text += own + ", and nothing held it up much"
	}
	if r.CausesEstimated {
		text += " (estimated)"
	}
	return text + "."
}

func (r *Request) own() time.Duration {
	for _, delay := range r.Causes {
		if delay.Cause == CauseOwn {
			return delay.Time
		}
	}
	return 0
}

func blame(cause Cause, by, tenant string) string {
	info := cause.Info()
	text := info.Phrase
	if info.ByPhrase != "" && by != "" {
		text += ", " + info.ByPhrase + " " + by
		if tenant != "" {
			text += " of tenant " + tenant
		}
	}
	return text
}

func percent(part, whole time.Duration) string {
	return strconv.Itoa(int(math.RoundToEven(100*float64(part)/float64(max(whole, 1))))) + "%"
}

// roughly gives a time to about three digits.
func roughly(d time.Duration) string {
	value, unit := d.Seconds(), " s"
	if value < 0.9995 {
		value, unit = 1000*value, " ms"
	}
	decimals := 0
	switch {
	case value < 9.995:
		decimals = 2
	case value < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + unit
}
