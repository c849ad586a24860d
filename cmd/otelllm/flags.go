package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
)

// metricFlags are those of every command that gives metrics.
type metricFlags struct {
	vocabularies   []string
	hideDeprecated bool
}

func (f *metricFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.vocabularies, "vocabularies", []string{"vllm", "gen_ai", "otelllm"}, "families of metric `names` to serve")
	cmd.Flags().BoolVar(&f.hideDeprecated, "hide-deprecated", false, "leave out the metric names that vLLM has deprecated")
}

func (f *metricFlags) bridgeOptions() []bridge.Option {
	var vocabularies []semconv.Vocabulary
	for _, name := range f.vocabularies {
		vocabularies = append(vocabularies, semconv.Vocabulary(name))
	}
	options := []bridge.Option{bridge.WithVocabularies(vocabularies...)}
	if f.hideDeprecated {
		options = append(options, bridge.WithoutDeprecated())
	}
	return options
}

// telemetryFlags are those of every command that runs the SDK.
type telemetryFlags struct {
	metricFlags
	sample, sampleSteps float64
	slo                 otelllm.SLO
	tracesOut           string
}

func (f *telemetryFlags) register(cmd *cobra.Command) {
	f.metricFlags.register(cmd)
	flags := cmd.Flags()
	flags.Float64Var(&f.sample, "sample", 1, "`ratio` of traces to export, from 0 to 1; metrics are exact at any ratio")
	flags.Float64Var(&f.sampleSteps, "sample-steps", 0, "`ratio` of scheduler steps to export (default: as --sample)")
	flags.DurationVar(&f.slo.TTFT, "slo-ttft", 0, "limit on the time to the first token; a request that misses a limit is exported even if not sampled")
	flags.DurationVar(&f.slo.WorstGap, "slo-itl", 0, "limit on the longest time between two outputs")
	flags.DurationVar(&f.slo.TimePerToken, "slo-tpot", 0, "limit on the mean time for each token after the first")
	flags.DurationVar(&f.slo.EndToEnd, "slo-e2e", 0, "limit on the time from arrival to the finish")
	flags.StringVar(&f.tracesOut, "traces-out", "", "write spans to this `file`, as OTLP JSON")
}

func (f *telemetryFlags) setupOptions(cmd *cobra.Command) ([]setup.Option, error) {
	if min(f.slo.TTFT, f.slo.WorstGap, f.slo.TimePerToken, f.slo.EndToEnd) < 0 {
		return nil, errors.New("an --slo limit cannot be negative")
	}
	if sdkDisabled() {
		cmd.PrintErrln("warning: OTEL_SDK_DISABLED is true, so there will be no metrics and no spans")
	}
	options := []setup.Option{
		setup.WithDefaultServiceName("otelllm-" + cmd.Name()),
		setup.WithEngineOptions(otelllm.WithSLO(f.slo)),
		setup.WithBridgeOptions(f.bridgeOptions()...),
	}
	// A ratio that is not given is left to OTEL_TRACES_SAMPLER.
	for _, ratio := range []struct {
		flag   string
		value  float64
		option func(float64) setup.Option
	}{{"sample", f.sample, setup.WithSampleRatio}, {"sample-steps", f.sampleSteps, setup.WithStepSampleRatio}} {
		if !(ratio.value >= 0 && ratio.value <= 1) {
			return nil, fmt.Errorf("--%s is %v, but must be from 0 to 1", ratio.flag, ratio.value)
		}
		if cmd.Flags().Changed(ratio.flag) {
			options = append(options, ratio.option(ratio.value))
		}
	}
	return options, nil
}

func sdkDisabled() bool {
	return strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true")
}

// liveFlags are those of every command that runs until it is stopped.
type liveFlags struct {
	telemetryFlags
	metricsAddr string
}

func (f *liveFlags) register(cmd *cobra.Command) {
	f.telemetryFlags.register(cmd)
	cmd.Flags().Lookup("traces-out").Usage = "append spans to this `file`, as OTLP JSON"
	cmd.Flags().StringVar(&f.metricsAddr, "metrics-addr", "127.0.0.1:9464", "`address` at which to serve /metrics")
}

func (f *liveFlags) config(cmd *cobra.Command) (live.Config, error) {
	options, err := f.setupOptions(cmd)
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	return live.Config{MetricsAddr: f.metricsAddr, TracesOut: f.tracesOut, Options: options, Log: log}, err
}
