//go:build soak && linux

package soak

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// TestHistory has two writers share a small history. One is killed again and again, and
// the other's disk is full for a while.
func TestHistory(t *testing.T) {
	t.Parallel()
	const bound = 1_000_000
	dir := t.TempDir()
	history, otelllm := filepath.Join(dir, "history"), harness.Build(t, "cmd/otelllm")
	var engines sync.WaitGroup
	serve := func(ctx context.Context, name string, requests *int) *server {
		socket := filepath.Join(dir, name)
		s := start(t, []string{"ingest", "--socket", socket, "--history", history, "--history-size", strconv.Itoa(bound)})
		harness.Eventually(t, "the socket takes connections", func() error { return dial(socket) })
		engines.Go(func() { *requests = engine(socket)(ctx) })
		return s
	}
	// watch checks the bound for a while, and then that every file can be read.
	watch := func(length time.Duration) {
		for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
			var size int64
			_ = filepath.WalkDir(history, func(path string, _ fs.DirEntry, _ error) error {
				if info, err := os.Stat(path); err == nil && strings.HasSuffix(path, ".parquet") {
					size += info.Size()
				}
				return nil
			})
			// A walk is no snapshot: it may count both a file that is then deleted and the one that this made room for.
			if size > bound*5/4 {
				t.Fatalf("the history takes %d bytes", size)
			}
		}
		if out, err := harness.Command(otelllm, nil, "explain", history).CombinedOutput(); err != nil || strings.Contains(string(out), "was left out") {
			t.Fatalf("explain: %v\n%s", err, out)
		}
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var requests int
	steady := serve(ctx, "steady", &requests)
	for round := range 4 {
		if round == 1 {
			steady.limit(unix.RLIMIT_FSIZE, 1000)
		}
		killing, kill := context.WithCancel(ctx)
		victim := serve(killing, "victim"+strconv.Itoa(round), new(int))
		watch(max(*length/5, 4*time.Second))
		_ = victim.stop(syscall.SIGKILL)
		kill()
		steady.limit(unix.RLIMIT_FSIZE, unix.RLIM_INFINITY)
		watch(0)
	}
	stop()
	engines.Wait()
	harness.Eventually(t, "every request is counted", func() error {
		if got := steady.scrape()("otelllm_requests_total", `"stop"`); got != requests {
			return fmt.Errorf("%d of %d", got, requests)
		}
		return nil
	})
	steady.must(steady.stop(syscall.SIGTERM))
	if n := strings.Count(steady.log.String(), "the history"); n != 1 {
		t.Errorf("a full disk cost %d warnings:\n%s", n, steady.log.String())
	}
	watch(100 * time.Millisecond)
}
