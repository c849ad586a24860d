package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// steadyTraces replays requests that each have the engine to themselves, for two
// steps of a given length.
func steadyTraces(t *testing.T, requests int, step float64) string {
	var events strings.Builder
	events.WriteString(`{"type":"engine","model":"m","wall_origin":1767225600}` + "\n")
	for i := range requests {
		at := float64(i)
		fmt.Fprintf(&events, `{"type":"arrive","t":%v,"id":"r%d","prompt_tokens":9,"tenant":"t%d"}
{"type":"step","t_start":%[1]v,"t_end":%[4]v,"requests":[{"id":"r%[2]d","scheduled":9,"new":1}]}
{"type":"step","t_start":%[4]v,"t_end":%[5]v,"requests":[{"id":"r%[2]d","scheduled":1,"new":1,"finish":"stop"}]}
`, at, i, i%2, at+step, at+2*step)
	}
	path := filepath.Join(t.TempDir(), "events.jsonl")
	if err := os.WriteFile(path, []byte(events.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	traces, _ := tracesOf(t, path)
	return traces
}

func TestCompareGatesARegression(t *testing.T) {
	t.Parallel()
	before, slower, tiny := steadyTraces(t, 30, 0.1), steadyTraces(t, 30, 0.13), steadyTraces(t, 3, 0.3)
	for _, test := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{before, before, "--fail-over", "0%"}, 0, "within noise"},
		{[]string{before, slower}, 0, "+30%"},
		{[]string{before, slower, "--fail-over", "10%"}, 3, "worse by more than 10%: first token, p50 (+30%)"},
		{[]string{before, slower, "--fail-over", "10", "--json"}, 3, `{"failed":true,`},
		{[]string{before, slower, "--fail-over", "35 %"}, 0, "worse"},
		{[]string{slower, before, "--fail-over", "10%"}, 0, "better"},
		{[]string{before, tiny}, 0, "only 3 requests"},
		{[]string{before, tiny, "--fail-over", "10%"}, 1, "at least 12 requests"},
		{[]string{before, slower, "--fail-over", "0.1"}, 1, "want a percentage"},
		{[]string{before, os.DevNull}, 1, "the run after has no request"},
		{[]string{before}, 1, "name two sources"},
	} {
		out, _, err := tryOnTraces(t, append([]string{"compare"}, test.args...)...)
		exit, found := errors.AsType[exitStatus](err)
		if err != nil && !found {
			exit = exitStatus{1, err}
		}
		if got := fmt.Sprint(out, exit.cause); exit.code != test.status || !strings.Contains(got, test.want) {
			t.Errorf("%v: status %d and\n%s\nwant %d and %q", test.args[1:], exit.code, got, test.status, test.want)
		}
	}
}

func TestCompareTakesTheLastOfAppendedRuns(t *testing.T) {
	t.Parallel()
	before, appended := steadyTraces(t, 30, 0.1), steadyTraces(t, 30, 0.1)
	earlier, err1 := os.ReadFile(appended)
	later, err2 := os.ReadFile(steadyTraces(t, 30, 0.13))
	later = bytes.ReplaceAll(later, []byte(`"17672256`), []byte(`"17672292`)) // An hour later.
	if err := errors.Join(err1, err2, os.WriteFile(appended, append(earlier, later...), 0o600)); err != nil {
		t.Fatal(err)
	}
	if got := outputOf(t, "compare", before, appended); !strings.Contains(got, "30 after") || !strings.Contains(got, "+30%") || !strings.Contains(got, "1 earlier run") {
		t.Errorf("got\n%s", got)
	}
}

