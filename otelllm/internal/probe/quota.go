package probe

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// A quota is the CPU limit of the process's cgroup, or of one above it.
type quota struct {
	root fs.FS
	// stat is the path of the cgroup's cpu.stat.
	stat      string
	throttled time.Duration
}

// findQuota returns the nearest quota, or nil. In a container the path that the kernel
// gives may not exist, since the container's own cgroup is mounted as the root.
func findQuota(root fs.FS) *quota {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // Only Linux has it.
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, limit := "sys/fs/cgroup", "cpu.max"
		if slices.Contains(strings.Split(controllers, ","), "cpu") {
			mount, limit = "sys/fs/cgroup/cpu", "cpu.cfs_quota_us" // version 1
		} else if controllers != "" {
			continue
		}
		for dir := path.Join(mount, group); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			if isLimit(root, path.Join(dir, limit)) {
				q := &quota{root: root, stat: path.Join(dir, "cpu.stat")}
				q.newlyThrottled()
				return q
			}
		}
	}
	return nil
}

// isLimit reports whether a file begins with a positive number, and not "max" or -1.
func isLimit(root fs.FS, name string) bool {
	text, _ := fs.ReadFile(root, name) // A missing file is no limit.
	var microseconds int64
	_, err := fmt.Sscan(string(text), &microseconds)
	return err == nil && microseconds > 0
}

var throttledUnits = map[string]time.Duration{"throttled_usec": time.Microsecond, "throttled_time": time.Nanosecond}

// newlyThrottled returns how long the cgroup was throttled since the last call.
func (q *quota) newlyThrottled() time.Duration {
	before := q.throttled
	text, _ := fs.ReadFile(q.root, q.stat) // Without the file there is no news.
	for line := range strings.Lines(string(text)) {
		var name string
		var count int64
		_, err := fmt.Sscan(line, &name, &count)
		if unit := throttledUnits[name]; err == nil && unit > 0 {
			q.throttled = time.Duration(count) * unit
		}
	}
	return q.throttled - before
}
