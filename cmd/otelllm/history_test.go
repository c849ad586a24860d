//go:build unix

package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/stored"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

func TestEveryCommandAnswersFromTheHistoryAsFromTheTraces(t *testing.T) {
	for _, events := range []string{"causes/kv_evict-vllm-a", "cache/changed", "recordings/parallel_sampling", "recordings/plugin/endings", "recordings/plugin/speculation"} {
		dir := t.TempDir()
		// The two have one name, which a view may show.
		kept, exported := filepath.Join(dir, "run"), filepath.Join(dir, "exported")
		traces, _ := tracesOf(t, "../../testdata/"+events+".events.jsonl.gz", "--history", kept, "--slo-ttft", "100ms")
		outputOf(t, "export", traces, "--format", "parquet", "-o", exported)
		rows := explainJSON(t, traces)
		for _, args := range []string{
			"explain", "explain --json", "explain --request slowest", "explain --request " + rows[len(rows)/2].ID, "metrics",
			"export --format requests-csv", "export --format steps-csv", "whatif --json",
		} {
			want, _, wantErr := tryOnTraces(t, append(strings.Fields(args), traces)...)
			// What is named twice counts once.
			for _, history := range [][]string{{kept, kept + "/requests"}, {exported}, {exported, kept}, {kept, traces}} {
				if got, _, err := tryOnTraces(t, append(strings.Fields(args), history...)...); got != want || (err == nil) != (wantErr == nil) {
					t.Errorf("%s of %s gives %v and\n%.2000s\nwant %v and\n%.2000s", args, events, err, got, wantErr, want)
				}
			}
		}
	}
}

// minutes returns a history of several files, with a request a second that takes half of one.
func minutes(t *testing.T) (dir string) {
	t.Helper()
	var events strings.Builder
	fmt.Fprintln(&events, `{"type":"engine","model":"m","t":0,"wall_origin":1767225000}`) // ten minutes before midnight
	for i := range 1200 {
		fmt.Fprintf(&events, `{"type":"arrive","t":%d,"id":"chatcmpl-r%[1]d-0a1b2c3d","prompt_tokens":8}`+"\n", i)
		fmt.Fprintf(&events, `{"type":"step","t_start":%d,"t_end":%[1]d.%d,"requests":[{"id":"chatcmpl-r%[1]d-0a1b2c3d","scheduled":8,"new":1,"finish":"stop"}]}`+"\n", i, 5+i/700-i/701)
	}
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "events"), []byte(events.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	outputOf(t, "replay", filepath.Join(dir, "events"), "--history", filepath.Join(dir, "otelllm"), "--history-size", "1MB", "--sample", "0")
	t.Setenv("XDG_STATE_HOME", dir)
	return filepath.Join(dir, "otelllm")
}

