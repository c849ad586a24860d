package tuning

import (
	"fmt"
	"io"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// WritePrediction shows how close the replay comes with nothing changed, and beside
// that what the prediction's settings would give.
func WritePrediction(w io.Writer, predictor *whatif.Predictor, prediction whatif.Prediction, sizes []whatif.Size) error {
	var changes []string
	for _, setting := range whatif.AllSettings() {
		if from, to := predictor.Recorded.Get(setting), prediction.Settings.Get(setting); from != to {
			changes = append(changes, fmt.Sprintf("%s=%s (was %s)", setting, number(to), number(from)))
		}
	}
	if prediction.Settings.RoundRobin {
		changes = append(changes, "and requests dealt to the replicas in turn")
	}
	var p page
	p.heading(predictor)
	header := []string{"", "measured", "replayed", "off by", "predicted", "interval", "change"}
	if changes == nil {
		p.Sayf("With nothing changed (try --set NAME=VALUE):\n")
		header = append(header[:4], "interval")
	} else {
		p.Sayf("With %s:\n", strings.TrimPrefix(strings.Join(changes, ", "), "and "))
	}
	rows := [][]string{header}
	for figure, e := range prediction.Figures {
		measured, replayed := predictor.Measured.Seconds[figure], predictor.Unchanged.Figures[figure]
		row := []string{figureNames[figure], human.Seconds(measured), value(replayed), change(measured, replayed.Value)}
		if changes == nil {
			row = append(row, interval(e))
		} else {
			row = append(row, value(e), interval(e), change(replayed.Value, e.Value))
		}
		rows = append(rows, row)
	}
	p.table(rows)
	if hits := prediction.HitRate; hits.Declined == "" && changes != nil {
		p.Sayf("The cache's hit rate goes from %s to %s.\n", human.Percent(predictor.Measured.HitRate), human.Percent(hits.Value))
	}
	return p.finish(w, predictor, &prediction, sizes)
}
