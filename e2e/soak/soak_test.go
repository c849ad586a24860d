//go:build soak && linux

package soak

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelllm/otelllm-go/e2e/harness"
	"github.com/otelllm/otelllm-go/internal/text/lines"
)

var length = flag.Duration("length", 30*time.Second, "how long each server is under load")

const (
	memoryCap = 512 << 20
	fileSize  = 300_000
	fileTotal = 1_100_000

	traces, events = "traces.jsonl", "events.jsonl"
)

func TestProxy(t *testing.T) {
	t.Parallel()
	addr := harness.FreeAddr(t)
	soak(t, t.TempDir(), clients(addr), []string{traces}, "proxy", "--listen", addr, "--upstream", streamingServer(t))
}

func TestIngest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	socket := filepath.Join(dir, "s")
	soak(t, dir, engine(socket), []string{traces, events}, "ingest", "--socket", socket, "--events-out", filepath.Join(dir, events))
}

// soak runs a server twice over the same files: until it is killed under load, and
// then to an orderly end, at which the counts must add up.
func soak(t *testing.T, dir string, traffic load, outputs []string, args ...string) {
	args = append(args, "--traces-out", filepath.Join(dir, traces), "--rotate-size", strconv.Itoa(fileSize), "--rotate-total", strconv.Itoa(fileTotal))
	// A small history has small files, which are held in memory until they are full.
	args = append(args, "--history", t.TempDir(), "--history-size", "2MiB")
	d := &disk{T: t, dir: dir, archive: t.TempDir(), outputs: outputs}

	s := start(t, args)
	d.under(s, traffic, *length/8, func(tenth int) {
		if tenth == 9 {
			s.must(s.cmd.Process.Kill())
		}
	})
	_ = s.stop(syscall.SIGKILL)
	before, _ := d.spans()

	s = start(t, args)
	var memory []float64
	requests := d.under(s, traffic, *length*7/8, func(tenth int) {
		switch memory = append(memory, s.memory("VmRSS")); tenth {
		case 1:
			s.limit(unix.RLIMIT_FSIZE, 1000) // a write past it fails in mid-line, as on a full disk
		case 2:
			s.limit(unix.RLIMIT_FSIZE, unix.RLIM_INFINITY)
		case 3:
			d.moveAway()
			fallthrough
		case 5:
			s.must(s.cmd.Process.Signal(syscall.SIGHUP))
		}
	})
	var produced, exported, lost int
	harness.Eventually(t, "every request and span is counted", func() error {
		d.watch()
		s.must(s.cmd.Process.Signal(syscall.SIGHUP))
		time.Sleep(time.Second) // for spans that end with the engine's connection
		sum, before := s.scrape(), produced
		produced, exported = sum("otelllm_sdk_spans_produced_total", ""), sum("otelllm_sdk_spans_total", `"exported"`)
		lost = sum("otelllm_sdk_spans_total", `"queue_full"`) + sum("otelllm_sdk_spans_total", `"export_failed"`)
		if stopped := sum("otelllm_requests_total", `"stop"`); stopped != requests || produced != exported+lost || produced != before {
			return fmt.Errorf("%d of %d requests; %d spans produced, %d exported, %d lost", stopped, requests, produced, exported, lost)
		}
		return nil
	})
	peak := s.memory("VmHWM")
	// Ingest's status tells that its recording has a hole.
	if err := s.stop(syscall.SIGTERM); err != nil && !strings.Contains(s.log.String(), "lines were not written") {
		t.Errorf("the server ended with %v", err)
	}

	written, told := d.spans()
	written -= before
	t.Logf("%d requests; %d spans produced, %d written, %d lost; memory %.0f MiB, at most %.0f; disk at most %d of %d bytes",
		requests, produced, written, lost, memory, peak, d.most, fileTotal)
	if written != produced || lost > 0 || !strings.Contains(s.log.String(), "file too large") {
		t.Error("the spans did not all outlast the full disk, or never met it")
	}
	if told != lost {
		t.Errorf("the files tell of %d lost spans, want %d", told, lost)
	}
	// The allowance is for garbage that is yet to be collected.
	if middle, end := slices.Max(memory[3:6]), slices.Min(memory[7:]); end > middle*1.15+8 {
		t.Errorf("memory grew from %.0f to %.0f MiB", middle, end)
	}
	d.checkFiles()
}

