// Package probe polls what can hold up a whole Go process: the collector's pauses, and
// the throttling of its cgroup's CPU quota.
package probe

import (
	"context"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// interval is the period of the kernel's CPU quota, by default.
const interval = 100 * time.Millisecond

// A Report takes a time in which the process was held up.
type Report func(reason spans.Reason, start, end time.Time)

// Watch polls until ctx is done.
func Watch(ctx context.Context, report Report) {
	p := newPoller(os.DirFS("/"), time.Now())
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			p.poll(time.Now(), report)
		}
	}
}

type poller struct {
	polled time.Time
	gc     debug.GCStats
	// quota is nil if the process has none.
	quota *quota
}

func newPoller(root fs.FS, now time.Time) *poller {
	p := &poller{polled: now, quota: findQuota(root)}
	debug.ReadGCStats(&p.gc)
	return p
}

func (p *poller) poll(now time.Time, report Report) {
	seen := p.gc.NumGC
	debug.ReadGCStats(&p.gc)
	for i := range min(int(p.gc.NumGC-seen), len(p.gc.Pause)) {
		// The runtime gives wall times, and the engine goes by the monotonic clock.
		end := now.Add(p.gc.PauseEnd[i].Sub(now))
		report(spans.ReasonGC, end.Add(-p.gc.Pause[i]), end)
	}
	// The kernel does not say when in the interval it throttled. A short time is no
	// reason for whatever else happened in it.
	if p.quota != nil && p.quota.newlyThrottled() > now.Sub(p.polled)/10 {
		report(spans.ReasonCPU, p.polled, now)
	}
	p.polled = now
}
