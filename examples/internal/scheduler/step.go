package scheduler

import (
	"time"

	"github.com/otelllm/otelllm-go/semconv"
)

// step runs one batch. Every line that begins with "step" or "forward" is
// instrumentation, and the scheduler's loop needs no more than these.
func (s *Scheduler) step(sleep func(time.Duration)) {
	step := s.engine.StartStep()

	plan := s.schedule()
	for _, seq := range plan.preempted {
		step.Preempt(seq.Request)
	}
	// Most sequences compute one token and put out one. Only the others need naming.
	step.DecodeRest()
	for _, seq := range s.running[len(plan.batch):] {
		step.PassOver(seq.Request)
	}
	for _, w := range plan.batch {
		if !w.decodes {
			step.Schedule(w.seq.Request, w.tokens)
		}
		if w.admitted {
			step.Cached(w.seq.Request, w.cached)
		}
	}

	forward := step.StartPhase(semconv.PhaseForward)
	sleep(s.config.Model.forwardTime(plan.batch))
	forward.End()

	outputs := s.advance(plan)
	for _, w := range outputs {
		if !w.decodes {
			step.Output(w.seq.Request, 1)
		}
		if w.seq.finished() {
			step.Finish(w.seq.Request, w.seq.Ending)
		}
	}
	step.KVUsage(s.cache.usage())
	step.End()

	// After End, so that a request's stats are complete when its last token is sent.
	for _, w := range outputs {
		w.seq.OnToken(w.seq.generated)
	}
}
