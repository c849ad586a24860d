package bridge

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
)

// This file has the two metrics whose labels are their content. Neither has a model label,
// and one has no engine label, so engines that would write the same series are merged.

// A setting whose name is no label name would spoil the whole series.
var labelName = regexp.MustCompile(`^_?[a-zA-Z][a-zA-Z0-9_]*$`)

func (out *snapshot) addCacheConfig(engine string, config map[string]string) {
	var settings []attribute.KeyValue
	for name, value := range config {
		if labelName.MatchString(name) {
			settings = append(settings, attribute.String(name, bounded.Text(value)))
		}
	}
	set := attribute.NewSet(append(settings, attribute.String(semconv.LabelEngine, engine))...)
	if len(config) > 0 && !out.cacheConfigs[set.Equivalent()] {
		out.cacheConfigs[set.Equivalent()] = true
		out.add(&cell{quantity: cacheInfo, labels: set, value: 1}, out.bridge.health.created, 0)
	}
}

// adapterUse is that of the engines which have the same limit on adapters.
type adapterUse struct {
	running, waiting []string
	changed          float64
}

func (out *snapshot) addAdapters(maxAdapters int) {
	join := func(names []string) string {
		slices.Sort(names)
		names = slices.Compact(names)
		if limit := out.bridge.maxLabelValues; len(names) > limit {
			names = append(names[:limit], semconv.Overflow)
		}
		return strings.Join(names, ",")
	}
	use := out.adapters[maxAdapters]
	set := attribute.NewSet(
		attribute.String("max_lora", strconv.Itoa(maxAdapters)),
		attribute.String("running_lora_adapters", join(use.running)),
		attribute.String("waiting_lora_adapters", join(use.waiting)),
	)
	out.add(&cell{quantity: adapterInfo, labels: set, value: use.changed}, out.bridge.health.created, 0)
}
