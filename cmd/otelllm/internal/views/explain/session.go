package explain

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// mostTurns is how many rows a session has room for on a screen.
const mostTurns = screenLines - 14

// writeSession prints the requests of some runs as the turns of one session.
func writeSession(w io.Writer, id string, runs []*analysis.Run) error {
	turns, o := analysis.Turns(runs), Overview{analysis.NewGroup(runs...)}
	if len(turns) == 0 {
		return errors.New("the input has no request of that session")
	}
	var rows []string
	var between time.Duration
	reached := turns[0].Arrived
	for i, turn := range turns {
		// Turns may overlap, and only the time with none in an engine is between them.
		pause := max(turn.Arrived.Sub(reached), 0)
		between += pause
		if end := analysis.End(turn.Request); end.After(reached) {
			reached = end
		}
		rows = append(rows, turnRow(i, turn, pause))
	}
	length := reached.Sub(turns[0].Arrived)

	var p page
	p.linef("Session %s: %s over %s from %s", human.Text(id), human.Of(len(turns), "turn"), human.Duration(length), human.Time(turns[0].Arrived))
	p.row("Time", human.Duration(length-between)+" in the engine", human.Duration(between)+" between turns")
	var causes []string
	for _, cause := range o.Spent[analysis.Whole].Causes.Largest() {
		if spent := o.Spent[analysis.Whole].Causes[cause]; spent.Value >= o.Spent[analysis.Whole].Time.Value/100 {
			causes = append(causes, human.Text(string(cause))+" "+Seconds(spent))
		}
	}
	p.row("Sum of turns", causes...)
	p.cache(o)
	p.linef("")
	p.table(append([]string{"turn\tpause\tprompt\tcached\tfirst token\ttook\t  held up by"}, slowestRows(turns, rows)...))
	if left := len(turns) - mostTurns; left > 0 {
		p.linef("  These are the slowest turns. --json lists the other %s too.", human.Count(left))
	}
	if slices.ContainsFunc(turns, func(t analysis.Turn) bool { return t.Weight != 1 && !analysis.IsOpen(t.Request) }) {
		p.linef("  The input was sampled, so turns may be missing, and totals are estimates.")
	}
	_, err := p.WriteTo(w)
	return err
}

func turnRow(i int, t analysis.Turn, pause time.Duration) string {
	paused, prompt, cached, first := absent, absent, absent, absent
	if i > 0 {
		paused = human.Duration(pause)
	}
	if tokens := t.PromptTokens.Value; tokens > 0 {
		prompt = human.Count(tokens)
		if t.CachedTokens.Known {
			cached = human.Percent(float64(t.CachedTokens.Value) / float64(tokens))
		}
	}
	if wait, known := t.TimeToFirstToken(); known {
		first = human.Duration(wait)
	}
	var why []string
	if !t.Outcome.Success() {
		why = append(why, human.Text(string(analysis.Outcome(t.Request))))
	}
	headline, _ := t.Headline()
	for _, d := range t.Causes {
		if d.Cause == spans.CauseCacheMiss && isNotable(d.Time, t.Duration()/4) || d.Cause == headline.Cause {
			why = append(why, human.Text(cmp.Or(string(d.Reason), string(d.Cause)))+" "+human.Duration(d.Time))
		}
	}
	row := fmt.Sprintf("%d %s\t%s\t%s\t%s\t%s\t%s\t  %s", i+1, human.Text(analysis.Name(t.Request)), paused, prompt, cached, first,
		human.Duration(t.Duration()), strings.Join(why, ", "))
	return strings.TrimRight(row, " ")
}

// slowestRows returns the rows that fit, in their order.
func slowestRows(turns []analysis.Turn, rows []string) (kept []string) {
	order := make([]int, len(turns))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(turns[b].Duration(), turns[a].Duration()) })
	for _, i := range slices.Sorted(slices.Values(order[:min(len(order), mostTurns)])) {
		kept = append(kept, rows[i])
	}
	return kept
}

// cache prints the hit rate and, with fingerprints, the rate that was possible and what was missed.
func (p *page) cache(o Overview) {
	facts := []string{o.share(o.HitRate()) + " of prompt tokens cached", o.share(o.PossibleRate()) + " possible"}
	for _, reason := range o.MissedTokens.Largest() {
		facts = append(facts, Count(o.MissedTokens[reason])+" missed ("+human.Text(string(reason))+")")
	}
	p.row("Prefix cache", facts...)
}