// A disk watches a server's files, and keeps links to them all, so that what is
// deleted can still be counted.
type disk struct {
	*testing.T
	dir, archive string
	outputs      []string
	// most is the most bytes that an output's files have taken.
	most int64
}

// under runs traffic for a time, and calls at as each tenth of that ends.
func (d *disk) under(s *server, traffic load, length time.Duration, at func(tenth int)) (requests int) {
	if slices.Contains(d.outputs, events) {
		harness.Eventually(d, "the socket takes connections", func() error { return dial(filepath.Join(d.dir, "s")) })
	}
	ctx, stop := context.WithCancel(s.Context())
	defer stop()
	done := make(chan int, 1)
	go func() { done <- traffic(ctx) }()
	start := time.Now()
	for tenth := range 10 {
		for time.Since(start) < length*time.Duration(tenth+1)/10 {
			d.watch()
			time.Sleep(10 * time.Millisecond)
		}
		at(tenth)
	}
	stop()
	return <-done
}

func glob(dir, pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(dir, pattern))
	return names
}

func (d *disk) watch() {
	for _, output := range d.outputs {
		size := int64(0)
		for _, name := range glob(d.dir, output+"*") {
			if info, err := os.Stat(name); err == nil {
				size += info.Size()
			}
			// On a full disk a rotated file stays uncompressed, and may be deleted so.
			if strings.HasSuffix(name, ".gz") || strings.HasSuffix(name, "-size") {
				_ = os.Link(name, filepath.Join(d.archive, filepath.Base(name))) // which it may have already
			}
		}
		if d.most = max(d.most, size); size > fileTotal {
			d.Fatalf("%s takes %d bytes, past the total of %d", output, size, fileTotal)
		}
	}
}

// moveAway does what logrotate does.
func (d *disk) moveAway() {
	for _, output := range d.outputs {
		harness.Eventually(d, output+" is moved", func() error {
			return os.Rename(filepath.Join(d.dir, output), filepath.Join(d.archive, output+"-moved"))
		})
	}
}

// every returns each file that an output has had, once. The server must have ended.
func (d *disk) every(output string) []string {
	d.watch()
	archived := func(name string) bool { return len(glob(d.archive, filepath.Base(name))) > 0 }
	left := slices.DeleteFunc(glob(d.dir, output+"*"), archived)
	return slices.DeleteFunc(append(glob(d.archive, output+"*"), left...), func(name string) bool {
		info, _ := os.Stat(name)
		return archived(name+".gz") || strings.HasSuffix(name, ".tmp") || info.Size() == 0
	})
}

var lossMark = regexp.MustCompile(`"otelllm.loss.reason","value":\{"stringValue":"(\w+)".*?"intValue":"(\d+)"`)

// spans counts those in whole lines, and those that marks say were lost, without the product's reader.
func (d *disk) spans() (n, lost int) {
	cut := 0
	for _, name := range d.every(traces) {
		src, err := lines.Open(name, 64<<20)
		if err != nil {
			d.Fatal(err)
		}
		for line, err := src.Next(); !errors.Is(err, io.EOF); line, err = src.Next() {
			if err != nil {
				d.Fatal(err)
			}
			if json.Valid(line) {
				n += strings.Count(string(line), `"startTimeUnixNano"`)
				for _, mark := range lossMark.FindAllStringSubmatch(string(line), -1) {
					n--
					if count, _ := strconv.Atoi(mark[2]); mark[1] == "export_failed" || mark[1] == "queue_full" {
						lost += count
					}
				}
			} else if cut++; cut > 1 {
				d.Errorf("%s has a cut line, and the kill explains only one", name)
			}
		}
		src.Close()
		if err := src.Damage(); err != nil {
			d.Errorf("%s: %v", name, err)
		}
	}
	return n, lost
}

// checkFiles gives the command each file alone, and each output as a whole.
func (d *disk) checkFiles() {
	for _, output := range d.outputs {
		all, left := d.every(output), glob(d.dir, output+"*")
		d.Logf("%s: %d files in all, %d left", output, len(all), len(left))
		if len(all) < 3 || output == traces && len(left) >= len(all)-1 {
			d.Errorf("the run was too short for %s to be rotated and pruned", output)
		}
		command := map[string]string{traces: "metrics", events: "replay"}[output]
		for _, name := range append(all, filepath.Join(d.dir, output)) {
			harness.Run(d, harness.Command(harness.Build(d, "cmd/otelllm"), nil, command, name))
		}
	}
}
