package spans

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
)

// Lists of structs travel as one list for each field, since backends show and
// index nothing deeper.

func (c *codec) texts(key attribute.Key, p *[]string) {
	if c.reading {
		if v := c.find(key, attribute.STRINGSLICE); v != nil {
			*p = v.AsStringSlice()
		}
	} else if len(*p) > 0 {
		c.put(key.StringSlice(*p))
	}
}

func (c *codec) ints(key attribute.Key) []int64 {
	if v := c.find(key, attribute.INT64SLICE); v != nil {
		return v.AsInt64Slice()
	}
	return nil
}

// column reads the times that go with a list of n entries.
func (c *codec) column(key attribute.Key, n int) []float64 {
	if v := c.find(key, attribute.FLOAT64SLICE); v != nil {
		if column := v.AsFloat64Slice(); len(column) == n {
			return column
		}
	}
	c.fail(key, "has the wrong length")
	return make([]float64, n)
}

func (c *codec) counts(key attribute.Key, p *[]int) {
	if c.reading {
		for _, n := range c.ints(key) {
			*p = append(*p, c.checkCount(key, n))
		}
	} else if len(*p) > 0 {
		c.put(key.IntSlice(*p))
	}
}

func (c *codec) gaps(p *[]Gaps) {
	if c.reading {
		if counts := c.ints(semconv.TallyGapCounts); len(counts) > 0 {
			for i, total := range c.column(semconv.TallyGapTotals, len(counts)) {
				*p = append(*p, Gaps{
					Count: c.checkCount(semconv.TallyGapCounts, counts[i]),
					Total: c.checkSeconds(semconv.TallyGapTotals, total),
				})
			}
		}
	} else if len(*p) > 0 {
		c.put(semconv.TallyGapCounts.Int64Slice(project(*p, func(g Gaps) int64 { return int64(g.Count) })))
		c.put(semconv.TallyGapTotals.Float64Slice(project(*p, func(g Gaps) float64 { return toSeconds(g.Total) })))
	}
}

func (c *codec) intervals(names, starts, durations attribute.Key, p *[]Interval, since time.Time) {
	list := project(*p, func(i Interval) string { return i.Name })
	if c.texts(names, &list); len(list) == 0 {
		return
	}
	if !c.reading {
		c.put(starts.Float64Slice(project(*p, func(i Interval) float64 { return toSeconds(i.Start.Sub(since)) })))
		c.put(durations.Float64Slice(project(*p, func(i Interval) float64 { return toSeconds(i.Duration) })))
		return
	}
	offsets, lengths := c.column(starts, len(list)), c.column(durations, len(list))
	for i, name := range list {
		start := since.Add(c.checkSeconds(starts, offsets[i]))
		*p = append(*p, Interval{Name: name, Start: start, Duration: c.checkSeconds(durations, lengths[i])})
	}
}

func (c *codec) operators(p *[]Operator) {
	names := project(*p, func(o Operator) string { return o.Name })
	if c.texts(semconv.OperatorNames, &names); len(names) == 0 {
		return
	}
	if !c.reading {
		c.put(semconv.OperatorSeconds.Float64Slice(project(*p, func(o Operator) float64 { return toSeconds(o.Time) })))
		return
	}
	for i, seconds := range c.column(semconv.OperatorSeconds, len(names)) {
		*p = append(*p, Operator{Name: names[i], Time: c.checkSeconds(semconv.OperatorSeconds, seconds)})
	}
}

