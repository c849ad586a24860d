// Package promtext puts a metric producer in Prometheus' terms.
package promtext

import (
	"context"
	"errors"
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/otlptranslator"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// NewReader returns a reader that serves the producer's series in a registry.
// It adds no labels and no series, since vLLM's readers match label sets exactly.
func NewReader(producer sdkmetric.Producer, registry prometheus.Registerer) (sdkmetric.Reader, error) {
	return otelprom.New(
		otelprom.WithProducer(producer),
		otelprom.WithRegisterer(registry),
		otelprom.WithTranslationStrategy(otlptranslator.UnderscoreEscapingWithSuffixes),
		otelprom.WithoutScopeInfo(),
		otelprom.WithoutTargetInfo(),
	)
}

// Write writes the producer's series in Prometheus' text format.
func Write(w io.Writer, producer sdkmetric.Producer) error {
	registry := prometheus.NewRegistry()
	reader, err := NewReader(producer, registry)
	if err != nil {
		return err
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	families, err := registry.Gather()
	if err := errors.Join(err, provider.Shutdown(context.Background())); err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}
