package tuning

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// advice says what to change, and what that would give.
func (p *page) advice() {
	a, theSLO := p.Advice, "The SLO"
	p.Sayf("%s", p.verdict())
	var rows [][]string
	for _, setting := range p.changed() {
		now, was := spell(p.Engine, p.Ranks, setting, p.Recorded, a.After.Settings)
		rows = append(rows, []string{now, "was " + was})
	}
	p.table(rows)
	p.figures()
	if a.Changes() {
		var names []string
		for _, figure := range a.Worse {
			names = append(names, timeNames[figure])
		}
		p.Sayf("Gets worse: %s.", cmp.Or(strings.Join(names, "; "), "none of these, beyond the noise"))
		theSLO = "With the change, the SLO"
	}
	if !p.HasSLO() {
		p.Sayf("Give an SLO, such as --slo-ttft 1s, to aim at it and to learn the load at which it would break.\n")
		return
	}
	p.Sayf("%s %s.", theSLO, capacity(a.After.Capacity))
	if a.Changes() {
		p.Sayf("Without it, the SLO %s.", capacity(a.Before.Capacity))
	}
	if a.Replicas > 0 && max(a.Replicas, len(p.Runs)) > 1 {
		p.Sayf("%s needs %s that get the requests in turn; the trace has %d.", theSLO, human.Of(a.Replicas, "replica"), len(p.Runs))
	}
	p.Linef("")
}

func (p *page) verdict() string {
	switch a := p.Advice; {
	case !p.HasSLO() && a.Changes():
		return "Change:"
	case !p.HasSLO():
		return "Change nothing: no setting helps by more than the noise."
	case a.Before.Holds:
		return "Change nothing: 99% of the requests meet the SLO."
	case a.After.Holds:
		return "To have 99% of the requests meet the SLO, change:"
	case a.Changes():
		return "No setting that was tried has 99% of the requests meet the SLO." + obstacles(a) + " To come closest, change:"
	default:
		return "The SLO is missed, and no setting that was tried comes much closer to it." + obstacles(a)
	}
}

// obstacles says what keeps the SLO out of any setting's reach, each sentence after a space.
func obstacles(a *advice.Advice) (sentences string) {
	if a.Failed > 0 {
		sentences = fmt.Sprintf(" Of the requests, %s failed.", human.Percent(a.Failed))
	}
	switch info := a.Obstacle.Info(); a.Obstacle {
	case "":
	case spans.CauseOwn:
		sentences += " The requests that miss it spend most of that time on their own work."
	default:
		sentences += fmt.Sprintf(" The requests that miss it lose most to %s, which no setting governs. %s", info.Phrase, info.Remedy)
	}
	return strings.TrimRight(sentences, " ")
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
