package otelllm

import "github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"

// Withdraw takes back a request that has not begun to run, as if it had never
// arrived: it leaves the gauges, and has no outcome, record or span. It is for a
// request that was shown in this engine's queue, and is reported again by the
// engine that serves it.
func (r *Request) Withdraw() {
	if !r.lock() {
		return
	}
	e := r.engine
	defer e.unlock()
	if r.life.Allows(lifecycle.Withdraw) && r.parent == nil {
		r.causes.Close(r.present(r.latest()), true)
		r.apply(lifecycle.Withdraw, r.latest())
		e.roster.remove(r)
	}
}
