package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A Cell is a figure in words. It has no Value if that is not known. Within is the interval
// of an estimate, and Detail is shown only where there is room.
type Cell struct{ Value, Within, Detail string }

// TooFew is the cell of a figure that a sample is too small for.
var TooFew = Cell{Detail: "the sample cannot tell"}

// String is the cell on one line.
func (c Cell) String() string {
	return join(" · ", cmp.Or(c.Value, human.Unknown)+when(c.Within != "", " ("+c.Within+")"), c.Detail)
}

// A Figure is one number of any group of requests, for a terminal or a page.
type Figure struct {
	Name string
	Of   func(*analysis.Group) Cell
}

// The figures that the views choose from.
var (
	Requests   = Figure{"Requests", func(g *analysis.Group) Cell { return Cell{Value: Count(g.Requests), Detail: endings(g)} }}
	FirstToken = Figure{"First token, p99", func(g *analysis.Group) Cell { return tail(&g.FirstToken) }}
	Gap        = Figure{"Token gap, p99", func(g *analysis.Group) Cell { return tail(&g.Gap) }}
	EndToEnd   = Figure{"End to end, p99", func(g *analysis.Group) Cell { return tail(&g.EndToEnd) }}
	MetSLO     = Figure{"Met the SLO", metSLO}
	CacheHits  = Figure{"Cache hits", cacheHits}
	// Headlines sum up a service.
	Headlines = []Figure{Requests, {"Output tokens/s", throughput}, FirstToken, Gap, EndToEnd, MetSLO, CacheHits, {"Wasted tokens", waste}}
)

// estimate writes a value as it is or, if it has a margin, as in "~750 ±300".
func estimate(value, margin float64, write func(float64) string) string {
	if margin > 0 {
		return "~" + write(value) + " ±" + write(margin)
	}
	return write(value)
}

// Count writes a total of requests or tokens that may be from a sample, and that some records may not have told.
func Count(t analysis.Total) string {
	switch {
	case t.Untold > 0 && t.Value == 0:
		return "unknown"
	case !t.Reliable():
		return "some"
	default:
		return when(t.Untold > 0, "at least ") + estimate(t.Value, t.Margin(), human.Count)
	}
}

// Seconds writes a total of seconds, of which a few requests can make most.
func Seconds(t analysis.Total) string {
	if !t.Precise() {
		return "some"
	}
	return estimate(t.Value, t.Margin(), human.Seconds)
}

// Mean writes the mean length of some requests, with a margin if they are a sample.
func Mean(band *analysis.Band) string {
	return estimate(band.Length().Seconds(), band.Time.Margin()/band.Count.Value, human.Seconds)
}

// Quantile writes a quantile and, if it is from a sample, the range that it lies in.
func Quantile(d *analysis.Distribution, q float64) Cell {
	switch low, high, ok := d.Bounds(q); {
	case !ok:
		return Cell{}
	case d.Sampled():
		return Cell{Value: "~" + human.Duration(d.Quantile(q)), Within: human.Sprintf("%v to %v", low, high)}
	default:
		return Cell{Value: human.Duration(d.Quantile(q))}
	}
}

// Share writes a part of a whole.
func Share(part, whole analysis.Total) Cell {
	switch share, low, high, ok := part.ShareOf(whole); {
	case whole.Value == 0:
		return Cell{}
	case !ok:
		return TooFew
	case low < high:
		return Cell{Value: "~" + human.Percent(share), Within: human.Percent(low) + " to " + human.Percent(high)}
	default:
		return Cell{Value: human.Percent(share)}
	}
}

func tail(d *analysis.Distribution) Cell {
	c := Quantile(d, 0.99)
	if median := Quantile(d, 0.5); median.Value != "" {
		c.Detail = "median " + median.String()
	} else if !d.Empty() {
		return TooFew
	}
	return c
}

// endings lists the outcomes with their counts, as in "38 stop, 2 abort".
func endings(g *analysis.Group) string {
	var words human.Phrases
	for _, outcome := range spans.Outcomes() {
		n, seen := g.Outcomes[outcome]
		if seen && len(g.Outcomes) == 1 {
			return "all" + when(g.Sampling.Sampled > 0, " in the sample") + " ended as " + string(outcome)
		}
		words.If(n.Value > 0, "%v %v", Count(n), outcome)
		words.If(seen && n.Value == 0, "some %v", outcome)
	}
	return words.Join(", ")
}

func metSLO(g *analysis.Group) Cell {
	c := Share(g.Met, g.Judged)
	if g.Sampling.OnlyKept() {
		return TooFew
	} else if c.Value != "" && c.Within == "" {
		c.Detail = Count(g.Met) + " of " + Count(g.Judged)
	}
	return c
}

func throughput(g *analysis.Group) (c Cell) {
	rate, margin, ok := g.Rate(g.Emitted)
	switch {
	case g.Emitted.Value == 0 || g.Period() <= 0:
	case !ok:
		return TooFew
	default:
		c.Value = when(g.Emitted.Untold > 0, "≥ ") + estimate(rate, margin, human.Number)
	}
	if busy := g.Busy(); human.Finite(busy) {
		c.Detail = "busy " + when(g.Sampling.MissingSteps > 0, "~") + human.Percent(busy) + " of the time"
	}
	return c
}

// cacheHits has, with fingerprints, the rate that was possible and what was missed.
func cacheHits(g *analysis.Group) Cell {
	c := Share(g.CachedTokens, g.SoughtTokens)
	if possible, known := g.PossibleRate(); known && c.Value != "" {
		c.Within = join("; ", c.Within, when(c.Within != "", "~")+human.Percent(possible)+" possible")
	}
	var missed human.Phrases
	for _, reason := range g.MissedTokens.Largest() {
		tokens := g.MissedTokens[reason]
		missed.If(tokens.Precise(), "%v tokens missed (%v)", Count(tokens), reason)
		missed.If(!tokens.Precise(), "some tokens missed (%v)", reason)
	}
	c.Detail = cmp.Or(c.Detail, missed.Join(", "))
	return c
}

// Cached gives the hit rate and, in brackets, the rate that was possible.
func Cached(s *analysis.Stats) string {
	c := Share(s.CachedTokens, s.SoughtTokens)
	if possible, known := s.PossibleRate(); known && c.Value != "" {
		return c.Value + " (" + when(c.Within != "", "~") + human.Percent(possible) + ")"
	}
	return cmp.Or(c.Value, human.Unknown)
}

// waste is the tokens that were computed in vain. Only steps tell of most, so without all steps it is a lower bound.
func waste(g *analysis.Group) Cell {
	total := g.Unfinished.Plus(g.Recomputed).Plus(g.RejectedDrafts)
	if total.Value == 0 || !total.Precise() {
		return Cell{}
	}
	var why human.Phrases
	why.If(g.Unfinished.Value > 0, "%v unfinished", Count(g.Unfinished))
	why.If(g.Recomputed.Value > 0, "%v recomputed", Count(g.Recomputed))
	why.If(g.RejectedDrafts.Value > 0, "%v in rejected drafts", Count(g.RejectedDrafts))
	why.If(g.Steps.Count.Value == 0, "any others would take steps")
	return Cell{Value: when(g.Sampling.MissingSteps > 0, "≥ ") + Count(total), Detail: why.Join(", ")}
}

// when returns a mark if it applies.
func when(applies bool, mark string) string {
	if applies {
		return mark
	}
	return ""
}

// join leaves out the texts that are empty.
func join(separator string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}
