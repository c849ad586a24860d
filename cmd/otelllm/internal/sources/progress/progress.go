// Package progress tells a person who is waiting how the work goes.
package progress

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

const (
	interval  = 200 * time.Millisecond
	clearLine = "\r\x1b[K"
)

// Count returns a function that adds to a count and, if w is a terminal, now and then shows
// it, as in "Read 7 spans…". Any goroutine may call it. Call erase before writing to w.
func Count(w io.Writer, verb, noun string) (add func(int), erase func()) {
	var mu sync.Mutex
	total, last, shown, watched := 0, time.Now(), false, human.IsTerminal(w)
	add = func(n int) {
		mu.Lock()
		defer mu.Unlock()
		total += n
		if watched && time.Since(last) >= interval {
			fmt.Fprint(w, clearLine, verb, " ", human.Of(total, noun), "…")
			shown, last = true, time.Now()
		}
	}
	return add, func() {
		if shown {
			fmt.Fprint(w, clearLine)
		}
		shown = false
	}
}

// Observe returns an observer that writes warnings to w, and a [Count] of spans.
func Observe(w io.Writer) (observer tracefile.Observer, erase func()) {
	observer.Progress, erase = Count(w, "Read", "span")
	observer.Warn = func(err error) {
		erase()
		fmt.Fprintln(w, "warning:", err)
	}
	return observer, erase
}
