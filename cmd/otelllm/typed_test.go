package main

import (
	"strings"
	"testing"
	"time"
)

func TestValuesAreTakenAsTyped(t *testing.T) {
	replay, _, _ := newRootCommand().Find([]string{"replay"})
	for _, c := range [][3]string{
		{"slo-ttft", "500 ms", "500ms"}, {"slo-e2e", "1 minute 30 secs", "1m30s"}, {"slo-itl", "0.2 Seconds", "200ms"}, {"slo-tpot", "40 msec", "40ms"},
	} {
		if err := replay.Flags().Set(c[0], c[1]); err != nil || replay.Flag(c[0]).Value.String() != c[2] {
			t.Errorf("--%s %q is %v, %v; want %s", c[0], c[1], replay.Flag(c[0]).Value, err, c[2])
		}
	}
	for text, want := range map[string]float64{"1%": 0.01, "12.5 %": 0.125, "0.5": 0.5} {
		if got, err := parseRatio(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for flag, want := range map[string]string{"slo-ttft": "with its unit", "sample": "0.01 or 1%"} {
		if err := replay.Flags().Set(flag, "500 x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--%s gives %v, want %q", flag, err, want)
		}
	}
	if help := replay.Flags().FlagUsages(); strings.Contains(help, "(default 0") {
		t.Errorf("the help gives a default that means none:\n%s", help)
	}
}

func TestParseTime(t *testing.T) {
	noon := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	now := noon.Add(48 * time.Hour)
	for _, text := range []string{
		"2026-01-31T12:00:00Z", "2026-01-31t12:00:00.000z", " 2026-01-31 12:00:00 UTC", "2026-01-31 12:00", "2026/01/31 12:00",
		"2026-01-31T13:00:00+01:00", "2026-01-31 07:00:00 -0500", "1769860800", "48h", "-48h", "2d", "now-2d", "2880m ago",
		"2 days", "48 hours ago", "47 h 60 min",
	} {
		if got, err := parseTime(text, now); err != nil || !got.Equal(noon) {
			t.Errorf("%q is %v, %v; want %v", text, got, err, noon)
		}
	}
	for text, want := range map[string]string{"2026-01-1 14:05": "2026-01-01 14:05:00", "2026-1-31  9:05": "2026-01-31 09:05:00", "2026-01-31 UTC": "2026-01-31 00:00:00"} {
		if got, err := parseTime(text, now); err != nil || got.Format(time.DateTime) != want {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	inParis := noon.In(time.FixedZone("", 3600))
	for text, ago := range map[string]time.Duration{
		"12:55": 5 * time.Minute, "13:00:00": 0, "13:01": 24*time.Hour - time.Minute, "9:00": 4 * time.Hour,
		"11:55 UTC": 5 * time.Minute, "12:55 PM": 5 * time.Minute, "11am": 2 * time.Hour, "06:00-05:00": time.Hour,
	} {
		if got, err := parseTime(text, inParis); err != nil || noon.Sub(got) != ago {
			t.Errorf("%q is %v, %v; want %v before %v", text, got, err, ago, inParis)
		}
	}
	for _, text := range []string{"", "15", "25:05", "utc", "01/02/2026", "2026-13-01", "yesterday", "1769860800000", "2026-01-31 12:00 CET", "nan"} {
		if got, err := parseTime(text, now); err == nil {
			t.Errorf("%q is %v, want an error", text, got)
		}
	}
}
