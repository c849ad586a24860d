package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// These tests take the commands that read traces from end to end.

func tryOnTraces(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, warnings bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&warnings)
	err = root.ExecuteContext(t.Context())
	return out.String(), warnings.String(), err
}

func outputOf(t *testing.T, args ...string) string {
	t.Helper()
	stdout, _, err := tryOnTraces(t, args...)
	if err != nil {
		t.Fatalf("otelllm %v: %v", args, err)
	}
	return stdout
}

// tracesOf replays events, and returns the trace file and the live metrics.
func tracesOf(t *testing.T, events string, flags ...string) (path, metrics string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "run.jsonl")
	return path, outputOf(t, append([]string{"replay", events, "--traces-out", path, "--metrics-out", "-"}, flags...)...)
}

const (
	mixedEvents   = "../../testdata/recordings/mixed.events.jsonl.gz"
	hostileEvents = "../../testdata/hostile.events.jsonl"
)

func TestAnEmptyRangeHasItsOwnStatus(t *testing.T) {
	traces, _ := tracesOf(t, hostileEvents)
	for source, isEmpty := range map[string]bool{traces: true, traces + ".missing": false} {
		_, _, err := tryOnTraces(t, "explain", "--json", "--by", "all", "--since", "2200-01-01", source)
		if status, _ := errors.AsType[exitStatus](err); err == nil || (status.code == 4) != isEmpty {
			t.Errorf("%s gives %v", source, err)
		}
	}
}

type explained struct {
	ID       string             `json:"id"`
	Outcome  string             `json:"outcome"`
	EndToEnd float64            `json:"e2e_s"`
	Budget   map[string]float64 `json:"budget_s"`
	WorstGap *float64           `json:"worst_gap_s"`
	Culprit  *string            `json:"culprit_id"`
	Cause    string             `json:"cause"`
	Summary  string             `json:"summary"`
	Causes   []struct {
		Cause, By string
		Seconds   float64
	} `json:"causes"`
}

func explainJSON(t *testing.T, args ...string) []explained {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(outputOf(t, append([]string{"explain", "--json"}, args...)...)))
	var all []explained
	for {
		var line explained
		if err := decoder.Decode(&line); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, line)
	}
}

func exportTable(t *testing.T, traces, format string) []map[string]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(outputOf(t, "export", traces, "--format", format))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var table []map[string]string
	for _, cells := range rows[1:] {
		row := map[string]string{}
		for i, name := range rows[0] {
			row[name] = cells[i]
		}
		table = append(table, row)
	}
	return table
}

// seriesSum adds up the series of one name in Prometheus text.
func seriesSum(t *testing.T, text, name string) (sum float64) {
	t.Helper()
	matches := regexp.MustCompile(`(?m)^`+name+`\{.*\} (\S+)$`).FindAllStringSubmatch(text, -1)
	if len(matches) == 0 {
		t.Fatalf("no series is named %s", name)
	}
	for _, match := range matches {
		value, _ := strconv.ParseFloat(match[1], 64)
		sum += value
	}
	return sum
}

