package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
		before, between, reached = append(before, pause), between+pause, analysis.Later(reached, analysis.End(turn))
	}
	return before, reached.Sub(turns[0].Arrived) - between, between
}

// session adds the requests of some runs as the turns of one session.
func (p *page) session(id string, runs []*analysis.Run) {
	o := Overview{analysis.NewGroup(runs...)}
	turns, spent := o.Members, o.Spent
	before, inEngine, between := pauses(turns)
	p.Linef("Session %s: %s over %s from %s", human.Text(id), human.Of(len(turns), "turn"), human.Duration(inEngine+between), human.Time(turns[0].Arrived))
	p.row("Time", human.Duration(inEngine)+" in the engine", human.Duration(between)+" between turns")
	var causes []string
	for _, cause := range spent.Causes.Largest() {
		if spent.Causes[cause].Value >= spent.Time.Value/100 {
			causes = append(causes, human.Text(string(cause))+" "+Seconds(spent.Causes[cause]))
		}
	}
	p.row("Sum of turns", causes...)
	p.cache(o)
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
	paused, prompt, cached, first := human.Unknown, human.Unknown, human.Unknown, human.Unknown
	if i > 0 {
		paused = human.Duration(pause)
	}
	if tokens := r.PromptTokens.Value; tokens > 0 {
		prompt = human.Count(tokens)
		if r.CachedTokens.Known {
			cached = human.Percent(float64(r.CachedTokens.Value) / float64(tokens))
		}
	}
	if wait, known := r.TimeToFirstToken(); known {
		first = human.Duration(wait)
	}
	var why []string
	if !r.Outcome.Success() {
		why = append(why, human.Text(cmp.Or(string(analysis.Outcome(r)), "open")))
	}
	headline, _ := r.Headline()
	for _, d := range r.Causes {
		if d.Cause == spans.CauseCacheMiss && isNotable(d.Time, r.Duration()/4) || d.Cause == headline.Cause {
			why = append(why, human.Text(cmp.Or(string(d.Reason), string(d.Cause)))+" "+human.Duration(d.Time))
		}
	}
	return []string{fmt.Sprint(i+1, " ", human.Short(analysis.Name(r), widestName)), paused, prompt, cached, first, human.Duration(r.Duration()), strings.Join(why, ", ")}
}
