package analysis

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/trace"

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
	// MostRequests, unless 0, is how many are held. A larger source is sampled.
	MostRequests int
}

// Read returns a run for each engine in a source, in the order of the files and
// then of time. An engine whose spans are spread over several files is one run.
// There may be none.
func Read(ctx context.Context, source sources.Source, options Options) ([]*Run, error) {
	l := loader{
		Options: options, thinner: thinner{mostRequests: options.MostRequests}, byEngine: map[engineKey]*Run{}, schedulers: map[engineKey]tracefile.Entry{},
		fileOrder: map[string]int{}, parentAliases: map[family][]string{}, losses: map[string][]spans.Loss{},
	}
	observer := tracefile.Observer{Warn: l.warn, Progress: options.Progress}
	if err := sources.Read(ctx, source, options.Filter, observer, l.add); err != nil {
		return nil, err
	}
	if l.thinner.finish(l.runs) {
		l.warn(sources.Incomplete("it is too large to hold, so a sample was taken; --since and --until give exact figures for a part"))
	}
	runs := foldRejected(l.runs)
	estimateReplicaMisses(runs)
	for _, run := range runs {
		l.finish(run)
	}
	slices.SortStableFunc(runs, func(a, b *Run) int {
		return cmp.Or(cmp.Compare(l.fileOrder[a.file], l.fileOrder[b.file]), a.Start.Compare(b.Start))
	})
	label(runs)
	return runs, nil
}

// A loader sorts a source's records into runs.
type loader struct {
	Options
	runs      []*Run
	thinner   thinner
	byEngine  map[engineKey]*Run
	fileOrder map[string]int
	// These may come before or after the records of the runs that they are about.
	schedulers    map[engineKey]tracefile.Entry
	parentAliases map[family][]string
	losses        map[string][]spans.Loss // by process instance
	incomplete    []sources.Incomplete
}

type engineKey struct{ run, model, name string }

func keyOf(e *spans.Engine) engineKey { return engineKey{e.Run, e.Model, e.Name} }

// A family is a parent and its sequences.
type family struct {
	trace  trace.TraceID
	parent string
}

func (l *loader) warn(err error) {
	if why, ok := errors.AsType[sources.Incomplete](err); ok {
		l.incomplete = append(l.incomplete, why)
	}
	if l.Warn != nil {
		l.Warn(err)
	}
}

func (l *loader) add(entry tracefile.Entry) {
	switch record := entry.Record.(type) {
	case *spans.Request:
		if record.Role != spans.Parent {
			run := l.runOf(record.Engine, entry)
			*run.Engine = *record.Engine // A step's lacks the limits.
			l.thinner.addRequest(l.runs, run, record)
		} else if len(record.Aliases) > 0 {
			l.parentAliases[family{record.Span.TraceID, record.ID}] = record.Aliases
		}
	case *spans.Step:
		run := l.runOf(record.Engine, entry)
		l.thinner.addStep(l.runs, run, record, l.WholeSteps)
	case *spans.Engine:
		l.schedulers[keyOf(record)] = entry
		if _, running := entry.Status(); running && l.Idle {
			l.runOf(record, entry)
		}
	case *spans.Loss:
		instance := entry.Resource.Text(instanceID)
		l.losses[instance] = append(l.losses[instance], *record)
	}
}

func (l *loader) runOf(engine *spans.Engine, entry tracefile.Entry) *Run {
	run := l.byEngine[keyOf(engine)]
	if run == nil {
		run = &Run{
			Engine: new(*engine), Host: entry.Resource.Text("k8s.pod.name", "host.name"), Tenant: l.Filter.Tenant,
			From: Later(entry.RecordedFrom(), l.Filter.Since), to: l.Filter.Until,
			file: entry.Path, service: entry.Resource.Text("service.name"), instance: entry.Resource.Text(instanceID),
		}
		l.runs, l.byEngine[keyOf(engine)] = append(l.runs, run), run
		l.fileOrder[entry.Path] = cmp.Or(l.fileOrder[entry.Path], len(l.runs))
	}
	return run
}

func (l *loader) finish(run *Run) {
	if entry, found := l.schedulers[keyOf(run.Engine)]; found {
		run.Engine.CacheConfig = entry.Record.(*spans.Engine).CacheConfig
		run.Status.Value, run.Status.Known = entry.Status()
	}
	run.Incomplete, run.Losses = l.incomplete, l.losses[run.instance]
	run.finish()
	// A parent is in no run, so its sequences answer to its aliases.
	for _, r := range run.All() {
		for _, alias := range l.parentAliases[family{r.Span.TraceID, r.ParentID}] {
			if r.Role == spans.Sequence && !slices.Contains(r.Aliases, alias) {
				r.Aliases = append(r.Aliases, alias)
			}
		}
	}
}

// foldRejected gives the requests of a model that was only ever refused, as a mistyped one
// is behind a proxy, to the busiest run of the same process.
func foldRejected(runs []*Run) []*Run {
	type process struct{ file, instance string }
	onlyRejected := func(run *Run) bool {
		return len(run.Steps)+len(run.Open) == 0 && len(run.Requests) > 0 &&
			!slices.ContainsFunc(run.Requests, func(r *spans.Request) bool { return r.Outcome != spans.Rejected })
	}
	busiest := map[process]*Run{}
	for _, run := range runs {
		p := process{run.file, run.instance}
		if !onlyRejected(run) && (busiest[p] == nil || len(run.Requests) > len(busiest[p].Requests)) {
			busiest[p] = run
		}
	}
	return slices.DeleteFunc(runs, func(run *Run) bool {
		server := busiest[process{run.file, run.instance}]
		if server == nil || server.Engine.Model == run.Engine.Model || !onlyRejected(run) {
			return false
		}
		for _, request := range run.Requests {
			server.addRequest(request)
		}
		return true
	})
}

const instanceID = "service.instance.id"
