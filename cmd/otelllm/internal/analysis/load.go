package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// Options say how to load.
type Options struct {
	tracefile.Observer
	Filter sources.Filter
	// WholeSteps keeps each step's record, at some five times the memory.
	WholeSteps bool
	// Idle makes a run even of a running engine that has no request or step.
	Idle bool
}

// Read returns a run for each engine in a source, in the order of the files and
// then of time. An engine whose spans are spread over several files is one run.
// There may be none.
func Read(ctx context.Context, source sources.Source, options Options) ([]*Run, error) {
	var paths []string
	var runs []*Run
	type key struct{ run, model, name string }
	byEngine := map[key]*Run{}
	cacheConfigs := map[key]map[string]string{}
	type family struct {
		trace  trace.TraceID
		parent string
	}
	parentAliases := map[family][]string{}
	statuses := map[key]spans.Optional[tracefile.Status]{}
	runOf := func(engine *spans.Engine, entry tracefile.Entry) *Run {
		k := key{engine.Run, engine.Model, engine.Name}
		if byEngine[k] == nil {
			byEngine[k] = &Run{Engine: engine, Tenant: options.Filter.Tenant, Gaps: NewDistribution(), file: entry.Path, process: process(entry.Resource)}
			byEngine[k].From = slices.MaxFunc([]time.Time{entry.RecordedFrom(), options.Filter.Since}, time.Time.Compare)
			byEngine[k].to = options.Filter.Until
			runs, paths = append(runs, byEngine[k]), append(paths, entry.Path)
		} else if _, isStep := entry.Record.(*spans.Step); !isStep {
			*byEngine[k].Engine = *engine // A step's lacks the limits.
		}
		return byEngine[k]
	}
	var incomplete []sources.Incomplete
	observer := options.Observer
	observer.Warn = func(err error) {
		if why, ok := errors.AsType[sources.Incomplete](err); ok {
			incomplete = append(incomplete, why)
		}
		if options.Warn != nil {
			options.Warn(err)
		}
	}
	err := sources.Read(ctx, source, options.Filter, observer, func(entry tracefile.Entry) {
		switch record := entry.Record.(type) {
		case *spans.Request:
			if record.Role != spans.Parent {
				runOf(record.Engine, entry).addRequest(record)
			} else if len(record.Aliases) > 0 {
				parentAliases[family{record.Span.TraceID, record.ID}] = record.Aliases
			}
		case *spans.Step:
			runOf(record.Engine, entry).addStep(record, options.WholeSteps)
		case *spans.Engine:
			// Only a scheduler span has these, and it is no run by itself.
			cacheConfigs[key{record.Run, record.Model, record.Name}] = record.CacheConfig
			if status, known := entry.Status(); known {
				statuses[key{record.Run, record.Model, record.Name}] = spans.Known(status)
				if options.Idle {
					runOf(record, entry)
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	for k, run := range byEngine {
		run.Engine.CacheConfig, run.Status, run.Incomplete = cacheConfigs[k], statuses[k], incomplete
		run.finish()
		// A parent is in no run, so its sequences answer to its aliases.
		for _, r := range run.arrivals {
			for _, alias := range parentAliases[family{r.Span.TraceID, r.ParentID}] {
				if r.Role == spans.Sequence && !slices.Contains(r.Aliases, alias) {
					r.Aliases = append(r.Aliases, alias)
				}
			}
		}
	}
	slices.SortStableFunc(runs, func(a, b *Run) int {
		return cmp.Or(cmp.Compare(slices.Index(paths, a.file), slices.Index(paths, b.file)), a.Start.Compare(b.Start))
	})
	label(runs)
	return runs, nil
}

// process names the process behind a resource as a person would know it.
func process(resource pcommon.Resource) string {
	if resource == (pcommon.Resource{}) {
		return ""
	}
	for _, key := range []string{"k8s.pod.name", "host.name", "service.name"} {
		if name, ok := resource.Attributes().Get(key); ok {
			return name.AsString()
		}
	}
	return ""
}

// label names each run by its model, and by whatever else differs among runs.
func label(runs []*Run) {
	files := fileNames(runs)
	facets := []func(*Run) string{
		func(r *Run) string { return files[r.file] },
		func(r *Run) string { return r.process },
		func(r *Run) string {
			if r.Engine.Name == "" {
				return ""
			}
			return "engine " + r.Engine.Name
		},
	}
	facets = slices.DeleteFunc(facets, func(facet func(*Run) string) bool {
		return !slices.ContainsFunc(runs, func(r *Run) bool { return facet(r) != facet(runs[0]) })
	})
	taken := map[string]int{}
	for _, run := range runs {
		words := []string{human.Text(cmp.Or(run.Engine.Model, "unnamed model"))}
		for _, facet := range facets {
			if word := facet(run); word != "" {
				words = append(words, human.Text(word))
			}
		}
		run.Label = strings.Join(words, " · ")
		taken[run.Label]++
		if n := taken[run.Label]; n > 1 {
			run.Label += fmt.Sprintf(" (%d)", n)
		}
	}
}

// fileNames gives each file's stem or, if two files share one, each one's path.
func fileNames(runs []*Run) map[string]string {
	stems, paths, distinct := map[string]string{}, map[string]string{}, map[string]bool{}
	for _, run := range runs {
		stems[run.file], paths[run.file], distinct[stem(run.file)] = stem(run.file), run.file, true
	}
	if len(distinct) < len(paths) {
		return paths
	}
	return stems
}

// stem is a file's name without the endings that trace files have, or that of
// its folder if nothing else is left.
func stem(path string) string {
	name := filepath.Base(path)
	for _, ending := range []string{".gz", ".jsonl", ".json", ".traces"} {
		name = strings.TrimSuffix(name, ending)
	}
	if folder := filepath.Base(filepath.Dir(path)); name == "traces" && folder != "." {
		return folder
	}
	return name
}
