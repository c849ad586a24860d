package tuning

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// Progress returns a function that counts replays and now and then shows the
// count: in place on a terminal, and elsewhere as a line. Any goroutine may call it.
// Call done to erase the count.
func Progress(w io.Writer) (count, done func()) {
	interval, start, end := 5*time.Second, "", "\n"
	if human.IsTerminal(w) {
		interval, start, end = 200*time.Millisecond, "\r\x1b[K", ""
	}
	var mu sync.Mutex
	total, last := 0, time.Now()
	count = func() {
		mu.Lock()
		defer mu.Unlock()
		if total++; time.Since(last) >= interval {
			fmt.Fprint(w, start, "Replayed the traffic ", human.Of(total, "time"), "…", end)
			last = time.Now()
		}
	}
	return count, func() { fmt.Fprint(w, start) }
}
