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
	// NoAnatomy saves the time that [Run.Anatomy] takes.
	NoAnatomy bool
	// Idle makes a run even of a running engine that has no request or step, and lets a source have nothing.
	Idle bool
	// MostRequests, unless 0, is how many are held. Of a larger source the stats still
	// count every record, but the runs keep only a sample.
	MostRequests int
}

// Read returns a run for each engine in a source, in the order of the files and
// then of time. An engine whose spans are spread over several files is one run.
// There may be none.
func Read(ctx context.Context, source sources.Source, options Options) ([]*Run, error) {
	l := loader{
		Options: options, byEngine: map[engineKey]*Run{}, schedulers: map[engineKey]tracefile.Entry{},
		fileOrder: map[string]int{}, parentAliases: map[family][]string{}, losses: map[string][]spans.Loss{},
	}
	l.requests = sieve[*spans.Request]{records: func(r *Run) *[]*spans.Request { return &r.Requests }, lot: l.requestLot, most: l.MostRequests}
	l.steps = sieve[*Step]{records: func(r *Run) *[]*Step { return &r.Steps }, lot: stepLot, most: stepsPerRequest * l.MostRequests}
	err := sources.Read(ctx, source, l.Filter, tracefile.Observer{Warn: l.warn, Progress: l.Progress}, l.add)
	if _, isEmpty := errors.AsType[sources.Nothing](err); err != nil && (!isEmpty || !l.Idle) {
		return nil, err
	}
	if l.thinned() {
		l.thin()
	} else {
		l.foldRejected()
	}
	l.estimateReplicaMisses()
	for _, run := range l.runs {
		l.finish(run)
	}
	slices.SortStableFunc(l.runs, func(a, b *Run) int {
		return cmp.Or(cmp.Compare(l.fileOrder[a.file], l.fileOrder[b.file]), a.Start.Compare(b.Start))
	})
	label(l.runs, l.unread())
	return l.runs, nil
}

// A loader sorts a source's records into runs.
type loader struct {
	Options
	runs      []*Run
	byEngine  map[engineKey]*Run
	fileOrder map[string]int
	requests  sieve[*spans.Request]
	steps     sieve[*Step]
	longest   *spans.Request
	turns     []turn
	// These may come before or after the records of the runs that they are about.
	schedulers    map[engineKey]tracefile.Entry
	parentAliases map[family][]string
	losses        map[string][]spans.Loss // by process instance
	incomplete    []sources.Incomplete
}

const instanceID = "service.instance.id"

type engineKey struct{ run, model, name string }

func keyOf(e *spans.Engine) engineKey { return engineKey{e.Run, e.Model, e.Name} }

// A family is a parent and its sequences.
type family struct {
	trace  trace.TraceID
	parent string
}

func (l *loader) warn(err error) {
	if why, ok := errors.AsType[sources.Incomplete](err); ok && !slices.Contains(l.incomplete, why) {
		l.incomplete = append(l.incomplete, why)
	}
	l.Tell(err)
}

func (l *loader) add(entry tracefile.Entry) {
	switch record := entry.Record.(type) {
	case *spans.Request:
		if record.Role != spans.Parent {
			l.addRequest(l.runOf(record.Engine, entry), record)
		} else if len(record.Aliases) > 0 {
			l.parentAliases[family{record.Span.TraceID, record.ID}] = record.Aliases
		}
	case *spans.Step:
		run := l.runOf(record.Engine, entry)
		run.addStep(record, l.WholeSteps)
		if !l.NoAnatomy {
			run.Anatomy.add(record)
		}
		l.steps.held++
	case *spans.Engine:
		l.schedulers[keyOf(record)] = entry
		if _, running := entry.Status(); running && l.Idle {
			l.runOf(record, entry)
		}
	case *spans.Loss:
		instance := entry.Resource.Text(instanceID)
		l.losses[instance] = append(l.losses[instance], *record)
	}
	if l.requests.full() || l.steps.full() {
		l.thin()
	}
}