func TestEveryViewOfARunAgreesWithItsMetrics(t *testing.T) {
	t.Parallel()
	traces, live := tracesOf(t, mixedEvents)
	same := func(t *testing.T, got float64, name string) {
		t.Helper()
		if want := seriesSum(t, live, name); math.Abs(got-want) > 1e-6 || want == 0 {
			t.Errorf("got %v, but %s is %v", got, name, want)
		}
	}
	column := func(table []map[string]string, name string) (sum float64) {
		for _, row := range table {
			value, _ := strconv.ParseFloat(row[name], 64)
			sum += value
		}
		return sum
	}

	t.Run("metrics", func(t *testing.T) {
		derived := outputOf(t, "metrics", traces, traces)
		for _, name := range []string{"vllm:generation_tokens_total", "vllm:time_to_first_token_seconds_bucket", "otelllm_requests_total"} {
			same(t, seriesSum(t, derived, name), name)
		}
	})
	t.Run("JSON", func(t *testing.T) {
		lines, queued := explainJSON(t, traces), 0.0
		for _, line := range lines {
			total := 0.0
			for _, spent := range line.Budget {
				total += spent
			}
			if len(line.Budget) != 8 || math.Abs(total-line.EndToEnd) > 1e-9 {
				t.Errorf("%s: the budget %v does not add up to %v in eight parts", line.ID, line.Budget, line.EndToEnd)
			}
			if line.Outcome != "abort" {
				queued += line.Budget["queue"]
			}
		}
		same(t, float64(len(lines)), "otelllm_requests_total")
		same(t, queued, "vllm:request_queue_time_seconds_sum")
	})
	t.Run("CSV", func(t *testing.T) {
		requests, steps := exportTable(t, traces, "requests-csv"), exportTable(t, traces, "steps-csv")
		same(t, column(requests, "ttft_s"), "vllm:time_to_first_token_seconds_sum")
		same(t, column(requests, "output_tokens"), "vllm:generation_tokens_total")
		same(t, column(steps, "output_tokens"), "vllm:generation_tokens_total")
		same(t, float64(len(steps)), "otelllm_steps_total")
		if !slices.ContainsFunc(requests, func(row map[string]string) bool { return row["ttft_s"] == "" }) {
			t.Error("no request that was aborted early has an empty ttft_s")
		}
	})
	t.Run("causes", func(t *testing.T) {
		rows, stalled := exportTable(t, traces, "requests-csv"), 0.0
		for i, line := range explainJSON(t, traces) {
			total := 0.0
			for j, delay := range line.Causes {
				if total += delay.Seconds; delay.Seconds > line.Causes[max(j-1, 0)].Seconds || rows[i]["cause_"+delay.Cause+"_s"] != strconv.FormatFloat(delay.Seconds, 'f', -1, 64) {
					t.Errorf("%s: the causes %v are out of order, or not those of %v", line.ID, line.Causes, rows[i])
				}
				if delay.Cause == "stall" {
					stalled += delay.Seconds
				}
			}
			if math.Abs(total-line.EndToEnd) > 1e-6 || line.Summary != rows[i]["summary"] || line.Cause != rows[i]["cause"] {
				t.Errorf("%+v does not add up, or differs from %v", line, rows[i])
			}
		}
		if stalled == 0 {
			t.Error("the recording's stalls are no request's cause")
		}
		same(t, column(rows, "e2e_s"), "otelllm_request_cause_seconds_total")
		slowest := explainJSON(t, traces, "--request", "slowest")[0]
		if got := outputOf(t, "explain", traces, "--request", "slowest"); !strings.Contains(got, "\n\n  "+slowest.Summary+"\n") {
			t.Errorf("the first sentence is not %q in\n%s", slowest.Summary, got)
		}
	})
	t.Run("Perfetto", func(t *testing.T) {
		var timeline struct {
			TraceEvents []struct {
				Name, Ph     string
				Tid, Ts, Dur int64
				Args         map[string]any
			}
		}
		if err := json.Unmarshal([]byte(outputOf(t, "export", traces, "--format", "perfetto")), &timeline); err != nil {
			t.Fatal(err)
		}
		requests, open := 0.0, map[int64][]int64{}
		for _, e := range timeline.TraceEvents {
			if e.Ph != "X" {
				continue
			}
			if e.Args["explanation"] != nil {
				requests++
			}
			ends := slices.DeleteFunc(open[e.Tid], func(end int64) bool { return end <= e.Ts })
			if len(ends) > 0 && e.Ts+e.Dur > slices.Min(ends) {
				t.Fatalf("%s at %d outlasts the slice that it starts in", e.Name, e.Ts)
			}
			open[e.Tid] = append(ends, e.Ts+e.Dur)
		}
		same(t, requests, "otelllm_requests_total")
	})
	t.Run("by trace id", func(t *testing.T) {
		for _, row := range exportTable(t, traces, "requests-csv") {
			if row["id"] == "r3" {
				if got := explainJSON(t, traces, "--request", strings.ToUpper(row["trace_id"])); len(got) != 1 || got[0].ID != "r3" {
					t.Errorf("got %v, want r3", got)
				}
				return
			}
		}
		t.Error("r3 has no row")
	})
}

func TestSampledInputIsCalledSo(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		flags []string
		want  string
	}{
		"sampled":   {[]string{"--sample", "0.5"}, "weighted estimates"},
		"only kept": {[]string{"--sample", "0", "--slo-ttft", "2s"}, "not the whole run"},
	} {
		t.Run(name, func(t *testing.T) {
			traces, _ := tracesOf(t, mixedEvents, test.flags...)
			for _, args := range [][]string{{"explain", traces}, {"report", traces, "-o", "-"}} {
				if got := strings.Join(strings.Fields(outputOf(t, args...)), " "); !strings.Contains(got, test.want) {
					t.Errorf("%s does not say %q", args[0], test.want)
				}
			}
			if _, _, err := tryOnTraces(t, "explain", traces, "--request", "nobody"); !strings.Contains(fmt.Sprint(err), "was sampled") {
				t.Errorf("error %v does not say that the input was sampled", err)
			}
		})
	}
}

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	const markup, escapes = `</script><img src=x onerror=alert(1)>`, "\x1b]0;title\a\u009b2J\u202e\nline"
	traces, _ := tracesOf(t, hostileEvents)
	for _, args := range [][]string{
		{"explain"}, {"explain", "--json"}, {"explain", "--request", markup}, {"explain", "--request", escapes}, {"report", "-o", "-"},
		{"export", "--format", "requests-csv"}, {"export", "--format", "steps-csv"}, {"export", "--format", "perfetto"},
	} {
		out := outputOf(t, append(args, traces)...)
		if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }); i >= 0 {
			t.Errorf("%v prints %q", args, out[i:min(i+20, len(out))])
		}
		if args[0] == "report" && strings.Contains(out, "<img") {
			t.Error("the report holds the input's markup")
		}
	}
	if lines := explainJSON(t, traces, "--request", markup); *lines[0].Culprit != escapes {
		t.Errorf("culprit_id is %q, want the id as it was", *lines[0].Culprit)
	}
	formulas := 0
	for _, row := range slices.Concat(exportTable(t, traces, "requests-csv"), exportTable(t, traces, "steps-csv")) {
		for name, cell := range row {
			if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
				t.Errorf("%s is the formula %q", name, cell)
			}
			if strings.HasPrefix(cell, "'=") {
				formulas++
			}
		}
	}
	if formulas == 0 {
		t.Error("the input's formulas are missing, not made text")
	}
}

