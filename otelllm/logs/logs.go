// Package logs has two sinks that write to log/slog: [Engines], a periodic line
// about each engine, and [Requests], a line for each request.
//
//	tel, err := setup.New(ctx, setup.WithSinks(logs.NewEngines(logger, 10*time.Second)))
//
// The lines are written by a goroutine of their own, so a blocked log never holds
// up an engine. If 4,096 lines are waiting, further ones are dropped, and a
// warning says how many. Package setup flushes both sinks at shutdown.
package logs

import (
	"cmp"
	"log/slog"

	"github.com/otelllm/otelllm-go/internal/text/asynclog"
)

func background(logger *slog.Logger) *asynclog.Handler {
	const maxWaiting = 4096
	return asynclog.New(cmp.Or(logger, slog.Default()).Handler(), maxWaiting)
}
