package tuning

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// WriteAdvice says what to change and what that would give. Advice is nil for a
// run that the predictor declined. ranks counts the engines that step together.
func WriteAdvice(w io.Writer, predictor *whatif.Predictor, a *advice.Advice, ranks int) error {
	var p page
	p.heading(predictor)
	if a == nil {
		p.Sayf("No advice: %s.", predictor.Declined)
		_, err := p.WriteTo(w)
		return err
	}
	p.verdict(predictor, a, ranks)
	rows := figureRows(predictor, &a.After.Prediction)
	if met := a.After.Met; predictor.HasSLO() {
		rows = append(rows, []string{"met the SLO", share(a.Record.Met), share(a.Before.Met.Value), "", share(met.Value), share(met.Low) + " to " + share(met.High), ""})
	}
	p.figures(rows, a.Changes())
	if a.Changes() {
		p.Sayf("Gets worse: %s.", worse(a))
	}
	switch {
	case !predictor.HasSLO():
		p.Sayf("Give an SLO, such as --slo-ttft 1s, to aim at it and to learn the load at which it would break.")
	case a.Changes():
		p.Sayf("With the change, the SLO %s.", capacity(a.After.Capacity))
		p.Sayf("Without it, the SLO %s.", capacity(a.Before.Capacity))
	default:
		p.Sayf("The SLO %s.", capacity(a.Before.Capacity))
	}
	p.replicas(a)
	p.Linef("")
	return p.finish(w, predictor, &a.After.Prediction, a.Sizes)
}

func (p *page) verdict(predictor *whatif.Predictor, a *advice.Advice, ranks int) {
	switch {
	case !a.Changes() && a.Before.Holds:
		p.Sayf("Change nothing: 99%% of the requests meet the SLO.\n")
		return
	case !a.Changes() && predictor.HasSLO():
		p.Sayf("The SLO is missed, and no setting that was tried comes much closer to it.%s\n", obstacles(a.Record))
		return
	case !a.Changes():
		p.Sayf("Change nothing: no setting helps by more than the noise.\n")
		return
	case !predictor.HasSLO():
		p.Sayf("Change:")
	case a.After.Holds:
		p.Sayf("To have 99%% of the requests meet the SLO, change:")
	default:
		p.Sayf("No setting that was tried has 99%% of the requests meet the SLO.%s To come closest, change:", obstacles(a.Record))
	}
	var rows [][]string
	for _, setting := range changed(a) {
		now, was := spell(predictor.Engine, ranks, setting, a.Before.Settings, a.After.Settings)
		rows = append(rows, []string{now, "was " + was})
	}
	p.table(rows)
}

func changed(a *advice.Advice) []whatif.Setting {
	return slices.DeleteFunc(whatif.AllSettings(), func(s whatif.Setting) bool { return a.Before.Settings.Get(s) == a.After.Settings.Get(s) })
}

// obstacles says what keeps the SLO out of any setting's reach, each sentence after a space.
func obstacles(record advice.Record) (sentences string) {
	if record.Failed > 0 {
		sentences = fmt.Sprintf(" Of the requests, %s failed.", human.Percent(record.Failed))
	}
	switch info := record.Obstacle.Info(); record.Obstacle {
	case "":
	case spans.CauseOwn:
		sentences += " The requests that miss it spend most of that time on their own work."
	default:
		sentences += fmt.Sprintf(" The requests that miss it lose most to %s, which no setting governs. %s", info.Phrase, info.Remedy)
	}
	return strings.TrimRight(sentences, " ")
}

func (p *page) replicas(a *advice.Advice) {
	switch recorded := a.Before.Settings.Replicas; {
	case a.Replicas == 0 || a.Replicas == 1 && recorded == 1:
	case a.Changes():
		p.Sayf("With the change, the SLO needs %s that get the requests in turn; the trace has %d.", human.Of(a.Replicas, "replica"), recorded)
	default:
		p.Sayf("The SLO needs %s that get the requests in turn; the trace has %d.", human.Of(a.Replicas, "replica"), recorded)
	}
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
