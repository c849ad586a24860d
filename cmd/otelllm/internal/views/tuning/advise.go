package tuning

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// WriteAdvice says what to change and what that would give. Advice is nil for a
// run that the predictor declined.
func WriteAdvice(w io.Writer, predictor *whatif.Predictor, a *advice.Advice) error {
	var p page
	p.heading(predictor)
	if a == nil {
		p.line("No advice: %s.", predictor.Declined)
		return p.writeTo(w)
	}
	p.verdict(predictor, a)
	p.table(adviceRows(predictor, a))
	if a.Changes() {
		p.line("Gets worse: %s.", worse(a))
	}
	switch {
	case !predictor.HasSLO():
		p.line("Give an SLO, such as --slo-ttft 1s, to aim at it and to learn the load at which it would break.")
	case a.Changes():
		p.line("With the change, the SLO %s.", capacity(a.After.Capacity))
		p.line("Without it, the SLO %s.", capacity(a.Before.Capacity))
	default:
		p.line("The SLO %s.", capacity(a.Before.Capacity))
	}
	for _, sentence := range Declines(a.After.Prediction) {
		p.line("%s", sentence)
	}
	p.assumptions(predictor, a.After.Settings)
	return p.writeTo(w)
}

func (p *page) verdict(predictor *whatif.Predictor, a *advice.Advice) {
	switch {
	case !a.Changes() && a.Before.Holds:
		p.line("Change nothing: 99%% of the requests meet the SLO.\n")
		return
	case !a.Changes() && predictor.HasSLO():
		p.line("Change nothing: the SLO is missed, but no setting that was tried comes much closer to it.\n")
		return
	case !a.Changes():
		p.line("Change nothing: no setting helps by more than the noise.\n")
		return
	case !predictor.HasSLO():
		p.line("Change:")
	case a.After.Holds:
		p.line("To have 99%% of the requests meet the SLO, change:")
	default:
		p.line("No setting that was tried has 99%% of the requests meet the SLO. To come closest, change:")
	}
	var rows [][]string
	for _, setting := range whatif.AllSettings() {
		if a.Before.Settings.Get(setting) != a.After.Settings.Get(setting) {
			engine := predictor.Run.Engine
			rows = append(rows, []string{spell(engine, setting, a.After.Settings), "was " + spell(engine, setting, a.Before.Settings)})
		}
	}
	p.table(rows)
}

func adviceRows(predictor *whatif.Predictor, a *advice.Advice) [][]string {
	rows := [][]string{{"", "measured", "replayed", "interval"}}
	if a.Changes() {
		rows = [][]string{{"", "measured", "before", "after", "interval", "change"}}
	}
	add := func(name, measured, before, after, interval, change string) {
		if a.Changes() {
			rows = append(rows, []string{name, measured, before, after, interval, change})
		} else {
			rows = append(rows, []string{name, measured, before, interval})
		}
	}
	for figure, after := range a.After.Figures {
		before := predictor.Unchanged.Figures[figure]
		add(figureNames[figure], seconds(predictor.Measured.Seconds[figure]), value(before), value(after), interval(after), change(before.Value, after.Value))
	}
	if met := a.After.Met; predictor.HasSLO() {
		add("met the SLO", share(predictor.Measured.Met), share(a.Before.Met.Value), share(met.Value), share(met.Low)+" to "+share(met.High), "")
	}
	return rows
}

// share rounds down, so that what reads as 99% has reached it.
func share(s float64) string { return number(math.Floor(1000*s+1e-9)/10) + "%" }

func worse(a *advice.Advice) string {
	if a.Worse == nil {
		return "none of these, beyond the noise"
	}
	var names []string
	for _, figure := range a.Worse {
		names = append(names, figureNames[figure])
	}
	return strings.Join(names, "; ")
}

func capacity(c advice.Capacity) string {
	twoPlaces := func(load float64) string { return human.Number(math.Round(100*load) / 100) }
	switch {
	case c.Value == 0:
		return "is missed even at a quarter of the recorded load"
	case c.AtLeast:
		return fmt.Sprintf("holds up to at least %s times the recorded load", twoPlaces(c.Value))
	default:
		return fmt.Sprintf("breaks above %s times the recorded load (%s to %s)", twoPlaces(c.Value), twoPlaces(c.Low), twoPlaces(c.High))
	}
}