func TestAFailedReadKeepsTheEarlierOutput(t *testing.T) {
	t.Parallel()
	traces, _ := tracesOf(t, hostileEvents)
	page := filepath.Join(t.TempDir(), "report.html")
	outputOf(t, "report", traces, "-o", page)
	before, _ := os.ReadFile(page)
	if _, _, err := tryOnTraces(t, "report", traces, hostileEvents, "-o", page); !strings.Contains(fmt.Sprint(err), "event recording") {
		t.Errorf("error %v does not name an event recording", err)
	}
	if after, _ := os.ReadFile(page); len(before) == 0 || !bytes.Equal(before, after) {
		t.Error("the earlier report was changed")
	}
}

func TestAnInterruptKeepsTheEarlierOutput(t *testing.T) {
	t.Parallel()
	output := filepath.Join(t.TempDir(), "requests.csv")
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	root := newRootCommand()
	root.SetArgs([]string{"export", os.DevNull, "--format", "requests-csv", "-o", output})
	root.SetErr(io.Discard)
	if err := root.ExecuteContext(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("error %v, want the interrupt", err)
	}
	if _, err := os.Stat(output); err == nil {
		t.Error("the output was written")
	}
}

func TestARunOfWhichNothingWasSampled(t *testing.T) {
	t.Parallel()
	empty, _ := tracesOf(t, hostileEvents, "--sample", "0")
	full, _ := tracesOf(t, hostileEvents)
	for command, want := range map[string]struct {
		lines   int
		refused bool
	}{
		"metrics":                      {},
		"explain --json":               {},
		"export --format requests-csv": {lines: 1},
		"export --format steps-csv":    {lines: 1},
		"export --format perfetto":     {lines: 2},
		"explain":                      {refused: true},
		"explain --request slowest":    {refused: true},
		"report -o -":                  {refused: true},
	} {
		t.Run(command, func(t *testing.T) {
			args := strings.Fields(command)
			got, warning, err := tryOnTraces(t, append(args, empty)...)
			if strings.Count(got, "\n") != want.lines || (err != nil) != want.refused || !strings.Contains(warning, "none was sampled") {
				t.Errorf("got %q, warning %q and error %v; want %+v", got, warning, err, want)
			}
			if outputOf(t, append(args, empty, full)...) != outputOf(t, append(args, full)...) {
				t.Error("an empty file beside a full one changes the result")
			}
		})
	}
}

func TestACutFileWarnsAndIsExplained(t *testing.T) {
	t.Parallel()
	traces, _ := tracesOf(t, hostileEvents)
	want := outputOf(t, "explain", traces)
	whole, _ := os.ReadFile(traces)
	if err := os.WriteFile(traces, append(whole, whole[:50]...), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, warning, err := tryOnTraces(t, "explain", traces); got != want || !strings.Contains(warning, "cut off") {
		t.Errorf("got warning %q, error %v and\n%s\nwant\n%s", warning, err, got, want)
	}
}

// Spans pass through others' processors and clocks, so any value may arrive.
func TestOddValuesAreShownOrRefused(t *testing.T) {
	t.Parallel()
	traces, _ := tracesOf(t, hostileEvents)
	clean, _ := os.ReadFile(traces)
	numbers := regexp.MustCompile(`(intValue|doubleValue|UnixNano)":"?[-\d.e]+"?`)
	odd := map[string][]string{
		"intValue":    {"0", "1", "4294967295", "9223372036854775807"},
		"doubleValue": {"0", "1e-9", "-5", "999999999"},
		"UnixNano":    {"0", "1", "9223372036854775807", "18446744073709551615"},
	}
	random, shown := rand.New(rand.NewPCG(5, 6)), 0
	for range 30 {
		changed := numbers.ReplaceAllStringFunc(string(clean), func(field string) string {
			if name, _, _ := strings.Cut(field, `"`); random.IntN(10) == 0 {
				return name + `":` + odd[name][random.IntN(4)]
			}
			return field
		})
		if err := os.WriteFile(traces, []byte(changed), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := tryOnTraces(t, "explain", traces); err != nil {
			continue
		}
		shown++
		outputOf(t, "explain", traces, "--request", "slowest")
		outputOf(t, "export", traces, "--format", "perfetto")
		outputOf(t, "report", traces, "-o", "-")
	}
	if shown < 15 {
		t.Errorf("only %d of the files were read", shown)
	}
}
