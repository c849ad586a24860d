package connector

import (
	"errors"
	"time"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/semconv"
)

// Config is the connector's section of a Collector's configuration.
type Config struct {
	// ResourceAttributes tell one replica from another, and are copied to the
	// resource of its metrics. Replicas that agree in all of them are added
	// together. The default is service.namespace, service.name and
	// service.instance.id.
	ResourceAttributes []string `mapstructure:"resource_attributes"`

	// MaxReplicas bounds memory. Further replicas are added together under a
	// resource with otel.metric.overflow set. The default is 2000.
	MaxReplicas int `mapstructure:"max_replicas"`

	// FlushInterval is how often the metrics are sent on. The default is 15s.
	FlushInterval time.Duration `mapstructure:"metrics_flush_interval"`

	// Expiration is how long an engine may send no span before its series are
	// dropped. If it comes back, they start from zero. The default is 10m.
	Expiration time.Duration `mapstructure:"metrics_expiration"`

	// Vocabularies is as in [bridge.WithVocabularies]. The default is all.
	Vocabularies []semconv.Vocabulary `mapstructure:"vocabularies"`

	// HideDeprecated is as in [bridge.WithoutDeprecated].
	HideDeprecated bool `mapstructure:"hide_deprecated"`

	// Buckets gives histograms other bounds, as in [bridge.WithBuckets].
	Buckets map[string][]float64 `mapstructure:"buckets"`

	_ struct{} // so that fields can be added
}

func defaultConfig() *Config {
	return &Config{
		ResourceAttributes: []string{"service.namespace", "service.name", "service.instance.id"},
		MaxReplicas:        2000,
		FlushInterval:      15 * time.Second,
		Expiration:         10 * time.Minute,
	}
}

// Validate reports a setting with which the connector cannot work.
func (c *Config) Validate() error {
	switch {
	case c.MaxReplicas <= 0:
		return errors.New("max_replicas must be positive")
	case c.FlushInterval <= 0:
		return errors.New("metrics_flush_interval must be positive")
	case c.Expiration < c.FlushInterval:
		return errors.New("metrics_expiration must be at least metrics_flush_interval")
	}
	_, err := c.newBridge()
	return err
}

func (c *Config) newBridge() (*bridge.Bridge, error) {
	var opts []bridge.Option
	if len(c.Vocabularies) > 0 {
		opts = append(opts, bridge.WithVocabularies(c.Vocabularies...))
	}
	if c.HideDeprecated {
		opts = append(opts, bridge.WithoutDeprecated())
	}
	for metric, bounds := range c.Buckets {
		opts = append(opts, bridge.WithBuckets(metric, bounds...))
	}
	return bridge.New(opts...)
}
