package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	maxTenants, maxFindings = 4, 3
	// A tenant's name is cut at tenantWidth, and an engine's at labelWidth.
	tenantWidth, labelWidth = 20, 32
	unknown                 = human.Unknown
)

func (b *Board) title() string {
	return fmt.Sprintf("%s at %s, over the last %s", b.Name, human.Time(b.read), human.Duration(window))
}

// summary stands between the alarms and the open requests, the most urgent first.
func (b *Board) summary() []string {
	if len(b.Engines) == 0 {
		return []string{"", "No engine is reporting: none has begun, or their process has closed them, stopped or died.", ""}
	}
	all, lines := analysis.NewGroup(b.Engines...), []string{""}
	for _, section := range [][]string{b.engineTable(), b.findingLines(), causeLines(all), tenantTable(all)} {
		if len(section) > 0 {
			lines = append(append(lines, section...), "")
		}
	}
	return lines
}

func (b *Board) engineTable() []string {
	rows := [][]string{{"ENGINE", "RUNNING", "WAITING", "TOKENS/S", "BATCH", "STEP", "SPEED", "KV", "CACHE HITS"}}
	for _, run := range b.Engines {
		status := &run.Status.Value
		from := slices.MaxFunc([]time.Time{status.Now.Add(-window), status.Started, run.From}, time.Time.Compare)
		s := run.Split(from, status.Now, 1)[0]
		throughput, batch, step := unknown, unknown, unknown
		if rate, _, ok := s.Rate(s.Emitted); ok && s.Emitted.Untold == 0 {
			throughput = human.Number(rate)
			if rate > 0 && status.Steps == 0 {
				throughput = "~" + throughput // Each request's tokens are spread evenly over their time.
			}
		}
		if s.Steps.Count.Value > 0 {
			batch, step = human.Number(s.Steps.BatchSize.Mean()), human.Duration(s.Steps.Time.Mean())
		}
		running := human.Count(s.Open.Running)
		if slots := run.Engine.MaxSequences; slots > 0 {
			running += "/" + human.Count(slots)
		}
		rows = append(rows, []string{human.Short(run.Label, labelWidth), running, human.Count(s.Open.Waiting), throughput, batch, step, percent(status.Speed), percent(status.KVUsage), explain.Cached(s)})
	}
	return human.Columns("lr", rows)
}

func percent(share spans.Optional[float64]) string {
	if !share.Known {
		return unknown
	}
	return human.Percent(share.Value)
}

func (b *Board) findingLines() []string {
	if len(b.findings) == 0 {
		return nil
	}
	heading := fmt.Sprintf("FINDINGS of the last %.0f minutes; otelllm explain has their costs and remedies", findingsWindow.Minutes())
	return append([]string{heading}, b.findings[:min(len(b.findings), maxFindings)]...)
}

func causeLines(all *analysis.Group) []string {
	var held, shares []string
	for _, cause := range all.Open.WaitingFor.Largest() {
		held = append(held, human.Text(string(cause))+" "+human.Count(all.Open.WaitingFor[cause].Value))
	}
	var causes analysis.Totals[spans.Cause]
	causes.Merge(all.Open.Causes)
	causes.Merge(all.Spent.Causes)
	for _, cause := range causes.Largest() {
		if share := causes[cause].Value / causes.Sum().Value; share >= 0.01 {
			shares = append(shares, human.Text(string(cause))+" "+human.Percent(share))
		}
	}
	if len(shares) == 0 {
		return nil
	}
	spent := strings.Join(shares, ", ")
	if slices.ContainsFunc(all.Members, func(r *spans.Request) bool { return r.CausesEstimated && !r.DelayCaused.Known }) {
		spent += " (estimated)"
	}
	return []string{"Requests held up now by  " + cmp.Or(strings.Join(held, ", "), "nothing"), "Requests' time went to   " + spent}
}

// tenantTable has the tenant that has caused the most delay, which may have no request open,
// and then those with the most open requests. Requests without a tenant count as one.
func tenantTable(all *analysis.Group) []string {
	tenants := all.ByTenant()
	if !slices.ContainsFunc(tenants, func(t *analysis.Group) bool { return t.Key != "" }) {
		return nil
	}
	busiest := func(a, b *analysis.Group) int { return b.Open.Count() - a.Open.Count() }
	slices.SortStableFunc(tenants, func(a, b *analysis.Group) int {
		return cmp.Or(cmp.Compare(all.Caused(b).Value, all.Caused(a).Value), busiest(a, b))
	})
	slices.SortStableFunc(tenants[1:], busiest)
	rows := [][]string{{"TENANT", "RUNNING", "WAITING", "OLDEST", "DELAY CAUSED", "CACHE HITS"}}
	for _, t := range tenants[:min(len(tenants), maxTenants)] {
		oldest := unknown
		if t.Open.Count() > 0 {
			oldest = human.Duration(t.Open.Oldest)
		}
		rows = append(rows, []string{tenant(t.Key), human.Count(t.Open.Running), human.Count(t.Open.Waiting), oldest, explain.Seconds(all.Caused(t)), explain.Cached(t.Stats)})
	}
	lines := human.Columns("lr", rows)
	if more := len(tenants) - maxTenants; more > 0 {
		lines = append(lines, "and "+human.Of(more, "more tenant"))
	}
	return lines
}

func tenant(name string) string { return cmp.Or(human.Short(name, tenantWidth), unknown) }

// requestTable has a line for each of some open requests, after one of headings.
func (b *Board) requestTable(requests []request) []string {
	if len(b.open) == 0 {
		return []string{"No request is open."}
	}
	rows := [][]string{{"AGE", "STATE", "CAUSE", "TOKENS", "TENANT", "REQUEST", "HELD UP BY"}}
	for _, r := range requests {
		holdup, tokens := analysis.Holdup(r.Request), unknown
		cause := cmp.Or(human.Text(string(holdup.Cause)), unknown)
		if holdup.Reason != "" {
			cause += " (" + human.Text(string(holdup.Reason)) + ")"
		}
		if count, known := r.OutputTokens.Get(); known {
			tokens = human.Count(count)
		}
		rows = append(rows, []string{
			// A fixed width keeps the columns still as the ages grow.
			fmt.Sprintf("%8s", human.Duration(r.Duration())), analysis.State(r.Request), cause,
			tokens, tenant(r.Tenant), human.Text(analysis.Name(r.Request)), human.Text(holdup.By),
		})
	}
	return human.Columns("rllrl", rows)
}
