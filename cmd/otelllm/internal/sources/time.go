package sources

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads a time as a person types or pastes it: a date with or without
// the time of day, Unix seconds, or how long before now. A time without a zone
// is in UTC, like those that the commands print.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "now" {
		return now, nil
	}
	if ago, ok := parseAgo(text); ok {
		return now.Add(-ago), nil
	}
	// Smaller numbers are likelier to lack a unit, and larger ones to be milliseconds.
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 1e8 && seconds < 1e10 {
		return time.UnixMicro(int64(seconds * 1e6)), nil
	}
	date, rest, _ := strings.Cut(strings.NewReplacer("utc", "", "z", "", "t", " ", "/", "-").Replace(text), " ")
	// The one space that stays keeps a digit of the hour out of the day.
	text = date + " " + strings.ReplaceAll(rest, " ", "")
	for _, clock := range []string{"15:04:05", "15:04", ""} {
		for _, zone := range []string{"", "-07:00", "-0700"} {
			if t, err := time.Parse("2006-1-2 "+clock+zone, text); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New(`want a date and time, such as "2026-01-31 14:05" (UTC) or 2026-01-31T14:05:00+01:00, or how long ago, such as 15m`)
}

func parseAgo(text string) (time.Duration, bool) {
	text = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(text, "now"), "-"), "ago")
	text = strings.ReplaceAll(text, " ", "")
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(n) * 24 * time.Hour, err == nil
	}
	ago, err := time.ParseDuration(text)
	return ago, err == nil && ago >= 0
}
