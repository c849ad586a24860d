// Package progress tells a person who is waiting how the reading of traces goes.
package progress

import (
	"fmt"
	"io"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/internal/tracefile"
)

const (
	interval  = 200 * time.Millisecond
	clearLine = "\r\x1b[K"
)

// Observe returns an observer that writes warnings to w and, if w is a terminal,
// a running count of spans. Call done to erase the count.
func Observe(w io.Writer) (observer tracefile.Observer, done func()) {
	shown := false
	done = func() {
		if shown {
			fmt.Fprint(w, clearLine)
		}
		shown = false
	}
	observer.Warn = func(err error) {
		done()
		fmt.Fprintln(w, "warning:", err)
	}
	if human.IsTerminal(w) {
		total, last := 0, time.Now()
		observer.Progress = func(spans int) {
			if total += spans; time.Since(last) >= interval {
				fmt.Fprint(w, clearLine, "Read ", human.Of(total, "span"), "…")
				shown, last = true, time.Now()
			}
		}
	}
	return observer, done
}
