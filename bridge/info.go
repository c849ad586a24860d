package bridge

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// infoSeries gathers the two metrics whose labels are their content. Neither has
// a model label, and one has no engine label, so engines that would write the
// same series are merged.
type infoSeries struct {
	cacheConfigs []attribute.Set
	// adapters is keyed by the max_lora label.
	adapters map[int]*adapterUse
}

type adapterUse struct {
	names   [spans.StateDone][]string
	changed time.Time
}

// A setting whose name is no label name would spoil the whole series.
var labelName = regexp.MustCompile(`^_?[a-zA-Z][a-zA-Z0-9_]*$`)

// addAdapters needs the engine's lock.
func (s *infoSeries) addAdapters(e *engine) {
	if !e.watched || e.maxAdapters == 0 {
		return
	}
	use := s.adapters[e.maxAdapters]
	if use == nil {
		use = new(adapterUse)
		s.adapters[e.maxAdapters] = use
	}
	for _, r := range e.runs {
		for key := range r.adapters {
			use.names[key.state] = append(use.names[key.state], key.adapter)
		}
	}
	if e.adaptersChanged.After(use.changed) {
		use.changed = e.adaptersChanged
	}
}

func (s *infoSeries) addCacheConfig(engineName string, config map[string]string) {
	if len(config) == 0 {
		return
	}
	var labels []attribute.KeyValue
	for name, value := range config {
		if labelName.MatchString(name) {
			labels = append(labels, attribute.String(name, bounded.Text(value)))
		}
	}
	set := attribute.NewSet(append(labels, attribute.String(semconv.LabelEngine, engineName))...)
	if !slices.ContainsFunc(s.cacheConfigs, func(other attribute.Set) bool { return set.Equals(&other) }) {
		s.cacheConfigs = append(s.cacheConfigs, set)
	}
}

func (s *infoSeries) series(b *Bridge) []series {
	var all []series
	if m := b.metrics["vllm:cache_config_info"]; m != nil {
		for _, labels := range s.cacheConfigs {
			all = append(all, series{metric: m, labels: labels, value: 1})
		}
	}
	if m := b.metrics["vllm:lora_requests_info"]; m != nil {
		for _, maxAdapters := range slices.Sorted(maps.Keys(s.adapters)) {
			use := s.adapters[maxAdapters]
			all = append(all, series{metric: m, value: float64(use.changed.UnixMicro()) / 1e6, labels: attribute.NewSet(
				attribute.String("max_lora", strconv.Itoa(maxAdapters)),
				attribute.String("running_lora_adapters", joinNames(use.names[spans.StateRunning], b.maxLabelValues)),
				attribute.String("waiting_lora_adapters", joinNames(use.names[spans.StateWaiting], b.maxLabelValues)),
			)})
		}
	}
	return all
}

func joinNames(names []string, limit int) string {
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > limit {
		names = append(names[:limit], semconv.Overflow)
	}
	return strings.Join(names, ",")
}
