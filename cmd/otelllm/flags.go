package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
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

// sloFlags are those of every command that holds requests to limits.
type sloFlags struct{ otelllm.SLO }

func (f *sloFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&f.TTFT, "slo-ttft", 0, "limit on the time to the first token")
	flags.DurationVar(&f.WorstGap, "slo-itl", 0, "limit on the longest time between two outputs of a request")
	flags.DurationVar(&f.TimePerToken, "slo-tpot", 0, "limit on the mean time for each token after the first")
	flags.DurationVar(&f.EndToEnd, "slo-e2e", 0, "limit on the time from arrival to the finish")
}

func (f *sloFlags) check() error {
	if min(f.TTFT, f.WorstGap, f.TimePerToken, f.EndToEnd) < 0 {
		return errors.New("an --slo limit cannot be negative")
	}
	return nil
}

// telemetryFlags are those of every command that runs the SDK.
type telemetryFlags struct {
	metricFlags
	sample, sampleSteps float64
	slo                 sloFlags
	tracesOut           string
	history             string
	historySize         byteSize
}

func (f *telemetryFlags) register(cmd *cobra.Command) {
	f.metricFlags.register(cmd)
	flags := cmd.Flags()
	flags.Float64Var(&f.sample, "sample", 1, "`ratio` of traces to export, from 0 to 1; metrics are exact at any ratio")
	flags.Float64Var(&f.sampleSteps, "sample-steps", 0, "`ratio` of scheduler steps to export (default: as --sample)")
	f.slo.register(cmd)
	flags.Lookup("slo-ttft").Usage += "; a request that misses a limit is exported even if not sampled"
	flags.StringVar(&f.tracesOut, "traces-out", "", "write spans to this `file`, as OTLP JSON")
	flags.StringVar(&f.history, "history", "", "keep every request and step in this `folder`, as Parquet")
	f.historySize = history.DefaultBytes
	flags.Var(&f.historySize, "history-size", "delete the history's oldest files to stay within this `size`")
}

// historyOptions are nil if the history is off. An empty folder is the default one.
func (f *telemetryFlags) historyOptions(cmd *cobra.Command) *history.Options {
	if f.history == "off" {
		return nil
	}
	return &history.Options{Dir: f.history, Bytes: int64(f.historySize), Service: "otelllm-" + cmd.Name()}
}

func (f *telemetryFlags) setupOptions(cmd *cobra.Command) ([]setup.Option, error) {
	if err := f.slo.check(); err != nil {
		return nil, err
	}
	if f.historySize < minHistorySize {
		return nil, errors.New("--history-size must be at least 1MB; --history off turns the history off")
	}
	// Checked here, since run goes on without telemetry that cannot start.
	if _, err := bridge.New(f.bridgeOptions()...); err != nil {
		return nil, err
	}
	options := []setup.Option{
		setup.WithDefaultServiceName("otelllm-" + cmd.Name()),
		setup.WithEngineOptions(otelllm.WithSLO(f.slo.SLO)),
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

const (
	defaultMetricsAddr = "127.0.0.1:9464"
	// minRecorderSize holds a few dozen records.
	minRecorderSize = 16_000
	// minHistorySize holds a few files of each table.
	minHistorySize = 1_000_000
)

// liveFlags are those of every command that runs until it is stopped.
type liveFlags struct {
	telemetryFlags
	metricsAddr             string
	rotateSize, rotateTotal byteSize
	recorderSize            byteSize
	recorderRemote          bool
}

func (f *liveFlags) register(cmd *cobra.Command) {
	f.telemetryFlags.register(cmd)
	cmd.Flags().Lookup("traces-out").Usage = "append spans to this `file`, as OTLP JSON"
	cmd.Flags().Lookup("history").Usage += ", or off (default: $XDG_STATE_HOME/otelllm, or ~/.local/state/otelllm)"
	cmd.Flags().StringVar(&f.metricsAddr, "metrics-addr", defaultMetricsAddr, "`address` at which to serve /metrics, /healthz and the recorder")
	f.recorderSize = 32 << 20
	cmd.Flags().Var(&f.recorderSize, "recorder-size", "keep the latest requests and steps in memory of this `size`, for top and explain; 0 turns that off")
	cmd.Flags().BoolVar(&f.recorderRemote, "recorder-remote", false, "serve the recorder, with its ids and tenants, to other machines too")
	f.rotateSize, f.rotateTotal = rotate.DefaultSize, rotate.DefaultTotal
	cmd.Flags().Var(&f.rotateSize, "rotate-size", "rotate and compress an output file at this `size`; 0 turns that off")
	cmd.Flags().Var(&f.rotateTotal, "rotate-total", "delete an output's oldest rotated files to stay within this `size`; 0 keeps all")
	stopsItself(cmd)
}

func (f *liveFlags) config(cmd *cobra.Command) (live.Config, error) {
	options, err := f.setupOptions(cmd)
	if err != nil {
		return live.Config{}, err
	}
	rotation, err := f.rotation(cmd)
	if err != nil {
		return live.Config{}, err
	}
	if f.recorderSize > 0 && f.recorderSize < minRecorderSize {
		return live.Config{}, errors.New("--recorder-size must be at least 16kB, or 0")
	}
	if _, _, err := net.SplitHostPort(f.metricsAddr); err != nil {
		return live.Config{}, fmt.Errorf("--metrics-addr: %w", err)
	}
	stderr := live.NewStderr(cmd.ErrOrStderr())
	rotation.Log = slog.New(slog.NewTextHandler(stderr, nil))
	return live.Config{
		MetricsAddr: f.metricsAddr, TracesOut: f.tracesOut, Rotation: rotation,
		Recorder: recorder.Options{Bytes: int(f.recorderSize), Remote: f.recorderRemote},
		History:  f.historyOptions(cmd),
		Options:  options, Log: rotation.Log, Stderr: stderr,
	}, nil
}

// rotation lets a limit that was not given make way for one that was.
func (f *liveFlags) rotation(cmd *cobra.Command) (rotate.Config, error) {
	const filesInTotal = 16
	size, total := f.rotateSize, f.rotateTotal
	switch sizeGiven, totalGiven := cmd.Flags().Changed("rotate-size"), cmd.Flags().Changed("rotate-total"); {
	case total > 0 && !sizeGiven:
		size = min(size, max(1, total/filesInTotal))
	case !totalGiven:
		total = max(total, 3*size)
	case total > 0 && size == 0:
		return rotate.Config{}, errors.New("--rotate-total cannot be kept with --rotate-size 0")
	}
	if total > 0 && total < 3*size {
		return rotate.Config{}, fmt.Errorf("--rotate-total is %v, but must be at least three times --rotate-size, %v", &total, &size)
	}
	return rotate.Config{Size: int64(size), Total: int64(total)}, nil
}

// A byteSize is a flag's value, such as 500MB or 2GiB.
type byteSize int64

func (*byteSize) Type() string { return "size" }
func (s *byteSize) String() string {
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	switch {
	case err != nil || n > 1<<60:
		return errors.New("not a size such as 500MB or 2GiB")
	case n > 0 && n < 1000:
		return errors.New("less than 1kB; a size needs its unit, as in 500MB")
	}
	*s = byteSize(n)
	return nil
}
