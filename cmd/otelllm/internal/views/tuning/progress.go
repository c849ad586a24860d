package tuning

import (
	"fmt"
	"io"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// Progress returns a function that counts replays and now and then shows the
// count: in place on a terminal, and elsewhere as a line. Call done to erase it.
func Progress(w io.Writer) (add func(replays int), done func()) {
	interval, start, end := 5*time.Second, "", "\n"
	if human.IsTerminal(w) {
		interval, start, end = 200*time.Millisecond, "\r\x1b[K", ""
	}
	total, last := 0, time.Now()
	add = func(replays int) {
		if total += replays; time.Since(last) >= interval {
			fmt.Fprint(w, start, "Replayed the traffic ", human.Of(total, "time"), "…", end)
			last = time.Now()
		}
	}
	return add, func() { fmt.Fprint(w, start) }
}
