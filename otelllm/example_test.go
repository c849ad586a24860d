package otelllm_test

import (
	"context"
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// An engine with a scheduler reports its steps. The times are given here only
// to make the output the same each time.
func Example() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"})
	defer engine.Close()
	at := millis()

	_, chat := engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "chat", PromptTokens: 20}, at(0))
	defer chat.End()
	chat.Queued(at(0))
	step := engine.StartStep(at(1))
	step.Schedule(chat, 20)
	step.Output(chat, 1)
	step.End(at(15))

	_, summary := engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "summary", PromptTokens: 7900}, at(10))
	defer summary.End()
	summary.Queued(at(15))
	step = engine.StartStep(at(15))
	step.Schedule(chat, 1)
	step.Schedule(summary, 7900)
	step.Output(chat, 1)
	step.Finish(chat, otelllm.Stop)
	step.End(at(427))

	gap := chat.Stats().WorstGap
	culprit, _ := gap.Culprit()
	fmt.Printf("%v gap at token %d: step %d also prefilled %d tokens for %s\n", gap.Duration, gap.Token, gap.Step.Number, culprit.Tokens, culprit.ID)
	// Output: 412ms gap at token 2: step 2 also prefilled 7900 tokens for summary
}

// An engine without a scheduler lets each request report for itself.
func ExampleRequest_Output() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"})
	defer engine.Close()

	_, req := engine.StartRequest(context.Background(), otelllm.RequestInfo{PromptTokens: 20})
	defer req.End()
	req.Scheduled()
	for range 3 {
		req.Output(1)
	}
	req.Finish(otelllm.Length)

	stats := req.Stats()
	_, queued := stats.QueueTime()
	fmt.Println(stats.Outcome, stats.OutputTokens.Value, "tokens; queue time known:", queued)
	// Output: length 3 tokens; queue time known: false
}

func ExampleEngine_StartParent() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"})
	defer engine.Close()

	ctx, parent := engine.StartParent(context.Background(), otelllm.RequestInfo{ID: "r1", N: 2})
	defer parent.End()
	for _, id := range []string{"r1.0", "r1.1"} {
		_, sequence := engine.StartRequest(ctx, otelllm.RequestInfo{ID: id, PromptTokens: 20, Parent: parent})
		sequence.Output(1)
		sequence.Finish(otelllm.Stop)
		sequence.End()
		fmt.Println(sequence.Stats().ID, "of", sequence.Stats().ParentID)
	}
	// Output:
	// r1.0 of r1
	// r1.1 of r1
}

// millis gives times from now on, so that an example's output is the same each time.
func millis() func(time.Duration) otelllm.CallOption {
	start := time.Now()
	return func(ms time.Duration) otelllm.CallOption { return otelllm.At(start.Add(ms * time.Millisecond)) }
}

// With the engine's limits, a wait gets its cause, and with tenants, whose doing it was.
func ExampleEngineInfo() {
	engine, at := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b", MaxSequences: 1}), millis()
	defer engine.Close()
	_, essay := engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "essay", Tenant: "acme"}, at(0))
	_, chat := engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "chat", Tenant: "globex"}, at(0))
	essay.Queued(at(0))
	chat.Queued(at(0))

	var now time.Duration
	serve := func(req *otelllm.Request, tokens int) {
		for range tokens {
			step := engine.StartStep(at(now))
			step.Schedule(req, 1)
			step.Output(req, 1)
			now += 10
			step.End(at(now))
		}
		req.Finish(otelllm.Stop, at(now))
		req.End(at(now))
	}
	serve(essay, 90)
	serve(chat, 10)

	fmt.Println(chat.Stats().Summary())
	// Output: Took 1.00 s, of which 900 ms (90%) went to waiting for a free slot, one of them held by essay of tenant acme.
}

func ExampleRequest_Waiting() {
	engine, at := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"}), millis()
	defer engine.Close()
	_, req := engine.StartRequest(context.Background(), otelllm.RequestInfo{PromptTokens: 20}, at(0))
	req.Queued(at(0))
	req.Waiting(spans.CauseGrammar, at(0))

	step := engine.StartStep(at(300))
	step.Schedule(req, 20)
	step.Output(req, 1)
	step.Finish(req, otelllm.Stop)
	step.End(at(320))
	req.End(at(320))

	for _, delay := range req.Stats().Causes {
		fmt.Println(delay.Cause, delay.Time)
	}
	// Output:
	// grammar 300ms
	// own 20ms
}

func ExampleEngine_OpenRequests() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"})
	defer engine.Close()
	_, req := engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "r1"})
	defer req.End()
	req.Alias("chatcmpl-286")
	req.Queued()
	req.Waiting(spans.CauseRemoteKV)

	for open := range engine.OpenRequests() {
		fmt.Println(open.ID, open.Aliases, "waits for", open.WaitingFor)
	}
	// Output: r1 [chatcmpl-286] waits for remote_kv
}

// kernels prints what a profiler saw.
type kernels struct{}

func (kernels) Request(*spans.Request) {}
func (kernels) Step(s *spans.Step)     { fmt.Println(s.Profiled, s.Operators) }

func ExampleStep_Operator() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"}, otelllm.WithSinks(kernels{}))
	defer engine.Close()

	step := engine.StartStep()
	step.Operator("matmul", 6*time.Millisecond)
	step.Operator("attention", 3*time.Millisecond)
	step.Operator("matmul", 2*time.Millisecond)
	step.End()
	// Output: true [{matmul 8ms} {attention 3ms}]
}

// A step need name only the requests that do more than decode one token.
func ExampleStep_DecodeRest() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"})
	defer engine.Close()
	_, req := engine.StartRequest(context.Background(), otelllm.RequestInfo{PromptTokens: 512})
	defer req.End()

	step := engine.StartStep()
	step.Schedule(req, 512)
	step.Output(req, 1)
	step.End()
	for range 9 {
		step = engine.StartStep()
		step.DecodeRest()
		step.End()
	}

	fmt.Println(req.Stats().OutputTokens.Value)
	// Output: 10
}

// Evidence gives a slow step its reason, even the very first.
func ExampleEngine_Evidence() {
	engine, start := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"}), time.Now()
	defer engine.Close()
	_, req := engine.StartRequest(context.Background(), otelllm.RequestInfo{PromptTokens: 512}, otelllm.At(start))

	step := engine.StartStep(otelllm.At(start))
	step.Schedule(req, 512)
	engine.Evidence(otelllm.Evidence{Start: start, End: start.Add(1800 * time.Millisecond), Reason: spans.ReasonCompile})
	step.Output(req, 1)
	step.Finish(req, otelllm.Stop)
	end := otelllm.At(start.Add(2 * time.Second))
	step.End(end)
	req.End(end)

	fmt.Println(req.Stats().Summary())
	// Output: Took 2.00 s, of which 1.80 s (90%) went to a stall of the engine: compiling a kernel.
}
