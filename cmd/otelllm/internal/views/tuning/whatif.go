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
	if changes == nil {
		p.Linef("With nothing changed (try --set NAME=VALUE):")
	} else {
		p.Sayf("With %s:", strings.TrimPrefix(strings.Join(changes, ", "), "and "))
	}
	p.Linef("")
	p.figures(figureRows(predictor, &prediction), changes != nil)
	if hits := prediction.HitRate; hits.Declined == "" && changes != nil {
		p.Sayf("The cache's hit rate goes from %s to %s.\n", human.Percent(predictor.Measured.HitRate), human.Percent(hits.Value))
	}
	return p.finish(w, predictor, &prediction, sizes)
}
