package analysis

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Group is some requests with their stats: those of one run, of several, or of one
// tenant or session in them.
type Group struct {
	// Key is what [Group.By] grouped by.
	Key  string
	Runs []*Run
	// Members are ended or open, in order of arrival.
	Members []*spans.Request
	*Stats
	// counted has, for each engine, the stats of tenants that were counted before its requests were thinned.
	counted map[*spans.Engine]map[string]*Stats
}

// NewGroup merges runs.
func NewGroup(runs ...*Run) *Group {
	g := &Group{Runs: runs, Stats: new(Stats), counted: map[*spans.Engine]map[string]*Stats{}}
	for _, run := range runs {
		g.Members, g.counted[run.Engine] = append(g.Members, run.All()...), run.tenants
		if len(runs) == 1 {
			g.Stats = run.Stats // A copy for each engine of a large fleet would cost much.
			return g
		}
		g.Merge(run.Stats)
	}
	slices.SortStableFunc(g.Members, byArrival)
	return g
}

// partition groups runs by a key. The groups and their runs are in the order of the input.
func partition[K comparable](runs []*Run, key func(*Run) K) (groups []*Group) {
	byKey := map[K][]*Run{}
	for _, run := range runs {
		byKey[key(run)] = append(byKey[key(run)], run)
	}
	for _, run := range runs {
		if part := byKey[key(run)]; part[0] == run {
			groups = append(groups, NewGroup(part...))
		}
	}
	return groups
}

// By splits the requests by a key, and returns the groups, the largest first. They have
// no steps, which serve all of them.
func (g *Group) By(key func(*spans.Request) string) []*Group { return g.split(key, nil) }

// ByTenant is [Group.By] for the tenant, and is exact even for thinned runs.
func (g *Group) ByTenant() []*Group {
	return g.split(func(r *spans.Request) string { return r.Tenant }, g.counted)
}

// split takes the stats of a key's ended requests from those that a run has counted, if it has them.
func (g *Group) split(key func(*spans.Request) string, counted map[*spans.Engine]map[string]*Stats) []*Group {
	groups := map[string]*Group{}
	groupOf := func(key string) *Group {
		if groups[key] == nil {
			groups[key] = &Group{Key: key, Runs: g.Runs, Stats: &Stats{Flow: Flow{From: g.From, To: g.To}, Sampling: Sampling{Thinned: g.Sampling.Thinned}}}
		}
		return groups[key]
	}
	for _, run := range g.Runs {
		for key, stats := range counted[run.Engine] {
			groupOf(key).Merge(stats)
		}
	}
	for _, r := range g.Members {
		part := groupOf(key(r))
		part.Members = append(part.Members, r)
		if IsOpen(r) || counted[r.Engine][part.Key] == nil {
			periods{part.Stats}.addRequest(r, g.Sampling.draw(r))
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(b.Requests.Value, a.Requests.Value), cmp.Compare(a.Key, b.Key))
	})
}

// Tenants returns the groups of the requests that have a tenant, those that caused the
// most delay first.
func (g *Group) Tenants() []*Group {
	tenants := slices.DeleteFunc(g.ByTenant(), func(t *Group) bool { return t.Key == "" })
	slices.SortStableFunc(tenants, func(a, b *Group) int { return cmp.Compare(g.Caused(b).Value, g.Caused(a).Value) })
	return tenants
}

// Caused is the delay that one of the group's tenants caused: the sum of its requests'
// own shares or, where records have none, as behind a proxy, what it is named for.
func (g *Group) Caused(tenant *Group) Total {
	if g.DelayCaused.Value > 0 {
		return tenant.DelayCaused
	}
	return g.Blamed[tenant.Key]
}

// Worst returns the requests that measure anything, the worst first.
func (g *Group) Worst(m Measure) []*spans.Request {
	worst := slices.DeleteFunc(slices.Clone(g.Members), func(r *spans.Request) bool { return m.Length(r) <= 0 })
	slices.SortStableFunc(worst, func(a, b *spans.Request) int { return cmp.Compare(m.Length(b), m.Length(a)) })
	return worst
}

// A Culprit is a request that others are blamed on.
type Culprit struct {
	ID, Tenant string
	// Victims counts the requests in the source that name it.
	Victims int
	// Total is what it is known to have cost them. Cause is that of the longest delay.
	Total, longest time.Duration
	Cause          spans.Cause
}

// Culprits returns the n culprits behind the most delay.
func (g *Group) Culprits(n int) []Culprit {
	byID := map[string]Culprit{}
	for _, r := range g.Members {
		blame, ok := Blame(r)
		if !ok {
			continue
		}
		c := byID[blame.By]
		if blame.Time >= c.longest {
			c.ID, c.Tenant, c.longest, c.Cause = blame.By, blame.ByTenant, blame.Time, blame.Cause
		}
		c.Victims++
		c.Total += blame.ByTime
		byID[blame.By] = c
	}
	culprits := slices.SortedFunc(maps.Values(byID), func(a, b Culprit) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), b.Victims-a.Victims, cmp.Compare(a.ID, b.ID))
	})
	return culprits[:min(n, len(culprits))]
}

// Fleets groups the runs of one model that were under way at the same time, or in one
// unbroken chain of such.
func Fleets(runs []*Run) []*Group {
	type fleet struct{ until time.Time }
	latest, fleetOf := map[string]*fleet{}, map[*Run]*fleet{}
	for _, run := range slices.SortedStableFunc(slices.Values(runs), func(a, b *Run) int { return a.Start.Compare(b.Start) }) {
		f := latest[run.Engine.Model]
		if f == nil || run.Start.After(f.until) {
			f = new(fleet)
		}
		f.until, latest[run.Engine.Model], fleetOf[run] = spans.Later(f.until, run.End), f, f
	}
	return partition(runs, func(run *Run) *fleet { return fleetOf[run] })
}

// Experiments returns the runs of each source, under its name. Sources that have the
// replicas of a fleet are one experiment, unless they look like replays: two have the
// same engine of one host, and either the same first request or no third beside them.
func Experiments(runs []*Run) []*Group {
	type engine struct{ host, model, name, firstRequest string }
	names, fileOf := fileNames(runs), map[engine]string{}
	spread, repeated := false, false
	for _, fleet := range Fleets(runs) {
		for _, run := range fleet.Runs {
			e := engine{host: run.Host, model: run.Engine.Model, name: run.Engine.Name}
			if len(names) > 2 && len(run.Requests) > 0 {
				e.firstRequest = Name(run.Requests[0])
			}
			other, seen := fileOf[e]
			fileOf[e], repeated = run.file, repeated || seen && other != run.file
			spread = spread || run.file != fleet.Runs[0].file
		}
	}
	if spread && !repeated {
		return []*Group{NewGroup(runs...)}
	}
	experiments := partition(runs, func(run *Run) string { return run.file })
	for _, g := range experiments {
		g.Key = names[g.Runs[0].file]
	}
	return experiments
}
