// Package playback is the work of otelllm replay: it plays a recording, and
// writes the metrics and spans that this gives.
package playback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/tracemetrics"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/outfile"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// A Command is one run of otelllm replay.
type Command struct {
	Events string
	// With no output, the metrics go to Stdout.
	MetricsOut, TracesOut string
	History               *history.Options
	Options               []setup.Option
	Stdout, Stderr        io.Writer
}

var errDisabled = errors.New("OTEL_SDK_DISABLED is true, so there are no metrics and no spans")

// Run plays the recording. Its files appear only if all of it succeeds.
func (c Command) Run(ctx context.Context) error {
	if c.MetricsOut == "" && c.TracesOut == "" && c.History == nil {
		c.MetricsOut = "-"
	}
	if c.MetricsOut != "" && filepath.Clean(c.MetricsOut) == filepath.Clean(c.TracesOut) {
		return fmt.Errorf("the metrics and the traces cannot both go to %s", c.MetricsOut)
	}
	if earlier := rotate.Earlier(c.TracesOut); c.TracesOut != "" && len(earlier) > 0 {
		return fmt.Errorf("%s has the files of another run beside it, such as %s, which would be read with it; give --traces-out another name", c.TracesOut, earlier[0])
	}
	var outputs []*outfile.File
	writers := map[string]io.Writer{"": io.Discard}
	for path, kind := range map[string]rotate.Kind{c.MetricsOut: rotate.Metrics, c.TracesOut: rotate.Traces} {
		if path == "" {
			continue
		}
		out, err := outfile.Create(ctx, path, kind.Check, c.Stdout, c.Events)
		if err != nil {
			return err
		}
		defer out.Discard()
		outputs, writers[path] = append(outputs, out), out.Writer
	}

	summary, err := c.play(ctx, writers[c.TracesOut], writers[c.MetricsOut])
	if errors.Is(err, errDisabled) { // Empty outputs must not replace earlier ones.
		fmt.Fprintln(c.Stderr, "warning:", err)
		return nil
	}
	if err != nil {
		return err
	}
	for _, out := range outputs {
		if err := out.Commit(); err != nil {
			return err
		}
	}
	fmt.Fprintf(c.Stderr, "replayed %d requests and %d steps\n", summary.Requests, summary.Steps)
	return nil
}

func (c Command) play(ctx context.Context, traces, metrics io.Writer) (summary replay.Summary, err error) {
	var backend *shifter
	options := []setup.Option{setup.WithOffline(), setup.WithOTLPWrapper(func(otlp otlptrace.Client) otlptrace.Client {
		backend = &shifter{Client: otlp}
		return backend
	})}
	if c.TracesOut != "" {
		options = append(options, setup.WithSpanWriter(traces))
	}
	if c.History != nil {
		c.History.Offline = true
		past := history.Open(*c.History)
		defer func() { err = cmp.Or(err, past.Close()) }()
		options = append(options, setup.WithEngineOptions(past.EngineOption()), setup.WithLossHandler(past.AddLoss))
	}
	tel, err := setup.New(ctx, append(options, c.Options...)...)
	if err != nil {
		return summary, err
	}
	defer func() {
		if closeErr := tel.Shutdown(ctx); err == nil && closeErr != nil {
			err = fmt.Errorf("exporting spans: %w", closeErr)
		}
	}()

	if tel.Disabled() {
		return summary, errDisabled
	}
	// What has gone to a backend or a history cannot be taken back.
	if backend != nil || c.History != nil {
		if summary, err = rehearse(ctx, c.Events); err != nil {
			return summary, err
		}
	}
	if backend != nil {
		backend.by = uint64(time.Since(summary.End))
	}
	summary, err = replay.File(ctx, tel, c.Events, func(err error) { fmt.Fprintln(c.Stderr, "warning:", err) })
	if err != nil {
		return summary, err
	}
	if err := tel.Flush(ctx); err != nil {
		return summary, err
	}
	// The metrics are taken before Shutdown abandons the requests still open.
	return summary, tracemetrics.Print(metrics, tel)
}

// rehearse plays a recording to nobody. That finds its end, and any reason to
// refuse it before a backend has been sent half of it.
func rehearse(ctx context.Context, path string) (replay.Summary, error) {
	off, err := setup.New(ctx, setup.WithDisabled(true))
	if err == nil && path == "-" {
		err = spoolStdin()
		defer func() { _, _ = os.Stdin.Seek(0, io.SeekStart) }() // which a file allows
	}
	if err != nil {
		return replay.Summary{}, err
	}
	return replay.File(ctx, off, path, func(error) {})
}

// spoolStdin puts a copy in the place of standard input, which can then be read twice.
func spoolStdin() error {
	spool, err := os.CreateTemp("", "otelllm-")
	if err != nil {
		return err
	}
	_ = os.Remove(spool.Name()) // The open file lasts until the process ends.
	_, copyErr := io.Copy(spool, os.Stdin)
	_, err = spool.Seek(0, io.SeekStart)
	os.Stdin = spool
	return cmp.Or(copyErr, err)
}

// A shifter moves spans in time on their way to a backend, whose searches look
// only at the recent past. Offline, it is given each span once.
type shifter struct {
	otlptrace.Client
	// by is in nanoseconds, modulo 2⁶⁴, and is set before the first span is made.
	by uint64
}

func (s *shifter) UploadTraces(ctx context.Context, batch []*tracepb.ResourceSpans) error {
	for _, resource := range batch {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				span.StartTimeUnixNano += s.by
				span.EndTimeUnixNano += s.by
				for _, event := range span.Events {
					event.TimeUnixNano += s.by
				}
			}
		}
	}
	return s.Client.UploadTraces(ctx, batch)
}