func TestTheHistoryIsTheDefaultSourceAndIsSearched(t *testing.T) {
	minutes(t)
	for args, want := range map[string]string{
		"": "1200 from chatcmpl-r0-0a1b2c3d", "--request r70": "1 from chatcmpl-r70-0a1b2c3d", "--request slowest": "1 from chatcmpl-r700-0a1b2c3d",
		"--since 2025-12-31T23:59:58Z --until 2026-01-01T00:00:02Z": "5 from chatcmpl-r598-0a1b2c3d",
		"--since 2026-01-01T00:05:00Z --request slowest":            "1 from chatcmpl-r900-0a1b2c3d",
	} {
		if rows := explainJSON(t, strings.Fields(args)...); fmt.Sprint(len(rows), " from ", rows[0].ID) != want {
			t.Errorf("explain %s gives %d from %s, want %s", args, len(rows), rows[0].ID, want)
		}
	}
	for args, want := range map[string]string{"--request r7000": "no request has the id", "--since 2027-01-01": "reaches back to 2025-12-31 23:50:00", t.TempDir(): "is empty"} {
		if _, _, err := tryOnTraces(t, append([]string{"explain"}, strings.Fields(args)...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("explain %s gives %v, want %q", args, err, want)
		}
	}
}

func TestOneRequestIsExplainedByItsSessionsTurnOnAnotherMachine(t *testing.T) {
	dir := t.TempDir()
	// The turns alternate between two machines, and the last comes too late for any cache.
	for turn, at := range []int{0, 600, 1200, 9000} {
		events := fmt.Sprintf(`{"type":"engine","format":2,"model":"m","t":0,"wall_origin":1767225000}
{"type":"arrive","t":%d,"id":"turn%d","session":"chat","prompt_tokens":%d}
{"type":"step","t_start":%[1]d,"t_end":%[1]d.%[4]d,"requests":[{"id":"turn%[2]d","scheduled":%[3]d,"cached":0,"new":1,"finish":"stop"}]}
`, at, turn, 4000+turn, 5+turn%3)
		path := filepath.Join(t.TempDir(), "events")
		if err := os.WriteFile(path, []byte(events), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("OTEL_RESOURCE_ATTRIBUTES", fmt.Sprint("host.name=node", turn%2))
		outputOf(t, "replay", path, "--history", dir)
	}
	for _, among := range explainJSON(t, dir) {
		if missed := among.Cause == "cache_miss"; missed != (among.ID == "turn1" || among.ID == "turn2") {
			t.Errorf("%s: %s", among.ID, among.Summary)
		}
		if alone := explainJSON(t, dir, "--request", among.ID); len(alone) != 1 || alone[0].Summary != among.Summary {
			t.Errorf("%s by itself gives %+v, want %q", among.ID, alone, among.Summary)
		}
	}
	if slowest := explainJSON(t, dir, "--request", "slowest")[0]; slowest.ID != "turn2" || slowest.Cause != "cache_miss" {
		t.Errorf("the slowest is %+v", slowest)
	}
}

func TestADamagedFileCostsOnlyItselfAndIsNamed(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(minutes(t), "requests", "*", "*"))
	lost := len(explainJSON(t, files[0]))
	if err := os.Truncate(files[0], 1000); err != nil {
		t.Fatal(err)
	}
	out, warnings, err := tryOnTraces(t, "explain", "--json")
	if got := strings.Count(out, "\n"); err != nil || len(files) < 3 || got != 1200-lost || strings.Count(warnings, files[0]) != 1 {
		t.Errorf("without %d requests in one of %d files, %d are left, with %v and the warnings %q", lost, len(files), got, err, warnings)
	}
	if _, warnings, _ := tryOnTraces(t, "explain", "--since", "2026-01-01T00:01:00Z"); warnings != "" {
		t.Errorf("a range that does not need the file gives %q", warnings)
	}
}

func TestADeadProcessesEngineNeedsNoStatus(t *testing.T) {
	dir, now := t.TempDir(), time.Unix(1767225000, 0)
	engine := &spans.Engine{Run: "run"}
	open := &spans.Request{Engine: engine, ID: "open", Arrived: now, Causes: []spans.Delay{{Cause: spans.CauseKV, Time: time.Second}}}
	w := historyfile.NewWriter(dir, 0, historyfile.Process{})
	if err := w.WriteOpen(now, []historyfile.Engine{historyfile.NewEngine(engine, nil)}, pack.Append(pack.Append(nil, open.Engine), open)); err != nil {
		t.Fatal(err)
	}
	// Links outlive the writer's Close, as its files would a kill.
	files, _ := filepath.Glob(filepath.Join(dir, "open", "*"))
	left := filepath.Join(t.TempDir(), "open")
	err := os.Mkdir(left, 0o700)
	for _, file := range files {
		err = errors.Join(err, os.Link(file, filepath.Join(left, filepath.Base(file))))
	}
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	if rows := explainJSON(t, left); len(rows) != 1 || rows[0].Outcome != "abandoned" {
		t.Errorf("got %+v", rows)
	}
}

func TestAReplayDatesALossByTheEnginesClock(t *testing.T) {
	dir := t.TempDir()
	outputOf(t, "replay", released+"evidence/events.jsonl", "--history", dir)
	_, warnings, _ := tryOnTraces(t, "explain", dir, "--session", "chat")
	wantAll(t, warnings, "at 2026-01-01 00:00:05 UTC, 3 events were lost")
}

func TestOfAFilesCopiesTheLatestWholeOneIsRead(t *testing.T) {
	dir, early := t.TempDir(), t.TempDir()
	w := historyfile.NewWriter(dir, 0, historyfile.Process{})
	for _, id := range []string{"first", "second"} {
		start := time.Unix(1767225000, 0)
		w.Add(&spans.Request{Engine: &spans.Engine{Run: "run"}, ID: id, Outcome: spans.Stop, Arrived: start, Ended: start.Add(time.Second)})
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		_ = os.CopyFS(early, os.DirFS(dir)) // It replaces no file, so the second time it fails.
	}
	if one, both := len(explainJSON(t, early)), len(explainJSON(t, early, dir)); one != 1 || both != 2 {
		t.Errorf("the early copy has %d requests, and with the original %d", one, both)
	}
	if err := os.Truncate(historyfile.List([]string{dir}, nil)[0].Path, 10); err != nil || len(explainJSON(t, dir, early)) != 1 {
		t.Errorf("a damaged file hides its whole copy (%v)", err)
	}
}

func TestAReaderThatHoldsAllIsStoppedAtItsLimit(t *testing.T) {
	source := stored.Histories{minutes(t)}.AtMost(1000)
	read := func(since time.Time) error {
		return source.Read(t.Context(), sources.Filter{Since: since}, tracefile.Observer{}, func(tracefile.Entry) {})
	}
	if all, part := read(time.Time{}), read(time.Unix(1767225900, 0)); all == nil || !strings.Contains(all.Error(), "--since") || part != nil {
		t.Errorf("all of it gives %v, and a quarter %v", all, part)
	}
}

func TestExportLeavesAFolderThatHasFilesAlone(t *testing.T) {
	dir := minutes(t)
	if _, _, err := tryOnTraces(t, "export", "--format", "parquet", "-o", dir); err == nil || len(explainJSON(t)) != 1200 {
		t.Errorf("an export into the history gives %v", err)
	}
}

// hangAnEngine has one request end, one run and one wait for a slot, and then says where the engine hangs.
func hangAnEngine(t *testing.T, socket string) net.Conn {
	t.Helper()
	conn, err := net.Dial("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, `{"type":"engine","format":2,"model":"m","t":0,"max_num_seqs":1,"max_model_len":64,"wall_origin":%d}
{"type":"arrive","t":0,"id":"done","prompt_tokens":8}
{"type":"step","t_start":0,"t_end":0.01,"requests":[{"id":"done","scheduled":8,"new":1,"finish":"stop"}]}
{"type":"arrive","t":0.01,"id":"running","prompt_tokens":8}
{"type":"arrive","t":0.01,"id":"waiting","prompt_tokens":8}
{"type":"queued","t":0.01,"id":"waiting"}
{"type":"step","t_start":0.01,"t_end":0.02,"requests":[{"id":"running","scheduled":8,"new":1}]}
`, time.Now().Unix()-9)
	for i := 2; i < 50; i++ {
		fmt.Fprintf(conn, `{"type":"step","t_start":0.%02d,"t_end":0.%02d,"decoding":1,"kv_usage":0.9}`+"\n", i, i+1)
	}
	fmt.Fprintln(conn, `{"type":"evidence","t_start":0.5,"t_end":9,"reason":"stack","where":"all_reduce (worker.py:12)"}`+"\n"+`{"type":"tick","t":9}`)
	return conn
}

func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "") // short enough for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func TestTheHistoryOutlivesAKill(t *testing.T) {
	dir := shortDir(t)
	cmd, history := asProcess(t, dir, "ingest --socket s --metrics-addr 127.0.0.1:0 --history h"), filepath.Join(dir, "h")
	startServing(t, cmd, "taking events")
	hangAnEngine(t, filepath.Join(dir, "s"))
	waitUntil(t, "the hang is seen", func() bool {
		out, _, _ := tryOnTraces(t, "explain", history)
		return strings.Contains(out, "all_reduce")
	})
	wantAll(t, outputOf(t, "explain", history, "--request", "waiting", "--json"), `"state":"waiting"`, `"waiting_for":`)
	_ = cmd.Process.Kill()
	_ = cmd.Wait()

	out, warnings, err := tryOnTraces(t, "explain", history, "--json")
	if err != nil || strings.Count(out, `"outcome":"abandoned"`) != 2 || strings.Count(out, `"outcome":"stop"`) != 1 {
		t.Fatalf("%v in:\n%s", err, out)
	}
	wantAll(t, out+warnings, `"waiting_for":`, "died at", "what ended in its last 3 s is missing", "all_reduce (worker.py:12)")
	wantAll(t, outputOf(t, "explain", history, "--summary", "--json"), `"kind":"crash"`)
	// A copy may be of a process that is still running.
	if err := os.CopyFS(filepath.Join(dir, "copy"), os.DirFS(history)); err != nil {
		t.Fatal(err)
	}
	wantAll(t, outputOf(t, "explain", filepath.Join(dir, "copy"), "--request", "running", "--json"), `"state":"running"`)
}

func TestRunSaysWhatItsEngineWasDoingWhenItDied(t *testing.T) {
	socket := filepath.Join(shortDir(t), "s")
	cmd, _ := runScript(t, "--socket "+socket, "touch up; read -r line; kill -KILL $$")
	var log strings.Builder
	cmd.Stderr = &log
	stdin, _ := cmd.StdinPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "the command runs", func() bool { _, err := os.Stat(filepath.Join(cmd.Dir, "up")); return err == nil })
	hangAnEngine(t, socket).Close()
	stdin.Close()
	_ = cmd.Wait()
	wantAll(t, log.String(), "keeping a history", "up_to=\"1.0 GiB\"", "--history off",
		"2 requests unfinished, 1 of them still queued", "Its last step, 50,", "90% full", "all_reduce (worker.py:12)")
}

func TestAProxyAndItsEngineInOneHistoryCountARequestOnceWithoutTraces(t *testing.T) {
	dir, start := t.TempDir(), time.Unix(1767225000, 0)
	copier := historyfile.NewCopier(dir)
	for _, r := range []spans.Request{
		{ID: "engine's", ResponseID: "chatcmpl-1", Session: "chat"},
		{ID: "twin", ResponseID: "chatcmpl-1", Server: "unknown"},
		{ID: "only the proxy's", ResponseID: "chatcmpl-2", Server: "unknown"},
	} {
		r.Engine, r.Weight, r.Outcome, r.Arrived, r.Ended = &spans.Engine{Model: "m", Run: "run" + r.Server}, 1, spans.Stop, start, start.Add(time.Second)
		if err := copier.Add(historyfile.Process{Service: r.Server}, &r); err != nil {
			t.Fatal(err)
		}
	}
	if err := copier.Flush(); err != nil {
		t.Fatal(err)
	}
	if out := outputOf(t, "explain", dir, "--json"); strings.Count(out, "\n") != 2 || strings.Contains(out, "twin") {
		t.Errorf("got\n%s", out)
	}
	wantAll(t, outputOf(t, "explain", dir, "--session", "chat"), "engine's")
}

func TestOneRequestNamesItsEngineAmongThoseThatWereNotRead(t *testing.T) {
	kept := filepath.Join(t.TempDir(), "run")
	traces, _ := tracesOf(t, "../../testdata/incidents/fleet_imbalance.events.jsonl.gz", "--history", kept)
	first := slices.MinFunc(explainJSON(t, traces), func(a, b explained) int { return cmp.Compare(a.EndToEnd, b.EndToEnd) })
	for _, id := range []string{first.ID, "slowest"} {
		want := outputOf(t, "explain", traces, "--request", id)
		if got := outputOf(t, "explain", kept, "--request", id); got != want || !strings.Contains(got, " · engine ") {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
