package main

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
)

// The functions here add flags to a command. Most return a function to call once the flags
// are parsed, which checks them and completes what they configure.

const (
	defaultMetricsAddr = "127.0.0.1:9464"
	// minRecorderSize holds a few dozen records.
	minRecorderSize = 16_000
	// minHistorySize holds a few files of each table.
	minHistorySize = 1_000_000
)

// metricFlags are those of every command that gives metrics.
func metricFlags(cmd *cobra.Command) func() []bridge.Option {
	names := cmd.Flags().StringSlice("vocabularies", []string{"vllm", "gen_ai", "otelllm"}, "families of metric `names` to serve")
	hideDeprecated := cmd.Flags().Bool("hide-deprecated", false, "leave out the metric names that vLLM has deprecated")
	return func() (options []bridge.Option) {
		var vocabularies []semconv.Vocabulary
		for _, name := range *names {
			vocabularies = append(vocabularies, semconv.Vocabulary(name))
		}
		if *hideDeprecated {
			options = append(options, bridge.WithoutDeprecated())
		}
		return append(options, bridge.WithVocabularies(vocabularies...))
	}
}

// sloFlags are those of every command that holds requests to limits.
func sloFlags(cmd *cobra.Command, slo *otelllm.SLO) {
	cmd.Flags().Var((*duration)(&slo.TTFT), "slo-ttft", "limit on the time to the first token")
	cmd.Flags().Var((*duration)(&slo.WorstGap), "slo-itl", "limit on the longest time between two outputs of a request")
	cmd.Flags().Var((*duration)(&slo.TimePerToken), "slo-tpot", "limit on the mean time for each token after the first")
	cmd.Flags().Var((*duration)(&slo.EndToEnd), "slo-e2e", "limit on the time from arrival to the finish")
}

// telemetryFlags are those of every command that runs the SDK. They fill in c's options,
// trace file and history.
func telemetryFlags(cmd *cobra.Command, c *live.Config) func() error {
	flags, bridgeOptions, service := cmd.Flags(), metricFlags(cmd), "otelllm-"+cmd.Name()
	// A ratio that is not given is left to OTEL_TRACES_SAMPLER.
	ratio := func(option func(float64) setup.Option) func(string) error {
		return func(text string) error {
			share, err := parseRatio(text)
			c.Options = append(c.Options, option(share))
			return err
		}
	}
	flags.Func("sample", "`ratio` of traces to export, from 0 to 1; metrics are exact at any ratio (default 1)", ratio(setup.WithSampleRatio))
	flags.Func("sample-steps", "`ratio` of scheduler steps to export (default: as --sample)", ratio(setup.WithStepSampleRatio))
	var slo otelllm.SLO
	sloFlags(cmd, &slo)
	flags.Lookup("slo-ttft").Usage += "; a request that misses a limit is exported even if not sampled"
	flags.StringVar(&c.TracesOut, "traces-out", "", "write spans to this `file`, as OTLP JSON")
	c.History = &history.Options{Bytes: history.DefaultBytes, Service: service}
	flags.StringVar(&c.History.Dir, "history", "", "keep every request and step in this `folder`, as Parquet")
	flags.Var((*byteSize)(&c.History.Bytes), "history-size", "delete the history's oldest files to stay within this `size`")
	return func() error {
		if c.History.Bytes < minHistorySize {
			return errors.New("--history-size must be at least 1MB; --history off turns the history off")
		}
		if c.History.Dir == "off" {
			c.History = nil
		}
		c.Options = append(c.Options, setup.WithDefaultServiceName(service), setup.WithEngineOptions(otelllm.WithSLO(slo)), setup.WithBridgeOptions(bridgeOptions()...))
		// Checked here, since run goes on without telemetry that cannot start.
		_, err := bridge.New(bridgeOptions()...)
		return err
	}
}

// liveFlags are those of every command that runs until it is stopped.
func liveFlags(cmd *cobra.Command, c *live.Config) func() error {
	flags, finishTelemetry, recorderSize := cmd.Flags(), telemetryFlags(cmd, c), byteSize(32<<20)
	flags.Lookup("traces-out").Usage = "append spans to this `file`, as OTLP JSON"
	flags.Lookup("history").Usage += ", or off (default: $XDG_STATE_HOME/otelllm, or ~/.local/state/otelllm)"
	flags.StringVar(&c.MetricsAddr, "metrics-addr", defaultMetricsAddr, "`address` at which to serve /metrics, /healthz and the recorder")
	flags.Var(&recorderSize, "recorder-size", "keep the latest requests and steps in memory of this `size`, for top and explain; 0 turns that off")
	flags.BoolVar(&c.Recorder.Remote, "recorder-remote", false, "serve the recorder, with its ids and tenants, to other machines too")
	c.Rotation = rotate.Config{Size: rotate.DefaultSize, Total: rotate.DefaultTotal}
	flags.Var((*byteSize)(&c.Rotation.Size), "rotate-size", "rotate and compress an output file at this `size`; 0 turns that off")
	flags.Var((*byteSize)(&c.Rotation.Total), "rotate-total", "delete an output's oldest rotated files to stay within this `size`; 0 keeps all")
	stopsItself(cmd)
	return func() error {
		if recorderSize > 0 && recorderSize < minRecorderSize {
			return errors.New("--recorder-size must be at least 16kB, or 0")
		}
		if _, _, err := net.SplitHostPort(c.MetricsAddr); err != nil {
			return fmt.Errorf("--metrics-addr: %w", err)
		}
		c.Log = live.NewLog(cmd.ErrOrStderr())
		c.Recorder.Bytes, c.Rotation.Log = int(recorderSize), c.Log
		return errors.Join(finishTelemetry(), reconcile(&c.Rotation, flags.Changed("rotate-size"), flags.Changed("rotate-total")))
	}
}

// reconcile lets a limit on rotated files that was not given make way for one that was.
func reconcile(c *rotate.Config, sizeGiven, totalGiven bool) error {
	const filesInTotal = 16
	switch {
	case c.Total > 0 && !sizeGiven:
		c.Size = min(c.Size, max(1, c.Total/filesInTotal))
	case !totalGiven:
		c.Total = max(c.Total, 3*c.Size)
	case c.Total > 0 && c.Size == 0:
		return errors.New("--rotate-total cannot be kept with --rotate-size 0")
	case c.Total > 0 && c.Total < 3*c.Size:
		return fmt.Errorf("--rotate-total is %v, but must be at least three times --rotate-size, %v", (*byteSize)(&c.Total), (*byteSize)(&c.Size))
	}
	return nil
}

// checkHeaderName does not echo a flag's value, since that may be a whole header with a key.
func checkHeaderName(cmd *cobra.Command, flag, example string) error {
	if name := cmd.Flag(flag).Value.String(); name != cmd.Flag(flag).DefValue && !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("--%s takes only a header's name, such as %s", flag, example)
	}
	return nil
}
