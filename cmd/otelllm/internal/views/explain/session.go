package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// mostTurns is how many rows a session has room for on a screen.
const mostTurns = screenLines - 14

// pauses returns the time before each of a session's turns, and how the session's time
// divides. Turns may overlap, and only the time with none in an engine is between them.
func pauses(turns []*spans.Request) (before []time.Duration, inEngine, between time.Duration) {
	reached := turns[0].Arrived
	for _, turn := range turns {
		pause := max(turn.Arrived.Sub(reached), 0)
		before, between, reached = append(before, pause), between+pause, spans.Later(reached, analysis.End(turn))
	}
	return before, reached.Sub(turns[0].Arrived) - between, between
}

// session adds the requests of some runs as the turns of one session.
func (p *page) session(id string, runs []*analysis.Run) {
	o := Overview{analysis.NewGroup(runs...)}
	turns, spent := o.Members, o.Spent
	before, inEngine, between := pauses(turns)
	p.Linef("Session %s: %s over %s from %s", human.Text(id), human.Of(len(turns), "turn"), human.Duration(inEngine+between), human.Time(turns[0].Arrived))
	p.row("Time", human.Duration(inEngine)+" in the engine, "+human.Duration(between)+" between turns")
	var causes human.Phrases
	for _, cause := range spent.Causes.Largest() {
		causes.If(spent.Causes[cause].Value >= spent.Time.Value/100, "%v %v", cause, Seconds(spent.Causes[cause]))
	}
	p.row("Sum of turns", causes.Join(", "))
	p.figures(o, CacheHits)
	p.Linef("")

	slowest := o.Worst(analysis.Whole)
	slowest = slowest[:min(len(slowest), mostTurns)]
	rows := [][]string{{"turn", "pause", "prompt", "cached", "first token", "took", "held up by"}}
	for i, turn := range turns {
		if len(turns) <= mostTurns || slices.Contains(slowest, turn) {
			rows = append(rows, turnRow(i, turn, before[i]))
		}
	}
	p.Table("", "lrrrrrl", rows)
	if len(turns) > mostTurns {
		p.Linef("  These are the slowest turns. --json lists the other %s too.", human.Count(len(turns)-len(slowest)))
	}
	if !o.Sampling.Complete() {
		p.Linef("  The input was sampled, so turns may be missing, and totals are estimates.")
	}
}

func turnRow(i int, r *spans.Request, pause time.Duration) []string {
	var why human.Phrases
	why.If(!r.Outcome.Success(), "%v", cmp.Or(analysis.Outcome(r), "open"))
	headline, _ := r.Headline()
	for _, d := range r.Causes {
		why.If(d.Cause == spans.CauseCacheMiss && isNotable(d.Time, r.Duration()/4) || d.Cause == headline.Cause, "%v %v", cmp.Or(string(d.Reason), string(d.Cause)), d.Time)
	}
	known := func(known bool, text string) string { return cmp.Or(when(known, text), human.Unknown) }
	prompt := r.PromptTokens.Value
	wait, came := r.TimeToFirstToken()
	return []string{
		fmt.Sprint(i+1, " ", human.Short(analysis.Name(r), widestName)), known(i > 0, human.Duration(pause)), known(prompt > 0, human.Count(prompt)),
		known(r.CachedTokens.Known, human.Percent(float64(r.CachedTokens.Value)/float64(prompt))), known(came, human.Duration(wait)), human.Duration(r.Duration()), why.Join(", "),
	}
}
