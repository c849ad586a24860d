package otelllm_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
)

// Four shapes of engine. Each line that otelllm adds to one is marked with a plus.

type job struct {
	id           string
	prompt, left int
	computed     bool
}

func (j *job) nextChunk() int {
	if j.computed {
		return 1
	}
	j.computed = true
	return j.prompt
}

type tracked struct {
	*job
	req *otelllm.Request // +
}

func serialBatchLoop(ctx context.Context, engine *otelllm.Engine, jobs []*job) {
	var batch []tracked
	for _, j := range jobs {
		_, req := engine.StartRequest(ctx, otelllm.RequestInfo{ID: j.id, PromptTokens: j.prompt}) // +
		defer req.End()                                                                           // +
		req.Queued()                                                                              // +
		batch = append(batch, tracked{j, req})
	}
	for len(batch) > 0 {
		step := engine.StartStep() // +
		var next []tracked
		for _, t := range batch {
			step.Schedule(t.req, t.nextChunk()) // +
			step.Output(t.req, 1)               // +
			if t.left--; t.left > 0 {
				next = append(next, t)
			} else {
				step.Finish(t.req, otelllm.Length) // +
			}
		}
		step.End() // +
		batch = next
	}
}

// overlappingSteps plans a step while a worker goroutine runs the one before.
func overlappingSteps(ctx context.Context, engine *otelllm.Engine, jobs []*job) {
	type plan struct {
		members, last []tracked
		step          otelllm.Step // +
	}
	var batch []tracked
	for _, j := range jobs {
		_, req := engine.StartRequest(ctx, otelllm.RequestInfo{ID: j.id, PromptTokens: j.prompt}) // +
		defer req.End()                                                                           // +
		req.Queued()                                                                              // +
		batch = append(batch, tracked{j, req})
	}
	plans := make(chan plan, 2)
	var worker sync.WaitGroup
	worker.Go(func() {
		for p := range plans {
			for _, t := range p.members {
				p.step.Output(t.req, 1) // +
			}
			for _, t := range p.last {
				p.step.Finish(t.req, otelllm.Length) // +
			}
			p.step.End() // +
		}
	})
	for len(batch) > 0 {
		p := plan{members: batch}
		p.step = engine.StartStep() // +
		batch = nil
		for _, t := range p.members {
			p.step.Schedule(t.req, t.nextChunk()) // +
			if t.left--; t.left > 0 {
				batch = append(batch, t)
			} else {
				p.last = append(p.last, t)
			}
		}
		plans <- p
	}
	close(plans)
	worker.Wait()
}

func goroutinePerRequest(ctx context.Context, engine *otelllm.Engine, jobs []*job) {
	slots := make(chan struct{}, 2)
	var handlers sync.WaitGroup
	for _, j := range jobs {
		handlers.Go(func() {
			_, req := engine.StartRequest(ctx, otelllm.RequestInfo{ID: j.id, PromptTokens: j.prompt}) // +
			defer req.End()                                                                           // +
			req.Queued()                                                                              // +
			slots <- struct{}{}
			defer func() { <-slots }()
			req.Scheduled() // +
			for ; j.left > 0; j.left-- {
				req.Output(1) // +
			}
			req.Finish(otelllm.Length) // +
		})
	}
	handlers.Wait()
}

// severalTokensPerOutput drafts three tokens a step, of which two are accepted.
func severalTokensPerOutput(ctx context.Context, engine *otelllm.Engine, jobs []*job) {
	for _, j := range jobs {
		_, req := engine.StartRequest(ctx, otelllm.RequestInfo{ID: j.id, PromptTokens: j.prompt}) // +
		req.Queued()                                                                              // +
		for j.left > 0 {
			step := engine.StartStep() // +
			drafted, accepted := 0, 0
			if j.computed {
				drafted, accepted = 3, 2
			}
			tokens := min(accepted+1, j.left)
			step.Schedule(req, j.nextChunk()+drafted) // +
			step.Draft(req, drafted, accepted)        // +
			step.Output(req, tokens)                  // +
			if j.left -= tokens; j.left == 0 {
				step.Finish(req, otelllm.Length) // +
			}
			step.End() // +
		}
		req.End() // +
	}
}

func TestEngineShapesTakeADozenLines(t *testing.T) {
	source, err := os.ReadFile("shapes_test.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name        string
		run         func(context.Context, *otelllm.Engine, []*job)
		gaps, steps float64
	}{
		{"serialBatchLoop", serialBatchLoop, 18, 10},
		{"overlappingSteps", overlappingSteps, 18, 10},
		{"goroutinePerRequest", goroutinePerRequest, 18, 0},
		{"severalTokensPerOutput", severalTokensPerOutput, 6, 9},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			c.run(t.Context(), g.Engine, []*job{{id: "a", prompt: 10, left: 4}, {id: "b", prompt: 20, left: 7}, {id: "c", prompt: 30, left: 10}})
			g.Want(rig.Samples{
				"otelllm_requests_total{outcome=length}": 3, "vllm:prompt_tokens_total": 60, "vllm:generation_tokens_total": 21,
				"vllm:request_queue_time_seconds_count": 3, "vllm:request_prefill_time_seconds_count": 3,
				"vllm:inter_token_latency_seconds_count": c.gaps, "otelllm_steps_total{result=ok}": c.steps,
			})
			g.CheckInvariant()

			_, body, _ := strings.Cut(string(source), "\nfunc "+c.name)
			body, _, _ = strings.Cut(body, "\n}\n")
			if added := strings.Count(body, "// +"); added < 1 || added > 12 {
				t.Errorf("otelllm adds %d lines", added)
			}
		})
	}
}