func (c *codec) causes(p *[]Delay) {
	names := project(*p, func(d Delay) string { return string(d.Cause) })
	if c.texts(semconv.CauseNames, &names); len(names) == 0 {
		return
	}
	if c.reading {
		seconds, early := c.column(semconv.CauseSeconds, len(names)), c.column(semconv.CauseSecondsToFirstToken, len(names))
		*p = slices.Grow(*p, len(names))
		for i, name := range names {
			*p = append(*p, Delay{
				Cause:        Cause(name),
				Time:         c.checkSeconds(semconv.CauseSeconds, seconds[i]),
				ToFirstToken: c.checkSeconds(semconv.CauseSecondsToFirstToken, early[i]),
			})
		}
	} else {
		c.put(semconv.CauseSeconds.Float64Slice(project(*p, func(d Delay) float64 { return toSeconds(d.Time) })))
		c.put(semconv.CauseSecondsToFirstToken.Float64Slice(project(*p, func(d Delay) float64 { return toSeconds(d.ToFirstToken) })))
	}
	c.sparseColumn(semconv.CauseBy, *p, func(d *Delay) *string { return &d.By })
	c.sparseColumn(semconv.CauseByTenants, *p, func(d *Delay) *string { return &d.ByTenant })
}

// sparseColumn moves one text of each delay, and is left out if all are empty.
func (c *codec) sparseColumn(key attribute.Key, delays []Delay, field func(*Delay) *string) {
	var column []string
	for i := range delays {
		if text := *field(&delays[i]); text != "" {
			if column == nil {
				column = make([]string, len(delays))
			}
			column[i] = text
		}
	}
	if c.texts(key, &column); !c.reading || column == nil {
		return
	}
	if len(column) != len(delays) {
		c.fail(key, "has the wrong length")
		return
	}
	for i, text := range column {
		*field(&delays[i]) = text
	}
}

// finishReason shares an attribute with the outcome, which stands in for it.
func (c *codec) finishReason(r *Request) {
	if !c.reading {
		if reason := cmp.Or(r.FinishReason, string(r.Outcome)); reason != "" {
			c.put(semconv.FinishReasons.StringSlice([]string{reason}))
		}
		return
	}
	// A value of another type is passed over: the attribute is not ours alone.
	if v := c.from.get(semconv.FinishReasons); v != nil {
		if reasons := v.AsStringSlice(); len(reasons) == 1 && reasons[0] != string(r.Outcome) {
			r.FinishReason = reasons[0]
		}
	}
}

func (c *codec) ranks(phases []Interval) {
	if c.reading {
		for i, rank := range c.ints(semconv.PhaseRanks) {
			if i < len(phases) && rank >= 0 {
				phases[i].Rank = Known(int(rank))
			}
		}
	} else if slices.ContainsFunc(phases, func(p Interval) bool { return p.Rank.Known }) {
		c.put(semconv.PhaseRanks.IntSlice(project(phases, func(p Interval) int {
			if !p.Rank.Known {
				return -1
			}
			return p.Rank.Value
		})))
	}
}

func (c *codec) stepRanges(p *[]StepRange) {
	text := formatRanges(*p)
	if !c.text(semconv.Steps, &text) || !c.reading {
		return
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseInt(from, 10, 64)
		last, errLast := strconv.ParseInt(to, 10, 64)
		if errFirst != nil || errLast != nil || last < first {
			// A limit on the length of attributes may have cut the list. No metric
			// depends on it, so the request is still worth having.
			return
		}
		*p = append(*p, StepRange{First: first, Last: last})
	}
}

func formatRanges(ranges []StepRange) string {
	text := make([]byte, 0, 32)
	for i, r := range ranges {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, r.First, 10)
		if r.Last != r.First {
			text = strconv.AppendInt(append(text, '-'), r.Last, 10)
		}
	}
	return string(text)
}

func (c *codec) settings(key attribute.Key, p *map[string]string) {
	list := project(slices.Sorted(maps.Keys(*p)), func(name string) string { return name + "=" + (*p)[name] })
	if c.texts(key, &list); !c.reading || len(list) == 0 {
		return
	}
	*p = make(map[string]string, len(list))
	for _, item := range list {
		name, value, _ := strings.Cut(item, "=")
		(*p)[name] = value
	}
}

func project[T, U any](list []T, field func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = field(item)
	}
	return out
}
