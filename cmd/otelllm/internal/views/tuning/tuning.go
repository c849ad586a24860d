// Package tuning writes the answers of otelllm whatif and otelllm advise.
package tuning

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

var figureNames = [whatif.NumFigures]string{
	whatif.FirstTokenMean: "first token, mean", whatif.FirstTokenP99: "first token, p99",
	whatif.GapMean: "gap, mean", whatif.GapP99: "gap, p99",
	whatif.EndToEndMean: "end to end, mean", whatif.EndToEndP99: "end to end, p99",
}

type page struct{ human.Page }

func (p *page) heading(predictor *whatif.Predictor) {
	label, requests := predictor.Runs[0].Label, human.Of(predictor.Requests, "request")
	if len(predictor.Runs) > 1 {
		label = fmt.Sprintf("%s on %d engines", human.Text(predictor.Engine.Model), len(predictor.Runs))
	}
	if predictor.Requests < predictor.Served {
		requests = human.Count(predictor.Requests) + " of " + human.Of(predictor.Served, "request")
	}
	around := ""
	if predictor.Holes > 0 {
		around = ", around " + human.Of(predictor.Holes, "hole") + " in the trace"
	}
	p.Sayf("%s: %s and %s replayed%s\n", label, requests, human.Of(predictor.Steps, "step"), around)
}

// table adds rows, and an empty line.
func (p *page) table(rows [][]string) {
	p.Table("", "l", rows)
	p.Linef("")
}

// figureRows sets a prediction beside the recorded run, and the replay with nothing changed.
func figureRows(predictor *whatif.Predictor, prediction *whatif.Prediction) [][]string {
	rows := [][]string{{"", "measured", "replayed", "off by", "predicted", "interval", "change"}}
	for figure, e := range prediction.Figures {
		measured, replayed := predictor.Measured.Seconds[figure], predictor.Unchanged.Figures[figure].Value
		predicted, interval := "declined", ""
		if e.Declined == "" {
			predicted, interval = human.Seconds(e.Value), human.Seconds(e.Low)+" to "+human.Seconds(e.High)
		}
		rows = append(rows, []string{
			figureNames[figure], human.Seconds(measured), human.Seconds(cmp.Or(replayed, math.NaN())), change(measured, replayed), predicted, interval, change(replayed, e.Value),
		})
	}
	return rows
}

// figures adds [figureRows], without the prediction and its change if no setting changes.
func (p *page) figures(rows [][]string, changes bool) {
	for i := 0; !changes && i < len(rows); i++ {
		rows[i] = append(rows[i][:4], rows[i][5])
	}
	p.table(rows)
}

func (p *page) sizes(sizes []whatif.Size) {
	if len(sizes) < 2 {
		return
	}
	if sizes[0].Enough && sizes[0].Times <= 1 {
		p.Sayf("A larger KV cache would not bring the first token sooner.")
		return
	}
	rows := [][]string{{"KV cache"}, {"cache hit rate"}, {figureNames[whatif.FirstTokenMean]}}
	verdict := "More memory still pays at the largest of these."
	for _, size := range sizes {
		for i, cell := range []string{number(size.Times) + "×", human.Percent(size.HitRate), human.Seconds(size.FirstToken)} {
			rows[i] = append(rows[i], cell)
		}
		if size.Enough {
			verdict = fmt.Sprintf("More memory stops paying at %s× the recorded KV cache.", number(size.Times))
		}
	}
	p.table(rows)
	p.Sayf("%s", verdict)
}

// notes says what a prediction lacks, and what it rests on.
func notes(predictor *whatif.Predictor, prediction *whatif.Prediction) []string {
	notes, to, fixed := Declines(*prediction), prediction.Settings, "cache hits and stalls"
	note := func(when bool, format string, args ...any) {
		if when && slices.ContainsFunc(prediction.Figures[:], func(e whatif.Estimate) bool { return e.Declined == "" }) {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	if predictor.ReplaysCache {
		fixed = "stalls"
	}
	larger := prediction.LargerBatches()
	note(true, "These are estimates, with 95%% intervals. They assume that arrivals do not react to latency, and that %s stay as they were.", fixed)
	note(larger > 0.05, "%s of the time would go to larger batches than the trace has. It cannot show a cliff among those, as where CUDA graphs end.", human.Percent(larger))
	note(to.Blocks > predictor.Recorded.Blocks, "A larger KV cache needs memory, and a trace does not show whether there is any to spare. It can come from %s.",
		spellingOf(predictor.Engine).moreCache)
	note(whatif.IsVLLM(predictor.Engine) && to.StepTokens < to.Sequences, "vLLM does not start with %s below %s.", whatif.StepTokens, whatif.Sequences)
	return notes
}

// finish adds the sizes of the cache and the notes, and writes the page.
func (p *page) finish(w io.Writer, predictor *whatif.Predictor, prediction *whatif.Prediction, sizes []whatif.Size) error {
	p.sizes(sizes)
	for _, note := range notes(predictor, prediction) {
		p.Sayf("%s", note)
	}
	_, err := p.WriteTo(w)
	return err
}

// Declines returns a sentence for each reason for which a prediction lacks figures.
func Declines(prediction whatif.Prediction) (sentences []string) {
	figures := map[string][]string{}
	for figure, e := range prediction.Figures {
		figures[e.Declined] = append(figures[e.Declined], figureNames[figure])
	}
	delete(figures, "")
	for _, reason := range slices.Sorted(maps.Keys(figures)) {
		if len(figures[reason]) == len(figureNames) {
			return []string{"No prediction: " + reason + "."}
		}
		sentences = append(sentences, fmt.Sprintf("Declined (%s): %s.", strings.Join(figures[reason], "; "), reason))
	}
	return sentences
}

// change writes how to differs from from, as in "-12%" or "4.5×".
func change(from, to float64) string {
	switch ratio := to / from; {
	case !(from > 0 && to > 0):
		return ""
	case ratio >= 2:
		return human.Number(ratio) + "×"
	case math.Abs(ratio-1) < 0.005:
		return "0%"
	default:
		return fmt.Sprintf("%+.0f%%", max(100*(ratio-1), -99))
	}
}

func number(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
