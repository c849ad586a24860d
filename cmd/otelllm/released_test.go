package main

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These tests hold later releases to the files of earlier ones. The files named v1 and v2,
// and the folders, are what users may have stored, so nothing rewrites them. The others are
// what was read from them then, to which a release may add series, labels, fields and columns.

const released = "testdata/released/"

func TestReleasedFilesOpenWhole(t *testing.T) {
	const explain, requests, steps = "explain --json", "export --format requests-csv", "export --format steps-csv"
	for _, c := range [][3]string{
		{"v1.events.jsonl", "replay", "events.metrics.txt"},
		{"v1.traces.jsonl", "metrics", "traces.metrics.txt"},
		{"v1.traces.jsonl", explain, "explain.jsonl"},
		{"v1.traces.jsonl", requests, "requests.csv"},
		{"v1.traces.jsonl", steps, "steps.csv"},
		{"v2.events.jsonl", "replay", "v2.events.metrics.txt"},
		{"v2.traces.jsonl", "metrics", "v2.traces.metrics.txt"},
		{"v2.traces.jsonl", explain, "v2.explain.jsonl"},
		{"v2.traces.jsonl", requests, "v2.requests.csv"},
		{"v2.recorder.jsonl.gz", explain, "recorder.explain.jsonl"},
		{"v2.recorder.jsonl.gz", requests, "recorder.requests.csv"},
		{"v2.recorder.jsonl.gz", steps, "recorder.steps.csv"},
		{"rotated/events.jsonl", "replay", "rotated.metrics.txt"},
		{"rotated/traces.jsonl", requests, "rotated.requests.csv"},
		{"rotated/traces.jsonl", steps, "rotated.steps.csv"},
		{"history1", explain, "v2.explain.jsonl"},
		{"history1", requests, "v2.requests.csv"},
		{"evidence/events.jsonl", "replay", "evidence.metrics.txt"},
		{"evidence/traces.jsonl", explain, "evidence.explain.jsonl"},
		{"evidence/traces.jsonl", steps, "evidence.steps.csv"},
		{"evidence/history", explain, "evidence.explain.jsonl"},
		{"evidence/history", steps, "evidence.steps.csv"},
	} {
		stored, command, name := c[0], c[1], c[2]
		file, err := os.ReadFile(released + name)
		if err != nil {
			t.Fatal(err)
		}
		output, warnings, err := tryOnTraces(t, append(strings.Fields(command), released+stored)...)
		if err != nil {
			t.Fatalf("%s %s: %v", command, stored, err)
		}
		if strings.HasPrefix(stored, "evidence/") && command != "replay" {
			wantAll(t, warnings, "at 2026-01-01 00:00:05 UTC, 3 events were lost on the way from the engine")
		}
		if filepath.Ext(name) == ".txt" {
			keepsSamples(t, name, string(file), output)
		} else if !hasAll(rowsOf(t, name, output), rowsOf(t, name, string(file))) {
			t.Errorf("%s %s gives\n%s\nwant all that is in\n%s", command, stored, output, file)
		}
	}
}

// Metrics do not show all that evidence and fingerprints say.
func TestReleasedEventsKeepTheirEvidenceAndFingerprints(t *testing.T) {
	traces, _ := tracesOf(t, released+"evidence/events.jsonl")
	wantAll(t, outputOf(t, "explain", "--json", traces), `"reason":"compile"`, `"where":"capture (graphs.py:7)"`, `"reason":"evicted"`, `"reason":"changed"`, `"session":"chat"`)
}

func keepsSamples(t *testing.T, name, want, got string) {
	t.Helper()
	// A series' name, labels and value, in one list.
	parts := func(line string) []string {
		return strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune("{,} \n", r) })
	}
	samples := slices.Collect(strings.Lines(got))
	for line := range strings.Lines(want) {
		wanted := parts(line)
		if !slices.ContainsFunc(samples, func(sample string) bool {
			return strings.HasPrefix(sample, wanted[0]) && !slices.ContainsFunc(wanted, func(part string) bool { return !slices.Contains(parts(sample), part) })
		}) {
			t.Errorf("%s: this was released, and is gone or changed:\n\t%s", name, line)
		}
	}
}

// rowsOf reads JSON lines or CSV as a list of objects.
func rowsOf(t *testing.T, name, text string) (rows []any) {
	t.Helper()
	if filepath.Ext(name) == ".jsonl" {
		if err := json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(text), "\n", ",")+"]"), &rows); err != nil {
			t.Fatal(err)
		}
		return rows
	}
	table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, cells := range table[1:] {
		row := map[string]any{}
		for i, cell := range cells {
			row[table[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows
}

// hasAll reports whether got is want, but for fields that it adds to objects.
func hasAll(got, want any) bool {
	switch want := want.(type) {
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, hasAll)
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if field, present := fields[name]; !present || !hasAll(field, value) {
				return false
			}
		}
		return true
	default:
		return got == want
	}
}