func (l *loader) addRequest(run *Run, r *spans.Request) {
	*run.Engine = *r.Engine // A step's lacks the limits.
	run.addRequest(r)
	l.requests.held++
	if t, ok := turnOf(run, r); ok {
		l.turns = append(l.turns, t)
	}
	if l.longest == nil || r.Duration() > l.longest.Duration() {
		l.longest = r
	}
}

func (l *loader) runOf(engine *spans.Engine, entry tracefile.Entry) *Run {
	run := l.byEngine[keyOf(engine)]
	if run == nil {
		run = l.newRun(engine, entry)
		l.runs, l.byEngine[keyOf(engine)] = append(l.runs, run), run
		l.fileOrder[entry.Path] = cmp.Or(l.fileOrder[entry.Path], len(l.runs))
	}
	return run
}

func (l *loader) newRun(engine *spans.Engine, entry tracefile.Entry) *Run {
	return &Run{
		Engine: new(*engine), Host: entry.Resource.Text("k8s.pod.name", "host.name"), Tenant: l.Filter.Tenant,
		From: spans.Later(entry.RecordedFrom(), l.Filter.Since), to: l.Filter.Until, Stats: new(Stats), counting: counting{tenants: map[string]*Stats{}},
		file: entry.Path, service: entry.Resource.Text("service.name"), instance: entry.Resource.Text(instanceID),
	}
}

// foldRejected gives the requests of a model that was only ever refused, as a mistyped one
// is behind a proxy, to the busiest run of the same process.
func (l *loader) foldRejected() {
	type process struct{ file, instance string }
	onlyRejected := func(run *Run) bool {
		return len(run.Steps)+len(run.Open)+run.sampling.Records == 0 && len(run.Requests) > 0 &&
			!slices.ContainsFunc(run.Requests, func(r *spans.Request) bool { return r.Outcome != spans.Rejected })
	}
	busiest := map[process]*Run{}
	for _, run := range l.runs {
		p := process{run.file, run.instance}
		if !onlyRejected(run) && (busiest[p] == nil || len(run.Requests) > len(busiest[p].Requests)) {
			busiest[p] = run
		}
	}
	l.runs = slices.DeleteFunc(l.runs, func(run *Run) bool {
		server := busiest[process{run.file, run.instance}]
		if server == nil || server.Engine.Model == run.Engine.Model || !onlyRejected(run) {
			return false
		}
		for _, request := range run.Requests {
			server.addRequest(request)
		}
		delete(l.byEngine, keyOf(run.Engine))
		return true
	})
}

// unread stands in for the engines that a source named, but whose records a filter spared it from reading.
func (l *loader) unread() (runs []*Run) {
	if l.Filter.Request == "" && l.Filter.Session == "" {
		return nil
	}
	for key, entry := range l.schedulers {
		if l.byEngine[key] == nil {
			runs = append(runs, l.newRun(entry.Record.(*spans.Engine), entry))
		}
	}
	return runs
}

func (l *loader) finish(run *Run) {
	if entry, found := l.schedulers[keyOf(run.Engine)]; found {
		run.Engine.CacheConfig = entry.Record.(*spans.Engine).CacheConfig
		run.Status.Value, run.Status.Known = entry.Status()
	}
	run.Incomplete, run.Losses = l.incomplete, l.losses[run.instance]
	run.finish()
	if l.thinned() {
		l.weigh(run)
	}
	if len(l.parentAliases) == 0 {
		return
	}
	// A parent is in no run, so its sequences answer to its aliases.
	for _, r := range run.All() {
		for _, alias := range l.parentAliases[family{r.Span.TraceID, r.ParentID}] {
			if r.Role == spans.Sequence && !slices.Contains(r.Aliases, alias) {
				r.Aliases = append(r.Aliases, alias)
			}
		}
	}
}
