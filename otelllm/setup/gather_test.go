package setup

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

func TestGathererPassesOnEverySpanInOrder(t *testing.T) {
	const queueSize, limit = 32, 4
	for name, c := range map[string]struct {
		ended, atOnce int
		then          func(*gatherer) error
	}{
		"after a while": {1, 0, func(*gatherer) error { time.Sleep(gatherFor); return nil }},
		"at its limit":  {limit, limit, func(*gatherer) error { return nil }},
		"at a flush":    {limit + 1, limit, func(g *gatherer) error { return g.ForceFlush(context.Background()) }},
		"at shutdown":   {limit - 1, 0, func(g *gatherer) error { return g.Shutdown(context.Background()) }},
	} {
		for _, mayWait := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					next := tracetest.NewSpanRecorder()
					g := newGatherer(next, queueSize, mayWait)
					time.Sleep(2 * gatherFor) // The clock is the bubble's. The first timer has now run out.
					var want []string
					for i := range c.ended {
						want = append(want, strconv.Itoa(i))
						g.OnEnd(tracetest.SpanStub{Name: want[i]}.Snapshot())
					}
					if got := len(next.Ended()); got != c.atOnce {
						t.Errorf("%d spans were passed on at once, want %d", got, c.atOnce)
					}
					if err := c.then(g); err != nil {
						t.Fatal(err)
					}
					synctest.Wait()
					if !slices.EqualFunc(next.Ended(), want, func(s sdktrace.ReadOnlySpan, name string) bool { return s.Name() == name }) {
						t.Errorf("got %d spans, want %v in order", len(next.Ended()), want)
					}
				})
			})
		}
	}
}
