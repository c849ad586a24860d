// Package comparison prints what changed between two runs, for a terminal or as JSON.
package comparison

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/compare"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// Amount writes one of a figure's values with its unit.
func Amount(v float64, unit compare.Unit) string {
	switch {
	case !finite(v):
		return "–"
	case unit == compare.Seconds:
		return human.Duration(time.Duration(v * 1e9))
	default:
		return human.Number(v) + " " + string(unit)
	}
}

// Change writes a figure's change, as in "+31%".
func Change(f compare.Figure) string {
	switch percent := math.Round(100 * f.Change); {
	case !finite(percent):
		return "–"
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
		return "–"
	case f.Noise > 9.99:
		return ">999%"
	default:
		return fmt.Sprintf("±%.0f%%", 100*f.Noise)
	}
}

// Warnings says why the verdicts may not mean what they seem to.
func Warnings(c *compare.Comparison) []string {
	warnings := []string{}
	var differences []string
	for _, f := range c.Traffic {
		differences = append(differences, fmt.Sprintf("%s went from %s to %s", f.Title, Amount(f.Before, f.Unit), Amount(f.After, f.Unit)))
	}
	if len(differences) > 0 {
		warnings = append(warnings, "The traffic differs, so a change may not be the engine's: "+strings.Join(differences, "; ")+".")
	}
	for i, side := range []string{"before", "after"} {
		if n := c.Earlier[i]; n > 0 {
			warnings = append(warnings, fmt.Sprintf("The source %s also holds %s, left out here. --since and --until pick another.", side, human.Of(n, "earlier run")))
		}
	}
	if c.Holed {
		warnings = append(warnings, "A source lost records, so its rates are too low and are not judged.")
	} else if slices.ContainsFunc(c.Figures, func(f compare.Figure) bool { return f.Verdict == compare.CannotTell }) {
		warnings = append(warnings, "Some figures are too noisy to tell. Run for longer, and send both runs the same requests at the same times.")
	}
	if c.Sampled {
		warnings = append(warnings, "A run was sampled, so its figures are estimates, and its p99 may miss the tail. The noise allows for that.")
	}
	if fewest := slices.Min(c.Requests[:]); fewest < compare.Blocks {
		warnings = append(warnings, fmt.Sprintf("A run has only %s to judge by, and it takes %d to tell a change from noise.", human.Of(fewest, "request"), compare.Blocks))
	}
	return warnings
}

// Failures returns the figures and causes that are worse by more than a share, and
// by more than their noise.
func Failures(c *compare.Comparison, over float64) []compare.Figure {
	return slices.DeleteFunc(slices.Concat(c.Figures, c.Causes), func(f compare.Figure) bool { return !f.Fails(over) })
}

// Write prints a table of the figures, and one of the causes.
func Write(w io.Writer, c *compare.Comparison) error {
	var out bytes.Buffer
	for _, section := range []struct {
		title   string
		figures []compare.Figure
	}{
		{fmt.Sprintf("%s before, %s after", human.Of(c.Requests[0], "request"), human.Count(c.Requests[1])), c.Figures},
		{"Causes, for the mean request; a change is a share of its whole time before", c.Causes},
	} {
		if len(section.figures) == 0 {
			continue
		}
		fmt.Fprintln(&out, section.title)
		table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
		fmt.Fprintf(table, "%-20s\tbefore\tafter\tchange\tnoise\t\n", "")
		for _, f := range section.figures {
			fmt.Fprintf(table, "%-20s\t%s\t%s\t%s\t%s\t  %s\n", f.Title, Amount(f.Before, f.Unit), Amount(f.After, f.Unit), Change(f), Noise(f), f.Verdict)
		}
		_ = table.Flush() // It writes to memory.
		fmt.Fprintln(&out)
	}
	writeTenants(&out, c.Tenants)
	if finite(c.Speed) {
		fmt.Fprintf(&out, "For the same load, the engine ran at %.0f%% of its speed before.\n\n", 100*c.Speed)
	}
	for _, warning := range Warnings(c) {
		fmt.Fprintf(&out, "Warning: %s\n\n", warning)
	}
	_, err := w.Write(bytes.TrimSuffix(out.Bytes(), []byte("\n")))
	return err
}

func writeTenants(out *bytes.Buffer, tenants []compare.Tenant) {
	const listed = 8
	change := func(both [2]float64, format func(float64) string) string {
		words := []string{"–", "–"}
		for i, v := range both {
			if finite(v) {
				words[i] = format(v)
			}
		}
		return strings.Join(words, " → ")
	}
	fmt.Fprintln(out, "Traffic, by tenant")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%-20s\trequests/s\tmean prompt\tcache hits\t\n", "")
	for _, t := range tenants[:min(len(tenants), listed)] {
		fmt.Fprintf(table, "%-20.20s\t%s\t%s\t%s\t\n", cmp.Or(human.Text(t.Name), "(no tenant)"),
			change(t.RequestsPerSecond, human.Number), change(t.MeanPrompt, human.Number), change(t.HitRate, human.Percent))
	}
	_ = table.Flush() // It writes to memory.
	if len(tenants) > listed {
		fmt.Fprintf(out, "  and %d more, which changed less; --json has all\n", len(tenants)-listed)
	}
	fmt.Fprintln(out)
}

type tenant struct {
	Name              string      `json:"tenant"`
	RequestsPerSecond [2]*float64 `json:"requests_per_s"`
	MeanPrompt        [2]*float64 `json:"mean_prompt_tokens"`
	HitRate           [2]*float64 `json:"cache_hit_rate"`
}

type figure struct {
	Name    string          `json:"name"`
	Before  *float64        `json:"before"`
	After   *float64        `json:"after"`
	Change  *float64        `json:"change"`
	Noise   *float64        `json:"noise"`
	Verdict compare.Verdict `json:"verdict"`
	Failed  bool            `json:"failed"`
}

// WriteJSON prints one object. A figure has failed as in [Failures].
func WriteJSON(w io.Writer, c *compare.Comparison, over float64) error {
	orNull := func(v float64) *float64 {
		if !finite(v) {
			return nil
		}
		return &v
	}
	figures := []figure{}
	for _, f := range slices.Concat(c.Figures, c.Causes) {
		figures = append(figures, figure{f.Name, orNull(f.Before), orNull(f.After), orNull(f.Change), orNull(f.Noise), f.Verdict, f.Fails(over)})
	}
	both := func(v [2]float64) [2]*float64 { return [2]*float64{orNull(v[0]), orNull(v[1])} }
	var tenants []tenant
	for _, t := range c.Tenants {
		tenants = append(tenants, tenant{t.Name, both(t.RequestsPerSecond), both(t.MeanPrompt), both(t.HitRate)})
	}
	return json.NewEncoder(w).Encode(struct {
		Failed         bool     `json:"failed"`
		TrafficDiffers bool     `json:"traffic_differs"`
		Warnings       []string `json:"warnings"`
		Figures        []figure `json:"figures"`
		Requests       [2]int   `json:"requests"`
		Tenants        []tenant `json:"tenants"`
		Speed          *float64 `json:"speed"`
	}{len(Failures(c, over)) > 0, len(c.Traffic) > 0, Warnings(c), figures, c.Requests, tenants, orNull(c.Speed)})
}
