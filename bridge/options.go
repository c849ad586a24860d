package bridge

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/semconv"
)

// An Option configures a [Bridge].
type Option func(*config)

type config struct {
	vocabularies   []semconv.Vocabulary
	hideDeprecated bool
	buckets        map[string][]float64
	maxEngines     int
	maxLabelValues int
}

var allVocabularies = []semconv.Vocabulary{semconv.VLLM, semconv.GenAI, semconv.Otelllm, semconv.Health}

// WithVocabularies serves only these vocabularies, and [semconv.Health]. By
// default all are served.
func WithVocabularies(vocabularies ...semconv.Vocabulary) Option {
	return func(c *config) { c.vocabularies = append(slices.Clone(vocabularies), semconv.Health) }
}

// WithoutDeprecated hides the names that vLLM has deprecated.
func WithoutDeprecated() Option {
	return func(c *config) { c.hideDeprecated = true }
}

// WithBuckets sets the upper bounds of one histogram, named as in
// [Metrics]. Times are in seconds.
//
// Where an engine has no steps, inter-token buckets derived from its exported
// spans are exact only for bounds of up to two significant digits.
func WithBuckets(metric string, bounds ...float64) Option {
	return func(c *config) { c.buckets[metric] = slices.Clone(bounds) }
}

// WithMaxEngines bounds the pairs of model and engine labels. Closed engines make room.
// Then the most used have their own, and the rest share [semconv.Overflow]. The default is 256.
func WithMaxEngines(n int) Option {
	return func(c *config) { c.maxEngines = n }
}

// WithMaxLabelValues bounds the values that each engine's tenants, adapters, stages,
// phases, operators and error types give a metric. The most used have their own, and
// the rest share [semconv.Overflow], which takes over the counts of one that is displaced.
// The default is 64.
func WithMaxLabelValues(n int) Option {
	return func(c *config) { c.maxLabelValues = n }
}

func (c *config) validate() error {
	if c.maxEngines < 1 || c.maxLabelValues < 1 {
		return fmt.Errorf("the limits on engines (%d) and label values (%d) must be positive", c.maxEngines, c.maxLabelValues)
	}
	for _, v := range c.vocabularies {
		if !slices.Contains(allVocabularies, v) {
			return fmt.Errorf("unknown vocabulary %q: want one of %v", v, allVocabularies)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.buckets)) {
		if !slices.ContainsFunc(catalogue, func(m *Metric) bool { return m.Name == name && m.Kind == Histogram }) {
			return fmt.Errorf("buckets for %q: there is no such histogram", name)
		}
		if !increasing(c.buckets[name]) {
			return fmt.Errorf("buckets for %q: want finite bounds in increasing order, got %v", name, c.buckets[name])
		}
	}
	return nil
}

func increasing(bounds []float64) bool {
	last := math.Inf(-1)
	for _, bound := range bounds {
		if !(bound > last) {
			return false
		}
		last = bound
	}
	return !math.IsInf(last, 0)
}

func (c *config) serves(m *Metric) bool {
	return slices.Contains(c.vocabularies, m.Vocabulary) && (!c.hideDeprecated || m.ReplacedBy == "")
}

// bounds returns those with which a histogram is served, for an engine of some context length.
func (c *config) bounds(m *Metric, maxModelLen int) []float64 {
	if given := c.buckets[m.Name]; given != nil {
		return slices.Clone(given)
	}
	if m.Buckets == nil {
		return semconv.TokenBuckets(min(maxModelLen, math.MaxInt32))
	}
	return slices.Clone(m.Buckets)
}
