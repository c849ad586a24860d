package probe

import (
	"runtime"
	"testing"
	"testing/fstest"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

func file(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

// reported polls once, and returns the time reported for a reason.
func reported(p *poller, now time.Time, want spans.Reason) (total time.Duration) {
	p.poll(now, func(reason spans.Reason, start, end time.Time) {
		if reason == want {
			total += end.Sub(start)
		}
	})
	return total
}

func TestThrottlingIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		groups, dir, limitFile, limit, stat string
		want                                time.Duration
	}{
		"version 2":           {"0::/pod/app\n", "sys/fs/cgroup/pod/app/", "cpu.max", "50000 100000\n", "nr_throttled 9\nthrottled_usec 60000\n", interval},
		"a limit further up":  {"0::/pod/app\n", "sys/fs/cgroup/pod/", "cpu.max", "50000 100000\n", "throttled_usec 60000\n", interval},
		"version 1":           {"5:memory:/x\n4:cpu,cpuacct:/docker/1\n", "sys/fs/cgroup/cpu/", "cpu.cfs_quota_us", "50000\n", "throttled_time 60000000\n", interval},
		"hardly throttled":    {"0::/\n", "sys/fs/cgroup/", "cpu.max", "50000 100000\n", "throttled_usec 900\n", 0},
		"no limit":            {"0::/\n", "sys/fs/cgroup/", "cpu.max", "max 100000\n", "throttled_usec 60000\n", 0},
		"outside our cgroups": {"0::/../other\n", "sys/fs/other/", "cpu.max", "50000 100000\n", "throttled_usec 60000\n", 0},
	} {
		root := fstest.MapFS{"proc/self/cgroup": file(c.groups), c.dir + c.limitFile: file(c.limit), c.dir + "cpu.stat": file("throttled_usec 0\n")}
		start := time.Now()
		p := newPoller(root, start)
		root[c.dir+"cpu.stat"] = file(c.stat)
		if got := reported(p, start.Add(interval), spans.ReasonCPU); got != c.want {
			t.Errorf("%s: %v is reported, want %v", name, got, c.want)
		}
		if got := reported(p, start.Add(2*interval), spans.ReasonCPU); got != 0 {
			t.Errorf("%s: %v is reported a second time", name, got)
		}
	}
}

func TestCollectionIsReported(t *testing.T) {
	start := time.Now()
	p := newPoller(fstest.MapFS{}, start)
	runtime.GC()
	if got := reported(p, time.Now(), spans.ReasonGC); got <= 0 || got > time.Since(start) {
		t.Errorf("%v of pauses is reported within %v", got, time.Since(start))
	}
}