func TestCompareAtAMoment(t *testing.T) {
	t.Parallel()
	// From 60 s on, steps take twice as long, and one of two tenants sends longer prompts.
	events := `{"type":"engine","model":"m","wall_origin":1767225600}` + "\n"
	for i := range 120 {
		at, step, prompt := float64(i), 0.1*float64(1+i/60), 9+9*(i/60)*(i%2)
		events += fmt.Sprintf(`{"type":"arrive","t":%v,"id":"r%d","prompt_tokens":%d,"tenant":"t%d"}
{"type":"step","t_start":%[1]v,"t_end":%[5]v,"requests":[{"id":"r%[2]d","scheduled":%[3]d,"new":1}]}
{"type":"step","t_start":%[5]v,"t_end":%[6]v,"requests":[{"id":"r%[2]d","scheduled":1,"new":1,"finish":"stop"}]}
`, at, i, prompt, i%2, at+step, at+2*step)
	}
	path := filepath.Join(t.TempDir(), "events.jsonl")
	if err := os.WriteFile(path, []byte(events), 0o600); err != nil {
		t.Fatal(err)
	}
	traces, _ := tracesOf(t, path)
	got := outputOf(t, "compare", traces, "--at", "2026-01-01 00:00:59.1", "--json")
	for path, want := range map[string]string{
		"requests": "[59,60]", `figures.#(name=="ttft_p50_s").verdict`: "worse", "tenants.0.tenant": "t1", "tenants.1.mean_prompt_tokens": "[9,9]",
	} {
		if found := gjson.Get(got, path).String(); found != want {
			t.Errorf("%s is %s, want %s", path, found, want)
		}
	}
	if speed := gjson.Get(got, "speed").Num; math.Abs(speed-0.5) > 0.02 {
		t.Errorf("the speed is %v, want half", speed)
	}
	if _, _, err := tryOnTraces(t, "compare", traces, "--at", "2026-01-02"); !strings.Contains(fmt.Sprint(err), "the run after has no request") {
		t.Errorf("a moment after the source gives %v", err)
	}
}

func TestEveryCommandNarrowsItsSource(t *testing.T) {
	t.Parallel()
	traces := steadyTraces(t, 30, 0.1)
	var ids []string
	for _, line := range explainJSON(t, traces, "--since", "2026-01-01 00:00:10.1", "--until", "2026-01-01T01:00:15+01:00", "--tenant", "t0") {
		ids = append(ids, line.ID)
	}
	if got := strings.Join(ids, " "); got != "r10 r12 r14" {
		t.Errorf("got %s, want r10 r12 r14", got)
	}
	for _, command := range [][]string{{"explain"}, {"report", "-o", "-"}, {"export", "--format", "steps-csv"}, {"metrics"}, {"compare", traces}} {
		for flags, want := range map[string]string{
			"--until 2025-12-31": "the input runs from 2026-01-01 00:00:00 UTC", "--tenant t9": `no request has the tenant "t9"`,
			"--since 1h --until 2h": "the range is empty", "--since noon": "want a date and time",
		} {
			if _, _, err := tryOnTraces(t, append(append(command, traces), strings.Fields(flags)...)...); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s %s: error %v, want %q in it", command[0], flags, err, want)
			}
		}
	}
}

func TestCompareAndExplainGiveOneRunTheSameFigures(t *testing.T) {
	t.Parallel()
	traces, _ := tracesOf(t, mixedEvents)
	summary, compared := outputOf(t, "explain", traces, "--json", "--summary"), outputOf(t, "compare", traces, traces, "--json")
	for name, path := range map[string]string{
		"ttft_p99_s": "ttft_s.p99", "itl_p50_s": "itl_s.p50", "itl_p99_s": "itl_s.p99", "worst_gap_p99_s": "worst_gap_s.p99", "e2e_p50_s": "e2e_s.p50",
		"output_tokens_per_s": "output_tokens_per_s", "goodput_per_s": "goodput_per_s", "cause_own_s": `causes.#(cause=="own").seconds`,
	} {
		got, want := gjson.Get(compared, `figures.#(name=="`+name+`").before`).Num, gjson.Get(summary, path).Num
		if !(math.Abs(got/want-1) < 0.002) {
			t.Errorf("%s is %v in compare, and %v in explain", name, got, want)
		}
	}
	sampled, _ := tracesOf(t, mixedEvents, "--sample", "0.8")
	if strings.Contains(compared, "sampled") || !strings.Contains(outputOf(t, "compare", traces, sampled), "A run was sampled") {
		t.Error("compare must call a sample one, and nothing else")
	}
}

func TestTwoFilesOfOneProcessAreTwoRuns(t *testing.T) {
	t.Parallel()
	before, after := steadyTraces(t, 30, 0.1), steadyTraces(t, 30, 0.13)
	for _, path := range []string{before, after} {
		text, err := os.ReadFile(path)
		run := gjson.Get(outputOf(t, "explain", path, "--json", "--summary"), "run").Str
		if err := errors.Join(err, os.WriteFile(path, bytes.ReplaceAll(text, []byte(run), []byte("0123456789ab")), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if got := outputOf(t, "compare", before, after); !strings.Contains(got, "30 requests before, 30 after") || !strings.Contains(got, "+30%") {
		t.Errorf("got\n%s", got)
	}
}
