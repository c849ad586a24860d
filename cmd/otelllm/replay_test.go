package main

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const smallRecording = `{"type":"engine","model":"m","engine":"0","wall_origin":1000000}
{"type":"arrive","t":1,"id":"r0","prompt_tokens":10}
{"type":"queued","t":1,"id":"r0"}
{"type":"step","t_start":1,"t_end":3,"requests":[{"id":"r0","scheduled":10,"new":1,"finish":"stop"}]}
`

const earlierMetrics, earlierTraces = "# HELP earlier\n", `{"resourceSpans":[]}`

// replayIn replays events in a folder that holds earlier outputs.
func replayIn(t *testing.T, events string, args ...string) (files map[string]string, err error) {
	t.Chdir(t.TempDir())
	files = map[string]string{"run.jsonl": events, "metrics": earlierMetrics, "traces": earlierTraces}
	for name, content := range files {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := newRootCommand()
	cmd.SetArgs(append([]string{"replay", "run.jsonl", "--metrics-out", "metrics", "--traces-out", "traces"}, args...))
	cmd.SetErr(new(bytes.Buffer))
	err = cmd.ExecuteContext(t.Context())
	if names, _ := filepath.Glob("*"); len(names) != len(files) {
		t.Errorf("the folder holds %v", names)
	}
	for name := range files {
		content, _ := os.ReadFile(name)
		files[name] = string(content)
	}
	return files, err
}

func TestFailedReplayNamesTheCauseAndLeavesEarlierOutputs(t *testing.T) {
	for _, c := range []struct {
		line string
		args []string
		want string
	}{
		{line: "{\"type\":\"queued\",\n{}\n", want: "run.jsonl:5: bad JSON"},
		{line: `{"type":"queued","t":4,"id":"r9"}` + "\n", want: `run.jsonl:5: request "r9" has not arrived`},
		{args: []string{"--sample", "2"}, want: "a ratio from 0 to 1"},
		{args: []string{"--slo-ttft", "5"}, want: "with its unit"},
		{args: []string{"--vocabularies", "sglang"}, want: `unknown vocabulary "sglang"`},
		{args: []string{"--traces-out", "run.jsonl"}, want: "is an input"},
		{args: []string{"--traces-out", "./metrics"}, want: "cannot both go"},
	} {
		files, err := replayIn(t, smallRecording+c.line, c.args...)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q %v: got %v, want an error with %q", c.line, c.args, err, c.want)
		}
		if files["metrics"] != earlierMetrics || files["traces"] != earlierTraces || files["run.jsonl"] != smallRecording+c.line {
			t.Errorf("%q %v: the files are now %q", c.line, c.args, files)
		}
	}
}

func TestReplayKeepsWhatMissesItsSLOWithTheRecordingsOwnTimes(t *testing.T) {
	for limit, kept := range map[string]bool{"1s": true, "2s": false} {
		files, err := replayIn(t, smallRecording, "--sample", "0", "--slo-ttft", limit)
		if err != nil || !strings.Contains(files["metrics"], `vllm:time_to_first_token_seconds_sum{engine="0",model_name="m"} 2`) {
			t.Errorf("got %v and metrics:\n%s", err, files["metrics"])
		}
		if strings.Contains(files["traces"], `"startTimeUnixNano":"1000001000000000"`) != kept {
			t.Errorf("with a limit of %s the traces are %q", limit, files["traces"])
		}
	}
}

func TestDisabledReplayLeavesEarlierOutputs(t *testing.T) {
	t.Setenv("OTEL_SDK_DISABLED", "true")
	if files, err := replayIn(t, smallRecording); err != nil || files["metrics"] != earlierMetrics || files["traces"] != earlierTraces {
		t.Errorf("got %v and files %q", err, files)
	}
}

func TestEveryCommandTellsOfALoss(t *testing.T) {
	t.Chdir(t.TempDir())
	recording := strings.Replace(smallRecording, `"engine":"0"`, `"format":2`, 1) + `{"type":"lost","t":4,"lines":7}` + "\n"
	if err := os.WriteFile("run.jsonl", []byte(recording), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := tryOnTraces(t, "replay", "run.jsonl", "--traces-out", "t"); err != nil {
		t.Fatal(err)
	}
	const told = "7 events were lost on the way from the engine"
	for args, inOutput := range map[string]bool{
		"explain t --json --summary": true, "report t -o -": true, "explain t": false, "metrics t": false,
		"export t --format requests-csv": false, "whatif t --set max_num_seqs=2": false, "advise t --slo-ttft 1s": false, "compare t t": false,
	} {
		out, warnings, _ := tryOnTraces(t, strings.Fields(args)...)
		if !strings.Contains(warnings, told) || inOutput && !strings.Contains(out, told) {
			t.Errorf("%s warns %q, and prints:\n%.1000s", args, warnings, out)
		}
	}
}

func TestOutputsLeaveOtherFilesAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	const rotated = "t-2026-01-01T00-00-00.000-size"
	if err := os.WriteFile("run.jsonl", []byte(smallRecording), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := tryOnTraces(t, "replay", "run.jsonl", "--traces-out", rotated); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(rotated); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("got %v, %v; want a file that is its owner's alone", info, err)
	}
	if err := os.WriteFile("notes", []byte("mine\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"replay run.jsonl --traces-out notes":          "is not a plain trace file",
		"replay run.jsonl --metrics-out notes":         "is not a plain file of metrics",
		"report t -o run.jsonl":                        "holds traces or events",
		"replay run.jsonl --traces-out t":              "the files of another run",
		"export t --format requests-csv -o " + rotated: "is an input",
	} {
		if _, _, err := tryOnTraces(t, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
