//go:build soak && linux

package soak

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// A server is one process of the proxy or of ingest.
type server struct {
	*testing.T
	cmd     *exec.Cmd
	metrics string
	// log is not a file, which the full disk would stop. Read it only after wait.
	log bytes.Buffer
}

func start(t *testing.T, args []string) *server {
	t.Helper()
	addr := harness.FreeAddr(t)
	s := &server{T: t, metrics: "http://" + addr}
	// Small batches keep lines shorter than the soak's small files. A small recorder is soon
	// full, and from then on memory must be flat.
	s.cmd = harness.Command(harness.Build(t, "cmd/otelllm"), []string{"OTEL_BSP_MAX_EXPORT_BATCH_SIZE=64"}, append(args, "--metrics-addr", addr, "--recorder-size", "256KiB")...)
	s.cmd.Stderr = &s.log
	s.must(s.cmd.Start())
	t.Cleanup(func() {
		_ = s.stop(syscall.SIGKILL) // if the test has failed before its own stop
		if t.Failed() {
			t.Logf("the end of the log:\n%s", s.log.Bytes()[max(0, s.log.Len()-4096):])
		}
	})
	s.limit(unix.RLIMIT_DATA, memoryCap)
	harness.Eventually(t, "the server is up", func() error { _, err := harness.Get(s.metrics + "/healthz"); return err })
	return s
}

func (s *server) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *server) limit(resource int, to uint64) {
	var limit unix.Rlimit
	s.must(unix.Prlimit(s.cmd.Process.Pid, resource, nil, &limit))
	limit.Cur = min(to, limit.Max)
	s.must(unix.Prlimit(s.cmd.Process.Pid, resource, &limit, nil))
}

func (s *server) stop(signal os.Signal) error {
	_ = s.cmd.Process.Signal(signal) // which fails only if it has ended, as Wait will say
	return s.cmd.Wait()
}

// memory is the resident size in MiB, or the highest so far.
func (s *server) memory(field string) float64 {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(s.cmd.Process.Pid) + "/status")
	s.must(err)
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		s.Fatal("the server has died")
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB / 1024
}

// scrape returns a function that adds up the series of a name that hold some text.
func (s *server) scrape() func(name, holding string) int {
	text, err := harness.Get(s.metrics + "/metrics")
	s.must(err)
	return func(name, holding string) (sum int) {
		for line := range strings.Lines(string(text)) {
			if words := strings.Fields(line); strings.HasPrefix(line, name) && strings.Contains(line, holding) {
				value, _ := strconv.ParseFloat(words[len(words)-1], 64)
				sum += int(value)
			}
		}
		return sum
	}
}
