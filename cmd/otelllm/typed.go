package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// This file reads the values of flags as people type them.

// setTime returns the setter of a flag that takes a moment.
func setTime(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = parseTime(text, time.Now())
		return err
	}
}

// parseTime reads a time as a person types or pastes it: a date with or without
// the time of day, a time of day alone, Unix seconds, or how long before now.
//
// A date without a zone is in UTC, like those that the commands print. A time of day
// alone was read off the user's own clock, so it is the last such in now's zone.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "now" {
		return now, nil
	}
	ago, err := parseDuration(strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(text, "now"), "-"), "ago"))
	if err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	// Smaller numbers are likelier to lack a unit, and larger ones to be milliseconds.
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 1e8 && seconds < 1e10 {
		return time.UnixMicro(int64(seconds * 1e6)), nil
	}
	text = strings.NewReplacer("utc", "+00:00", "z", "+00:00", "t", " ", "/", "-").Replace(text)
	date, rest, _ := strings.Cut(text, " ")
	for _, clock := range []string{"15:04:05", "15:04", "3:04pm", "3pm", ""} {
		for _, zone := range []string{"", "-07:00", "-0700"} {
			// The one space that stays keeps a digit of the hour out of the day.
			if t, err := time.Parse("2006-1-2 "+clock+zone, date+" "+strings.ReplaceAll(rest, " ", "")); err == nil {
				return t, nil
			}
			if t, err := time.Parse(clock+zone, strings.ReplaceAll(text, " ", "")); err == nil && clock != "" {
				if zone != "" {
					_, offset := t.Zone()
					now = now.In(time.FixedZone("", offset))
				}
				return lastAt(t, now), nil
			}
		}
	}
	return time.Time{}, errors.New(`want a date and time, such as "2026-01-31 14:05" (UTC), a time of day, such as 14:05 (local), or how long ago, such as 15m`)
}

// lastAt returns the last moment up to now at which now's zone showed clock's time of day.
func lastAt(clock, now time.Time) time.Time {
	t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
	if t.After(now) {
		return t.AddDate(0, 0, -1)
	}
	return t
}

var spelledUnit = regexp.MustCompile(`(millisecond|msec|second|sec|minute|min|hour|hr|day)s?`)

// parseDuration reads a length of time as a person types it: "500ms", "500 ms",
// "15 min", "1 hour 30 minutes" or "2 days".
func parseDuration(text string) (time.Duration, error) {
	text = spelledUnit.ReplaceAllStringFunc(strings.ToLower(strings.ReplaceAll(text, " ", "")), func(unit string) string {
		if strings.HasPrefix(unit, "mil") || strings.HasPrefix(unit, "ms") {
			return "ms"
		}
		return unit[:1]
	})
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if hours, err := time.ParseDuration(days + "h"); err == nil && hours.Abs() < 1e5*time.Hour {
			return 24 * hours, nil
		}
	}
	length, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("want a length of time with its unit, such as 500ms or 2min")
	}
	return length, nil
}

// parseRatio reads a ratio such as 0.01 or 1%.
func parseRatio(text string) (float64, error) {
	digits, isPercentage := strings.CutSuffix(strings.TrimSpace(text), "%")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if isPercentage {
		ratio /= 100
	}
	if err != nil || !(ratio >= 0 && ratio <= 1) {
		return 0, errors.New("want a ratio from 0 to 1, such as 0.01 or 1%")
	}
	return ratio, nil
}

// A duration is a flag's value, such as 500ms or "2 min".
type duration time.Duration

func (*duration) Type() string { return "duration" }

// String is empty for 0, which the help then does not give as a default.
func (d *duration) String() string { return strings.TrimPrefix(time.Duration(*d).String(), "0s") }

func (d *duration) Set(text string) error {
	length, err := parseDuration(text)
	if length < 0 {
		return errors.New("it cannot be negative")
	}
	*d = duration(length)
	return err
}

// A byteSize is a flag's value, such as 500MB or 2GiB.
type byteSize int64

func (*byteSize) Type() string { return "size" }
func (s *byteSize) String() string {
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	switch {
	case err != nil || n > 1<<60:
		return errors.New("not a size such as 500MB or 2GiB")
	case n > 0 && n < 1000:
		return errors.New("less than 1kB; a size needs its unit, as in 500MB")
	}
	*s = byteSize(n)
	return nil
}
