package otelllm_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// A racer is a request that its handler and the scheduler both report on.
type racer struct {
	ctx          context.Context
	handle       *otelllm.Request
	prompt, want int
	// tokens has room for the whole reply, and is closed after the last token.
	tokens chan struct{}
	// The rest is the scheduler's.
	sent       int
	finishedBy string
}

// schedule sends each token to its handler before the step that made it has ended,
// so that the handler's Finish and End race with the step's.
func schedule(engine *otelllm.Engine, arrivals <-chan *racer, random *rand.Rand) {
	var batch, all []*racer
	for {
		if len(batch) == 0 {
			r, open := <-arrivals
			if !open {
				return
			}
			batch = append(batch, r)
		}
		for len(arrivals) > 0 {
			batch = append(batch, <-arrivals)
		}
		step := engine.StartStep()
		batch = slices.DeleteFunc(batch, func(r *racer) bool { return r.ctx.Err() != nil })
		short := random.IntN(2) == 0
		if short {
			step.DecodeRest()
			for _, r := range all {
				if !slices.Contains(batch, r) {
					step.PassOver(r.handle)
				}
			}
		}
		for _, r := range batch {
			if r.sent == 0 {
				step.Schedule(r.handle, r.prompt)
				all = append(all, r)
			} else if !short {
				step.Schedule(r.handle, 1)
			}
		}
		random.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
		batch = slices.DeleteFunc(batch, func(r *racer) bool {
			if r.sent == 0 || !short {
				step.Output(r.handle, 1)
			}
			r.tokens <- struct{}{}
			if r.sent++; r.sent < r.want {
				return false
			}
			if r.finishedBy == "step" {
				step.Finish(r.handle, otelllm.Stop)
			}
			close(r.tokens)
			return true
		})
		runtime.Gosched()
		step.End()
	}
}

func TestHandlersRaceWithAScheduler(t *testing.T) {
	const handlers, each = 16, 30
	// The rig's clock stands still, and this test wants the real one.
	g := rig.New(t, setup.WithEngineOptions(otelllm.WithClock(time.Now)))
	arrivals := make(chan *racer, handlers)
	var scheduler, clients sync.WaitGroup
	scheduler.Go(func() { schedule(g.Engine, arrivals, rand.New(rand.NewPCG(1, 1))) })

	served := make([][]*racer, handlers)
	for h := range handlers {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(2, uint64(h)))
			for range each {
				ctx, leave := context.WithCancel(t.Context())
				r := &racer{ctx: ctx, prompt: 1 + random.IntN(99), want: 1 + random.IntN(12)}
				r.tokens, r.finishedBy = make(chan struct{}, r.want), []string{"step", "handler", "nobody"}[random.IntN(3)]
				_, r.handle = g.Engine.StartRequest(ctx, otelllm.RequestInfo{PromptTokens: r.prompt, Tenant: r.finishedBy})
				r.handle.Queued()
				served[h] = append(served[h], r)
				arrivals <- r
				for range r.tokens {
					if r.handle.Stats(); r.finishedBy == "nobody" {
						break
					}
				}
				if r.finishedBy == "handler" {
					r.handle.Finish(otelllm.Length)
				}
				leave()
				r.handle.End()
			}
		})
	}
	for range 20 {
		for range g.Engine.OpenRequests() {
			runtime.Gosched()
		}
	}
	clients.Wait()
	close(arrivals)
	scheduler.Wait()

	want := rig.Samples{"vllm:num_requests_running": 0, "vllm:num_requests_waiting": 0, "otelllm_requests_started_total": handlers * each}
	outcomes := map[string]spans.Outcome{"step": spans.Stop, "handler": spans.Length, "nobody": spans.Abort}
	for _, r := range slices.Concat(served...) {
		stats := r.handle.Stats()
		checkSums(t, stats)
		if stats.Outcome != outcomes[r.finishedBy] || stats.OutputTokens.Value != r.sent {
			t.Errorf("finished by %s, it is %q with %d tokens, and %d were sent", r.finishedBy, stats.Outcome, stats.OutputTokens.Value, r.sent)
		}
		want["otelllm_requests_total{outcome="+string(outcomes[r.finishedBy])+"}"]++
		want["vllm:prompt_tokens_total"] += float64(r.prompt)
		want["vllm:generation_tokens_total"] += float64(r.sent)
		want["vllm:inter_token_latency_seconds_count"] += float64(r.sent - 1)
	}
	g.Want(want)
	if misuse := rig.Read(t, g.Tel).Matching("otelllm_sdk_misuse_total"); len(misuse) > 0 {
		t.Errorf("there was misuse: %v", misuse)
	}
	g.CheckInvariant()
}
