package bridge

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/semconv"
)

// A Metric describes one family of series.
type Metric struct {
	// Name is the name in OTLP. Prometheus sees the same, except that a
	// gen_ai name has underscores for dots and ends in _seconds.
	Name       string
	Vocabulary semconv.Vocabulary
	Kind       Kind
	// Unit is "s" for a time, and otherwise empty.
	Unit   string
	Help   string
	Labels []string
	// Buckets is nil for a histogram whose buckets are [semconv.TokenBuckets].
	Buckets []float64
	// ReplacedBy names the successor of a deprecated metric.
	ReplacedBy string
}

// Kind is a metric's type.
type Kind string

// The kinds of metric.
const (
	Counter   Kind = "counter"
	Gauge     Kind = "gauge"
	Histogram Kind = "histogram"
)

var catalogue []*Metric

// Metrics returns the description of every metric. The caller owns the result.
func Metrics() (all []Metric) {
	for _, m := range catalogue {
		c := *m
		c.Labels, c.Buckets = slices.Clone(m.Labels), slices.Clone(m.Buckets)
		all = append(all, c)
	}
	return all
}

// scale is the number of units kept in one unit served.
func (m *Metric) scale() float64 {
	if m.Unit == "s" {
		return float64(time.Second)
	}
	return 1
}

// limit is a bucket's upper bound in the unit kept.
func (m *Metric) limit(bound float64) float64 {
	if m.Unit == "s" {
		return math.Round(bound * m.scale())
	}
	return bound
}

// A quantity is what a rule feeds. It has a metric in each vocabulary that has a name for it,
// so a rule is written once.
type quantity struct {
	group
	metrics []*Metric
	// index is its place in a row, and label the value of a label that has only a few, all ours.
	index int
	label string
}

// A dimension is the quantities that share their labels. So at the limit, a tenant does not
// have its name in one metric and count as others in the next.
type dimension struct {
	labels     []string
	quantities []*quantity
	// ours is how many of the labels beyond the engine's are our own, and need no limit.
	ours int
}

func (d *dimension) overflow(l labels) labels {
	for i := d.ours; i < len(l); i++ {
		if l[i] != "" {
			l[i] = semconv.Overflow
		}
	}
	return l
}

// A group is quantities of a dimension that are served alike before a rule has fed them.
type group struct {
	*dimension
	// zeroInside says that they are served as zero, and zeroOutside that they are behind a proxy too.
	zeroInside, zeroOutside bool
}

func newGroup(ours int, labels ...string) group {
	return group{dimension: &dimension{labels: labels, ours: ours}}
}

// by returns a group with the engine's labels and any further ones.
func by(labels ...string) group {
	return newGroup(0, append([]string{semconv.LabelModel, semconv.LabelEngine}, labels...)...)
}

func (g group) counter(name, help string) *quantity { return g.add().named(name, Counter, nil, help) }
func (g group) gauge(name, help string) *quantity   { return g.add().named(name, Gauge, nil, help) }

func (g group) histogram(name string, buckets []float64, help string) *quantity {
	return g.add().named(name, Histogram, buckets, help)
}

func (g group) add(metrics ...*Metric) *quantity {
	q := &quantity{group: g, metrics: metrics, index: len(g.quantities)}
	g.quantities = append(g.quantities, q)
	return q
}

func (q *quantity) named(name string, kind Kind, buckets []float64, help string) *quantity {
	m := &Metric{Name: name, Kind: kind, Help: help, Labels: slices.Clone(q.labels), Buckets: buckets}
	for _, v := range allVocabularies {
		if strings.HasPrefix(name, string(v)) {
			m.Vocabulary = v
		}
	}
	if m.Vocabulary == semconv.GenAI || strings.Contains(name, "_seconds") {
		m.Unit = "s"
	}
	q.metrics, catalogue = append(q.metrics, m), append(catalogue, m)
	return q
}

// also gives a histogram a name in another vocabulary.
func (q *quantity) also(name string, buckets []float64) *quantity {
	return q.named(name, Histogram, buckets, q.metrics[0].Help)
}

// formerly gives the quantity a deprecated name.
func (q *quantity) formerly(name string) *quantity {
	successor := q.metrics[0]
	q.named(name, successor.Kind, successor.Buckets, "Deprecated name of "+successor.Name+".")
	q.metrics[len(q.metrics)-1].ReplacedBy = successor.Name
	return q
}

// with gives the quantity's metric further labels.
func (q *quantity) with(labels ...string) *quantity {
	q.metrics[0].Labels = append(q.metrics[0].Labels, labels...)
	return q
}

// split turns a quantity into one for each value of its first further label.
func split[T any](q *quantity, values ...T) (all []*quantity) {
	for i, value := range values {
		if i > 0 {
			q = q.add(q.metrics...)
		}
		q.label, all = fmt.Sprint(value), append(all, q)
	}
	return all
}
