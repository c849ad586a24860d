//go:build linux

package main

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/stored"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/spans"
)

const busyOrigin = 1767225600

// busyEngine writes the events of 50 requests and about 50 steps a second, with ids as long
// and times as fine as vLLM's. It calls stepped with the time of each step's end.
func busyEngine(w io.Writer, length time.Duration, stepped func(time.Duration)) {
	random := rand.New(rand.NewPCG(1, 2))
	fmt.Fprintf(w, `{"type":"engine","format":2,"model":"meta-llama/Llama-3.1-8B-Instruct","provider":"vllm","t":0,"wall_origin":%d,`+
		`"max_num_seqs":256,"max_num_batched_tokens":8192,"num_blocks":30000,"block_size":16}`+"\n", busyOrigin)
	type request struct {
		id           string
		prompt, left int
	}
	var running []request
	for now, next := 0.0, 0.0; now < length.Seconds() || len(running) > 0; {
		var rows []string
		var still []request
		prefill, decoding := 0, len(running)
		for _, r := range running {
			if r.left--; r.left > 0 {
				still = append(still, r)
			} else {
				decoding, rows = decoding-1, append(rows, fmt.Sprintf(`{"id":%q,"scheduled":1,"new":1,"finish":"stop"}`, r.id))
			}
		}
		for ; next <= now && next < length.Seconds(); next += random.ExpFloat64() / 50 {
			given := fmt.Sprintf("chatcmpl-%016x", random.Uint64())
			r := request{fmt.Sprintf("%s-%08x", given, random.Uint32()), 100 + random.IntN(1500), 10 + random.IntN(200)}
			fmt.Fprintf(w, `{"type":"arrive","t":%.9f,"id":%q,"aliases":[%q],"response_id":%[3]q,"prompt_tokens":%d,"max_tokens":1024,"operation":"chat","tenant":"team-%d"}`+"\n",
				next, r.id, given, r.prompt, random.IntN(8))
			fmt.Fprintf(w, `{"type":"queued","t":%.9f,"id":%q}`+"\n", next+(now-next)*random.Float64()/10, r.id)
			cached := random.IntN(r.prompt) / 16 * 16
			prefill, still = prefill+r.prompt-cached, append(still, r)
			rows = append(rows, fmt.Sprintf(`{"id":%q,"scheduled":%d,"cached":%d,"new":1}`, r.id, r.prompt-cached, cached))
		}
		planned := now + 0.0003*(1+random.Float64())
		end := now + (0.010+5e-5*float64(len(running))+1e-5*float64(prefill))*(1+0.02*random.NormFloat64())
		fmt.Fprintf(w, `{"type":"step","t_start":%.9f,"t_end":%.9f,"decoding":%d,"requests":[%s],"kv_usage":%g,"phases":[{"name":"schedule","t_start":%.9[1]f,"t_end":%.9[6]f},{"name":"forward","t_start":%.9[6]f,"t_end":%.9[7]f}]}`+"\n",
			now, end, decoding, strings.Join(rows, ","), float64(60*len(still)+random.IntN(60))/30000, planned, end-0.0002*random.Float64())
		running, now = still, end+0.0001*random.Float64()
		stepped(time.Duration(now * 1e9))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Dir, cmd.Env = dir, []string{childArgs + "=" + strings.Join(args, " ")}
	return cmd
}

// A cost is that of a command, in a process of its own.
type cost struct{ wall, cpu, megabytes float64 }

func costOf(b *testing.B, dir string, args ...string) cost {
	b.Helper()
	var log strings.Builder
	cmd, began := command(dir, args...), time.Now()
	cmd.Stderr = &log
	must(0, cmd.Start())
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for megabytes := 0.0; ; megabytes = max(megabytes, peakMegabytes(cmd)) {
		select {
		case <-time.After(5 * time.Millisecond):
		case err := <-done:
			if err != nil {
				b.Fatalf("%v: %v\n%s", args, err, &log)
			}
			return cost{time.Since(began).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), megabytes}
		}
	}
}

// peakMegabytes asks a running process, since getrusage would count this one's memory too.
func peakMegabytes(cmd *exec.Cmd) (kilobytes float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes * 1024 / 1e6
}

func bytesIn(path string) (total float64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			total += float64(must(entry.Info()).Size())
		}
		return nil
	})
	return total
}

const busyLength = 10 * time.Minute

// busyHistory replays ten busy minutes into the folder "history".
func busyHistory(b *testing.B, flags ...string) (dir string) {
	b.Helper()
	dir = b.TempDir()
	var events strings.Builder
	busyEngine(&events, busyLength, func(time.Duration) {})
	must(0, os.WriteFile(filepath.Join(dir, "events"), []byte(events.String()), 0o600))
	costOf(b, dir, append([]string{"replay", "events", "--history", "history"}, flags...)...)
	return dir
}

