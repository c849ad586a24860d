package spans_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// billing counts the tokens of each adapter.
type billing map[string]int

func (b billing) Request(r *spans.Request) { b[r.Adapter] += r.OutputTokens.Value }
func (billing) Step(*spans.Step)           {}

func ExampleSink() {
	bill := billing{}
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"}, otelllm.WithSinks(bill))
	for _, adapter := range []string{"sql", "code", "sql"} {
		_, req := engine.StartRequest(context.Background(), otelllm.RequestInfo{Adapter: adapter})
		req.Output(5)
		req.Finish(otelllm.Stop)
		req.End()
	}
	engine.Close()
	fmt.Println(bill)
	// Output: map[code:5 sql:10]
}

func ExampleDecode() {
	step := spans.Step{Engine: &spans.Engine{Model: "llama-3-8b", Run: "1"}, Number: 7, BatchSize: 12}
	start := time.Now()
	span := spans.Span{Name: "step", Start: start, End: start.Add(25 * time.Millisecond), Attributes: step.AppendAttributes(nil)}

	record, err := spans.Decode(&span)
	if err != nil {
		log.Fatal(err)
	}
	if s, ok := record.(*spans.Step); ok {
		fmt.Println("step", s.Number, "ran", s.BatchSize, "requests in", s.Duration())
	}
	// Output: step 7 ran 12 requests in 25ms
}

func ExampleRequest_MainCause() {
	r := spans.Request{Ended: time.Now(), Causes: []spans.Delay{
		{Cause: spans.CausePrefill, Time: 1500 * time.Millisecond, By: "r7", ByTenant: "acme"},
		{Cause: spans.CauseOwn, Time: 500 * time.Millisecond},
	}}
	if delay, found := r.MainCause(); found {
		fmt.Println(delay.Cause, delay.Time, delay.By)
	}
	fmt.Println(r.Summary())
	// Output:
	// prefill 1.5s r7
	// Took 2.00 s, of which 1.50 s (75%) went to other requests' prefill, the largest being r7 of tenant acme.
}
