// Package comparison prints what changed between two runs, for a terminal or as JSON.
package comparison

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/compare"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// Amount writes one of a figure's values with its unit.
func Amount(v float64, unit string) string {
	if unit == "s" || !human.Finite(v) {
		return human.Seconds(v)
	}
	return human.Number(v) + " " + unit
}

// Change writes a figure's change, as in "+31%".
func Change(f compare.Figure) string {
	switch percent := math.Round(100 * f.Change); {
	case !human.Finite(percent):
		return human.Unknown
	case percent == 0:
		return "0%"
	default:
		return fmt.Sprintf("%+.0f%%", percent)
	}
}

// Noise writes a figure's noise, as in "±8%".
func Noise(f compare.Figure) string {
	switch {
	case math.IsNaN(f.Noise):
		return human.Unknown
	case f.Noise > 9.99:
		return ">999%"
	default:
		return fmt.Sprintf("±%.0f%%", 100*f.Noise)
	}
}

// Warnings says why the verdicts may not mean what they seem to.
func Warnings(c *compare.Comparison) []string {
	warnings, differences := human.Phrases{}, human.Phrases{}
	for _, f := range c.Traffic {
		differences.Add("%v went from %v to %v", f.Title, Amount(f.Before, f.Unit), Amount(f.After, f.Unit))
	}
	warnings.If(len(differences) > 0, "The traffic differs, so a change may not be the engine's: %v.", differences.Join("; "))
	for i, side := range []string{"before", "after"} {
		warnings.If(c.Earlier[i] > 0, "The source %v also holds %v, left out here. --since and --until pick another.", side, human.Of(c.Earlier[i], "earlier run"))
	}
	noisy := slices.ContainsFunc(c.Figures, func(f compare.Figure) bool { return f.Verdict == compare.CannotTell })
	fewest := slices.Min(c.Requests[:])
	warnings.If(c.Holed, "A source lost records, so its rates are too low and are not judged.")
	warnings.If(noisy && !c.Holed, "Some figures are too noisy to tell. Run for longer, and send both runs the same requests at the same times.")
	warnings.If(c.Sampled, "A run was sampled, so its figures are estimates, and its p99 may miss the tail. The noise allows for that.")
	warnings.If(fewest < compare.Blocks, "A run has only %v to judge by, and it takes %v to tell a change from noise.", human.Of(fewest, "request"), compare.Blocks)
	return warnings
}

// Failures returns the figures and causes that are worse by more than a share, and
// by more than their noise.
func Failures(c *compare.Comparison, over float64) []compare.Figure {
	return slices.DeleteFunc(slices.Concat(c.Figures, c.Causes), func(f compare.Figure) bool { return !f.Fails(over) })
}

// listedTenants is how many the text has room for.
const listedTenants = 8

// Write prints tables of the figures, the causes and the tenants.
func Write(w io.Writer, c *compare.Comparison) error {
	var p human.Page
	figures := func(title string, figures []compare.Figure) {
		rows := [][]string{{"", "before", "after", "change", "noise"}}
		for _, f := range figures {
			rows = append(rows, []string{f.Title, Amount(f.Before, f.Unit), Amount(f.After, f.Unit), Change(f), Noise(f), string(f.Verdict)})
		}
		if len(figures) > 0 {
			p.Table(title, "lrrrrl", rows)
		}
	}
	p.Linef("%s before, %s after", human.Of(c.Requests[0], "request"), human.Count(c.Requests[1]))
	figures("", c.Figures)
	figures("Causes, for the mean request; a change is a share of its whole time before", c.Causes)

	change := func(both [2]float64, write func(float64) string) string {
		return write(both[0]) + " → " + write(both[1])
	}
	rows := [][]string{{"", "requests/s", "mean prompt", "cache hits"}}
	for _, t := range c.Tenants[:min(len(c.Tenants), listedTenants)] {
		rows = append(rows, []string{
			cmp.Or(human.Short(t.Name, 32), "(no tenant)"),
			change(t.RequestsPerSecond, human.Number), change(t.MeanPrompt, human.Number), change(t.HitRate, human.Percent),
		})
	}
	p.Table("Traffic, by tenant, with the largest change first", "lr", rows)
	p.More(len(c.Tenants)-listedTenants, "--json")
	if human.Finite(c.Speed) {
		p.Linef("\nFor the same load, the engine ran at %.0f%% of its speed before.", 100*c.Speed)
	}
	for _, warning := range Warnings(c) {
		p.Linef("\nWarning: %s", warning)
	}
	_, err := p.WriteTo(w)
	return err
}

// WriteJSON prints one object. A figure has failed as in [Failures].
func WriteJSON(w io.Writer, c *compare.Comparison, over float64) error {
	figure := func(f compare.Figure) human.Object {
		return human.Object{
			{"name", f.Name}, {"before", f.Before}, {"after", f.After}, {"change", f.Change}, {"noise", f.Noise},
			{"verdict", f.Verdict}, {"failed", f.Fails(over)},
		}
	}
	tenant := func(t compare.Tenant) human.Object {
		both := func(v [2]float64) []any { return []any{v[0], v[1]} }
		return human.Object{
			{"tenant", t.Name}, {"requests_per_s", both(t.RequestsPerSecond)}, {"mean_prompt_tokens", both(t.MeanPrompt)}, {"cache_hit_rate", both(t.HitRate)},
		}
	}
	return human.Object{
		{"failed", len(Failures(c, over)) > 0},
		{"traffic_differs", len(c.Traffic) > 0},
		{"warnings", Warnings(c)},
		{"figures", human.Each(slices.Concat(c.Figures, c.Causes), figure)},
		{"requests", c.Requests},
		{"tenants", human.Each(c.Tenants, tenant)},
		{"speed", c.Speed},
	}.WriteLine(w)
}
