package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// A cost is what one step takes.
type cost struct {
	cpu                time.Duration
	allocations, bytes float64
}

// cpuTime is that of the whole process, so it includes the garbage collector and
// the exporter's goroutine.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure runs a new contender for about the given time, once it is in its
// steady state.
func measure(c contender, length time.Duration) cost {
	defer c.close()
	for range 2 * outputTokens {
		c.step()
	}
	c.flush()
	runtime.GC()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	steps, start := 0, cpuTime()
	for deadline := time.Now().Add(length); time.Now().Before(deadline); steps += outputTokens {
		for range outputTokens {
			c.step()
		}
	}
	c.flush()
	cpu := cpuTime() - start
	runtime.ReadMemStats(&after)
	return cost{
		cpu:         cpu / time.Duration(steps),
		allocations: float64(after.Mallocs-before.Mallocs) / float64(steps),
		bytes:       float64(after.TotalAlloc-before.TotalAlloc) / float64(steps),
	}
}

// An entrant makes a contender for each round.
type entrant struct {
	name string
	new  func() contender
}

func printHeading(l load) {
	fmt.Printf("\n%-24v %10s %12s %10s\n", l, "CPU/step", "allocations", "bytes")
}

// compare runs two contenders back to back, many times, so that a slow spell of
// the machine falls on both. It prints the round with the median ratio, and returns that.
func compare(rounds int, length time.Duration, ours, baseline entrant) float64 {
	type round struct{ ours, baseline cost }
	ratio := func(r round) float64 { return float64(r.ours.cpu) / float64(r.baseline.cpu) }
	results := make([]round, rounds)
	for i := range results {
		results[i] = round{measure(ours.new(), length), measure(baseline.new(), length)}
	}
	slices.SortFunc(results, func(a, b round) int { return cmp.Compare(ratio(a), ratio(b)) })
	const line = "  %-22s %10v %12.1f %10.0f"
	r := results[rounds/2]
	fmt.Printf(line+"  %.2f of the next\n", ours.name, r.ours.cpu, r.ours.allocations, r.ours.bytes, ratio(r))
	fmt.Printf(line+"\n", baseline.name, r.baseline.cpu, r.baseline.allocations, r.baseline.bytes)
	return ratio(r)
}
