// Offline runs one batch of prompts through two simulated models and compares
// them, as an evaluation or RL loop would. There is no server and no backend:
// each request's stats, the steps' records and the metrics are read in memory.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/examples/internal/workload"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

var batch = []workload.Request{
	{PromptTokens: 120, OutputTokens: 40},
	{PromptTokens: 900, OutputTokens: 200},
	{PromptTokens: 6000, OutputTokens: 25},
	{PromptTokens: 300, OutputTokens: 120},
}

func main() {
	if err := compare(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context, out io.Writer) error {
	tel, err := setup.New(ctx, setup.WithOffline())
	if err != nil {
		return err
	}
	rollouts := []*rollout{generate(ctx, tel, scheduler.Small), generate(ctx, tel, scheduler.Large)}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "prompt\tmodel\tqueue\tfirst token\tper token\tend to end")
	for i := range batch {
		for _, r := range rollouts {
			stats := r.requests[i].Stats()
			fmt.Fprintf(table, "%d tokens\t%s\t%s\t%s\t%s\t%s\n", stats.PromptTokens.Value, r.model,
				ms(stats.QueueTime()), ms(stats.TimeToFirstToken()), ms(stats.TimePerToken()), ms(stats.EndToEnd()))
		}
	}

	snapshot, err := tel.Produce(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(table, "\nmodel\tsteps\tsteps with one request\ttokens generated")
	for _, r := range rollouts {
		alone := 0 // the tail of a batch, in which the hardware is nearly idle
		for _, step := range r.steps {
			if step.BatchSize == 1 {
				alone++
			}
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%g\n", r.model, len(r.steps), alone, counter(snapshot, "vllm:generation_tokens_total", r.model))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return tel.Shutdown(ctx)
}

// A rollout is one model's run of the batch. It is also a sink, to get the steps.
type rollout struct {
	model    string
	requests []*otelllm.Request
	steps    []*spans.Step
}

func (r *rollout) Step(step *spans.Step)  { r.steps = append(r.steps, step.Clone()) }
func (r *rollout) Request(*spans.Request) {}

func generate(ctx context.Context, tel *setup.Telemetry, model scheduler.Model) *rollout {
	r := &rollout{model: model.Name}
	config := scheduler.DefaultConfig()
	config.Model = model
	clock := &scheduler.Clock{Origin: time.Now()}
	engine := tel.Engine(config.EngineInfo(), otelllm.WithClock(clock.Now), otelllm.WithSinks(r))
	scheduler.New(config, engine).Play(ctx, clock, slices.All(batch), func(_ int, seq *scheduler.Sequence) {
		r.requests = append(r.requests, seq.Request)
	})
	return r
}

// counter finds one model's value of a counter.
func counter(snapshot []metricdata.ScopeMetrics, name, model string) (value float64) {
	for _, scope := range snapshot {
		for _, metric := range scope.Metrics {
			if sum, ok := metric.Data.(metricdata.Sum[float64]); ok && metric.Name == name {
				for _, point := range sum.DataPoints {
					if label, _ := point.Attributes.Value("model_name"); label.AsString() == model {
						value += point.Value
					}
				}
			}
		}
	}
	return value
}

func ms(d time.Duration, known bool) string {
	if !known {
		return "unknown"
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}
