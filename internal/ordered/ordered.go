// Package ordered spreads work over the cores, and gives the results in order.
package ordered

import (
	"context"
	"iter"
)

// Map yields the result of work for each input, with about ahead of them under way at once.
// It stops when ctx is done, even if the inputs are blocked.
func Map[In, Out any](ctx context.Context, inputs iter.Seq[In], ahead int, work func(In) Out) iter.Seq[Out] {
	return func(yield func(Out) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pending := make(chan chan Out, ahead)
		go func() {
			defer close(pending)
			for input := range inputs {
				result := make(chan Out, 1)
				select {
				case pending <- result:
					go func() { result <- work(input) }()
				case <-ctx.Done():
					return
				}
			}
		}()
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case result, more := <-pending:
				if !more || !yield(<-result) {
					return
				}
			}
		}
	}
}
