package probe

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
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
			text, _ := fs.ReadFile(root, path.Join(dir, limit)) // A missing file is no limit.
			if isLimit.Match(text) {
				q := &quota{root: root, stat: path.Join(dir, "cpu.stat")}
				q.newlyThrottled()
				return q
			}
		}
	}
	return nil
}

var (
	// A limit is a positive number, and not "max" or -1.
	isLimit = regexp.MustCompile(`^[1-9]`)
	// Version 2 counts microseconds, and version 1 nanoseconds.
	throttledLine = regexp.MustCompile(`(?m)^throttled_(usec|time) (\d+)`)
	units         = map[string]time.Duration{"usec": time.Microsecond, "time": time.Nanosecond}
)

// newlyThrottled returns how long the cgroup was throttled since the last call.
func (q *quota) newlyThrottled() time.Duration {
	before := q.throttled
	text, _ := fs.ReadFile(q.root, q.stat) // Without the file there is no news.
	if line := throttledLine.FindStringSubmatch(string(text)); line != nil {
		count, _ := strconv.ParseInt(line[2], 10, 64) // They are digits.
		q.throttled = time.Duration(count) * units[line[1]]
	}
	return q.throttled - before
}