func BenchmarkHistoryAgainstJSON(b *testing.B) {
	dir := busyHistory(b, "--traces-out", "traces")
	compressed := must(os.Create(filepath.Join(dir, "traces.gz")))
	zipper := gzip.NewWriter(compressed)
	must(io.Copy(zipper, must(os.Open(filepath.Join(dir, "traces")))))
	must(0, zipper.Close())
	var ours, theirs float64
	for b.Loop() {
		ours, theirs = ours+costOf(b, dir, "explain", "history").cpu, theirs+costOf(b, dir, "explain", "traces").cpu
	}
	size := bytesIn(filepath.Join(dir, "history"))
	b.ReportMetric(size/bytesIn(compressed.Name()), "bytes/gzipped-JSON")
	b.ReportMetric(history.DefaultBytes/size*busyLength.Hours(), "hours/GiB")
	b.ReportMetric(ours/theirs, "explain-CPU/JSON")
}

func BenchmarkHistoryWhenFull(b *testing.B) {
	dir := busyHistory(b)
	var records []spans.Record
	var steps int64
	must(0, stored.Histories{filepath.Join(dir, "history")}.Read(b.Context(), sources.Filter{}, tracefile.Observer{}, func(e tracefile.Entry) {
		if s, ok := e.Record.(*spans.Step); ok {
			steps, e.Record = s.Number, new(*s)
		}
		records = append(records, e.Record)
	}))
	slices.SortStableFunc(records, func(a, b spans.Record) int {
		_, _, first := spans.Extent(a)
		_, _, second := spans.Extent(b)
		return first.Compare(second)
	})
	const period = busyLength + 10*time.Second
	copier, rounds := historyfile.NewCopier(filepath.Join(dir, "full")), int(history.DefaultBytes/bytesIn(filepath.Join(dir, "history")))
	var wanted string
	for round := range rounds {
		for _, record := range records {
			switch r := record.(type) {
			case *spans.Request:
				moveRequest(r, period, steps, round)
				if round == rounds/2 {
					wanted = r.Aliases[0]
				}
			case *spans.Step:
				r.Number, r.Start, r.End = r.Number+steps, r.Start.Add(period), r.End.Add(period)
				for i := range r.Phases {
					r.Phases[i].Start = r.Phases[i].Start.Add(period)
				}
			default:
				continue
			}
			must(0, copier.Add(historyfile.Process{Host: "h"}, record))
		}
	}
	must(0, copier.Flush())
	middle := time.Unix(busyOrigin, 0).UTC().Add(period * time.Duration(rounds/2))
	for b.Loop() {
		for name, flags := range map[string][]string{
			"since": {"--since", middle.Format(time.RFC3339), "--until", middle.Add(5 * time.Minute).Format(time.RFC3339)}, "request": {"--request", wanted}, "all": nil,
		} {
			c := costOf(b, dir, append([]string{"explain", "full"}, flags...)...)
			b.ReportMetric(c.wall, name+"-s")
			b.ReportMetric(c.cpu, name+"-CPU-s")
			b.ReportMetric(c.megabytes, name+"-MB")
		}
	}
	b.ReportMetric(bytesIn(filepath.Join(dir, "full"))/(1<<20), "MiB")
}

// moveRequest makes a request into the one of the next round.
func moveRequest(r *spans.Request, by time.Duration, steps int64, round int) {
	for _, t := range []*time.Time{&r.Arrived, &r.Queued, &r.Scheduled, &r.FirstToken, &r.LastToken, &r.Finished, &r.Ended, &r.WorstGap.Ended} {
		*t = t.Add(by)
	}
	for _, number := range []*int64{&r.Steps[0].First, &r.Steps[0].Last, &r.FirstStep.Number, &r.FirstTokenStep.Number, &r.WorstGap.Step.Number} {
		*number += steps
	}
	prefix := fmt.Sprintf("chatcmpl-%03x", round)
	r.ID, r.Aliases[0] = prefix+r.ID[len(prefix):], prefix+r.Aliases[0][len(prefix):]
}

// BenchmarkHistoryInIngest feeds two ingests at once, in real time, for as long as a file takes to fill.
func BenchmarkHistoryInIngest(b *testing.B) {
	const length = 100 * time.Second
	for b.Loop() {
		dir := must(os.MkdirTemp("", ""))
		var ingests []*exec.Cmd
		var conns []io.Writer
		for _, history := range []string{"on", "off"} {
			cmd := command(dir, "ingest --metrics-addr 127.0.0.1:0 --socket", history+".sock", "--history", history)
			must(0, cmd.Start())
			time.Sleep(2 * time.Second)
			ingests, conns = append(ingests, cmd), append(conns, must(net.Dial("unix", filepath.Join(dir, history+".sock"))))
		}
		out, began := bufio.NewWriter(io.MultiWriter(conns...)), time.Now()
		busyEngine(out, length, func(at time.Duration) {
			time.Sleep(time.Until(began.Add(at)))
			must(0, out.Flush())
		})
		b.ReportMetric(peakMegabytes(ingests[0])-peakMegabytes(ingests[1]), "MB-more")
		var cpu [2]time.Duration
		for i, cmd := range ingests {
			must(0, conns[i].(net.Conn).Close())
			must(0, cmd.Process.Signal(syscall.SIGTERM))
			must(0, cmd.Wait())
			cpu[i] = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		}
		b.ReportMetric(100*float64(cpu[0]-cpu[1])/float64(time.Since(began)), "%core-more")
		must(0, os.RemoveAll(dir))
	}
}
