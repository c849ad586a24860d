package otelllm

import (
	"cmp"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxStages is the number of bits in Request.openStages.
	maxStages = 64
	maxPhases = 128
	unnamed   = "unnamed"
)

// A Stage is a named part of a request's work. It becomes a child span, and a
// sample in otelllm_stage_duration_seconds. The zero Stage does nothing.
type Stage struct {
	request *Request
	index   int
}

// StartStage starts a stage, with one of the Stage names in package semconv or
// the engine's own. A request holds 64 stages; more are counted as dropped. One
// that is still open ends with the request.
func (r *Request) StartStage(name string, opts ...CallOption) Stage {
	if r == nil {
		return Stage{}
	}
	e := r.engine
	e.mu.Lock()
	defer e.unlock()
	index := len(r.rec.Stages)
	if !r.rec.Ended.IsZero() {
		return Stage{}
	}
	if index == maxStages {
		e.drop(dropStages)
		return Stage{}
	}
	at := max(e.at(opts), r.arrived)
	r.seen = max(r.seen, at)
	r.rec.Stages = append(r.rec.Stages, spans.Interval{Name: cmp.Or(bounded.Text(name), unnamed), Start: r.wall(at)})
	r.openStages |= 1 << index
	return Stage{request: r, index: index}
}

// End ends the stage.
func (s Stage) End(opts ...CallOption) {
	r := s.request
	if r == nil {
		return
	}
	r.engine.mu.Lock()
	defer r.engine.unlock()
	if r.openStages&(1<<s.index) != 0 {
		r.openStages &^= 1 << s.index
		stage := &r.rec.Stages[s.index]
		stage.Duration = r.wall(r.engine.at(opts)).Sub(stage.Start)
	}
}

// endedStages removes the open stages from a copy of the request's.
func (r *Request) endedStages(stages []spans.Interval) []spans.Interval {
	ended := stages[:0]
	for i, stage := range stages {
		if r.openStages&(1<<i) == 0 {
			ended = append(ended, stage)
		}
	}
	return ended
}

// closeStages ends the open stages, and keeps all inside the request's span.
func (r *Request) closeStages() {
	for i := range r.rec.Stages {
		if r.openStages&(1<<i) != 0 {
			r.rec.Stages[i].Duration = stillOpen
		}
	}
	r.openStages = 0
	r.rec.Stages = r.engine.fit(r.rec.Stages, r.rec.Arrived, r.rec.Ended)
}
