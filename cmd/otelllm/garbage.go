package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector is GOGC with a least size of the heap, below which collecting would cost more
// time than the memory is worth. It sets the pace anew after each collection, until ctx is done.
func paceCollector(ctx context.Context, percent, floor uint64) {
	if ctx.Err() != nil {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// The runtime takes a heap of under 4 MiB to be that large.
	debug.SetGCPercent(int(max(100+percent, 100*floor/max(live[0].Value.Uint64(), 4<<20)) - 100))
	runtime.AddCleanup(new(*byte), func(ctx context.Context) { paceCollector(ctx, percent, floor) }, ctx)
}
