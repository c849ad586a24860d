// Offline runs one batch of prompts through two simulated models and compares
// them, as an evaluation or RL loop would. There is no server and no backend:
// each request's stats and the steps' records are read in memory. For the
// metrics as well, see the example of setup.Telemetry.Produce.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/examples/internal/workload"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

var batch = []workload.Request{
	{PromptTokens: 120, OutputTokens: 40},
	{PromptTokens: 900, OutputTokens: 200},
	{PromptTokens: 6000, OutputTokens: 25},
	{PromptTokens: 300, OutputTokens: 120},
}

func main() {
	rollouts := []*rollout{generate(scheduler.Small), generate(scheduler.Large)}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "prompt\tmodel\tqueue\tfirst token\tper token\tend to end")
	for i := range batch {
		for _, r := range rollouts {
			stats := r.requests[i].Stats()
			fmt.Fprintf(table, "%d tokens\t%s\t%s\t%s\t%s\t%s\n", stats.PromptTokens.Value, r.model,
				ms(stats.QueueTime()), ms(stats.TimeToFirstToken()), ms(stats.TimePerToken()), ms(stats.EndToEnd()))
		}
	}
	fmt.Fprintln(table, "\nmodel\tsteps\tsteps with one request\ttokens generated")
	for _, r := range rollouts {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", r.model, r.steps, r.alone, r.tokens)
	}
	if err := table.Flush(); err != nil {
		log.Fatal(err)
	}
}

// A rollout is one model's run of the batch. It is also a sink, to get the records.
type rollout struct {
	model         string
	requests      []*otelllm.Request
	steps, tokens int
	alone         int // steps at the tail of the batch, in which the hardware is nearly idle
}

func (r *rollout) Request(record *spans.Request) { r.tokens += record.OutputTokens.Value }

func (r *rollout) Step(record *spans.Step) {
	r.steps++
	if record.BatchSize == 1 {
		r.alone++
	}
}

func generate(model scheduler.Model) *rollout {
	r := &rollout{model: model.Name}
	config := scheduler.DefaultConfig()
	config.Model = model
	clock := &scheduler.Clock{Origin: time.Now()}
	engine := otelllm.NewEngine(config.EngineInfo(), otelllm.WithClock(clock.Now), otelllm.WithSinks(r))
	defer engine.Close()
	scheduler.New(config, engine).Play(context.Background(), clock, slices.All(batch), func(_ int, seq *scheduler.Sequence) {
		r.requests = append(r.requests, seq.Request)
	})
	return r
}

func ms(d time.Duration, known bool) string {
	if !known {
		return "unknown"
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}
