package tuning

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
)

// WritePrediction shows how close the replay comes with nothing changed, and beside
// that what the prediction's settings would give.
func WritePrediction(w io.Writer, predictor *whatif.Predictor, prediction whatif.Prediction) error {
	var changes []string
	for _, setting := range whatif.AllSettings() {
		if from, to := predictor.Recorded.Get(setting), prediction.Settings.Get(setting); from != to {
			changes = append(changes, fmt.Sprintf("%s=%s (was %s)", setting, number(to), number(from)))
		}
	}
	var p page
	p.heading(predictor)
	header := []string{"", "measured", "replayed", "off by", "predicted", "interval", "change"}
	if changes == nil {
		p.line("With nothing changed (try --set NAME=VALUE):\n")
		header = append(header[:4], "interval")
	} else {
		p.line("With %s:\n", strings.Join(changes, ", "))
	}
	rows := [][]string{header}
	for figure, e := range prediction.Figures {
		measured, replayed := predictor.Measured.Seconds[figure], predictor.Unchanged.Figures[figure]
		row := []string{figureNames[figure], seconds(measured), value(replayed), change(measured, replayed.Value)}
		if changes == nil {
			row = append(row, interval(e))
		} else {
			row = append(row, value(e), interval(e), change(replayed.Value, e.Value))
		}
		rows = append(rows, row)
	}
	p.table(rows)
	for _, sentence := range Declines(prediction) {
		p.line("%s", sentence)
	}
	if slices.ContainsFunc(prediction.Figures[:], func(e whatif.Estimate) bool { return e.Declined == "" }) {
		p.assumptions(predictor, prediction.Settings)
	}
	return p.writeTo(w)
}

// WriteJSON writes a prediction as one object, with null for a figure that is declined.
func WriteJSON(w io.Writer, prediction whatif.Prediction) error {
	type estimate struct {
		Value float64 `json:"value"`
		Low   float64 `json:"low"`
		High  float64 `json:"high"`
	}
	type pair struct {
		Mean *estimate `json:"mean"`
		P99  *estimate `json:"p99"`
	}
	of := func(figure whatif.Figure) *estimate {
		e := prediction.Figures[figure]
		if e.Declined != "" {
			return nil
		}
		return &estimate{e.Value, e.Low, e.High}
	}
	return json.NewEncoder(w).Encode(struct {
		FirstToken pair `json:"ttft_s"`
		Gap        pair `json:"itl_s"`
		EndToEnd   pair `json:"e2e_s"`
	}{
		pair{of(whatif.FirstTokenMean), of(whatif.FirstTokenP99)},
		pair{of(whatif.GapMean), of(whatif.GapP99)},
		pair{of(whatif.EndToEndMean), of(whatif.EndToEndP99)},
	})
}
