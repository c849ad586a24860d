package main

import (
	"strings"
	"testing"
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
