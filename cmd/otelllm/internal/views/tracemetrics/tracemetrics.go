// Package tracemetrics derives metrics from trace files alone.
package tracemetrics

import (
	"io"
	"strconv"
	"strings"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/internal/text/promtext"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// Load returns a bridge that has counted the records that read gives, but for open requests.
func Load(read func(each func(tracefile.Entry)) error, options ...bridge.Option) (*bridge.Bridge, error) {
	metrics, err := bridge.New(options...)
	if err != nil {
		return nil, err
	}
	return metrics, read(func(entry tracefile.Entry) {
		if request, ok := entry.Record.(*spans.Request); !ok || !analysis.IsOpen(request) {
			metrics.Add(entry.Record)
		}
	})
}

// Print writes Prometheus text. That format has no escape for a label's control
// characters, so a file gets them as they are, and a terminal gets Go's escapes.
func Print(w io.Writer, metrics sdkmetric.Producer) error {
	if !human.IsTerminal(w) {
		return promtext.Write(w, metrics)
	}
	return printEscaped(w, metrics)
}

func printEscaped(w io.Writer, metrics sdkmetric.Producer) error {
	var text, escaped strings.Builder
	if err := promtext.Write(&text, metrics); err != nil {
		return err
	}
	for _, r := range text.String() {
		if r == '\n' || strconv.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	_, err := io.WriteString(w, escaped.String())
	return err
}
