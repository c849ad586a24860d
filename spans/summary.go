package spans

import (
	"math"
	"strconv"
	"strings"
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
	own := ", " + percent(r.DelayOf(CauseOwn).Time, total) + " of it its own work"
	delay, found := r.Headline()
	switch _, isMain := r.MainCause(); {
	case isMain:
		text += ", of which " + roughly(delay.Time) + " (" + percent(delay.Time, total) + ") went to " + r.blame(delay)
	case r.isNotable(r.largestDelay()):
		text += own + ", and " + roughly(delay.Time) + " (" + percent(delay.Time, total) + ") went to " + r.blame(delay)
	case found:
		text += own + ", but " + roughly(delay.Time) + " of its worst gap went to " + r.blame(delay)
	default:
		text += own + ", and nothing held it up much"
	}
	if r.CausesEstimated || delay.Cause == CauseCacheMiss && r.Cache.Estimated {
		text += " (estimated)"
	}
	return text + "."
}

// Headline returns the delay that [Request.Summary] names, if it names one.
func (r *Request) Headline() (Delay, bool) {
	if largest := r.largestDelay(); r.isNotable(largest) {
		return largest, true
	}
	// A hiccup is a small share of a long reply, and still what its reader notices.
	if gap := &r.WorstGap; gap.Cause != CauseOwn && gap.CauseTime >= mainCauseFloor {
		whole := r.DelayOf(gap.Cause)
		return Delay{Cause: gap.Cause, Time: gap.CauseTime, By: gap.By, ByTenant: gap.ByTenant, Reason: whole.Reason, Where: whole.Where}, true
	}
	return Delay{}, false
}

// isNotable is true of a main cause, and of some that are smaller.
func (r *Request) isNotable(d Delay) bool { return d.Time >= max(mainCauseFloor, r.explained()/10) }

func (r *Request) blame(d Delay) string {
	info := d.Cause.Info()
	text := info.Phrase
	if d.Cause == CauseSlots && r.SlotsSetting() != "" {
		text += " (" + r.SlotsSetting() + " sets how many)"
	}
	if d.Reason != "" {
		text += ": " + d.Reason.Info().Phrase
	}
	if d.Cause == CauseCacheMiss {
		text += r.Cache.Place()
	}
	if innermost, _, _ := strings.Cut(d.Where, " < "); innermost != "" {
		text += ", in " + innermost
	}
	if info.ByPhrase != "" && d.By != "" {
		text += ", " + info.ByPhrase + " " + d.By
		if d.ByTenant != "" {
			text += " of tenant " + d.ByTenant
		}
		if d.ByTime > 0 && d.ByTime < d.Time*9/10 {
			text += " (" + roughly(d.ByTime) + ")"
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
