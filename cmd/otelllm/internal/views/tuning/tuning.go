// Package tuning writes the answers of otelllm whatif and otelllm advise.
package tuning

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mitchellh/go-wordwrap"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

var figureNames = [whatif.NumFigures]string{
	whatif.FirstTokenMean: "first token, mean", whatif.FirstTokenP99: "first token, p99",
	whatif.GapMean: "gap, mean", whatif.GapP99: "gap, p99",
	whatif.EndToEndMean: "end to end, mean", whatif.EndToEndP99: "end to end, p99",
}

// A page gathers an answer, so that only its last write can fail.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(wordwrap.WrapString(fmt.Sprintf(format, args...), 100) + "\n")
}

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
	p.line("%s: %s and %s replayed%s\n", label, requests, human.Of(predictor.Steps, "step"), around)
}

func (p *page) table(rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, "  "+strings.Join(row, "\t"))
	}
	// A strings.Builder does not fail.
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	p.line("")
}

func (p *page) sizes(sizes []whatif.Size) {
	if len(sizes) < 2 {
		return
	}
	if sizes[0].Enough && sizes[0].Times <= 1 {
		p.line("A larger KV cache would not bring the first token sooner.")
		return
	}
	rows := [][]string{{"KV cache"}, {"cache hit rate"}, {figureNames[whatif.FirstTokenMean]}}
	verdict := "More memory still pays at the largest of these."
	for _, size := range sizes {
		for i, cell := range []string{number(size.Times) + "×", human.Percent(size.HitRate), seconds(size.FirstToken)} {
			rows[i] = append(rows[i], cell)
		}
		if size.Enough {
			verdict = fmt.Sprintf("More memory stops paying at %s× the recorded KV cache.", number(size.Times))
		}
	}
	p.table(rows)
	p.line("%s", verdict)
}

func (p *page) assumptions(predictor *whatif.Predictor, prediction *whatif.Prediction) {
	to, fixed := prediction.Settings, "cache hits and stalls"
	if predictor.ReplaysCache {
		fixed = "stalls"
	}
	p.line("These are estimates, with 95%% intervals. They assume that arrivals do not react to latency, and that %s stay as they were.", fixed)
	if larger := prediction.LargerBatches(); larger > 0.05 {
		p.line("%s of the time would go to larger batches than the trace has. It cannot show a cliff among those, as where CUDA graphs end.", human.Percent(larger))
	}
	if to.Blocks > predictor.Recorded.Blocks {
		p.line("A larger KV cache needs memory, and a trace does not show whether there is any to spare. It can come from %s.", spellingOf(predictor.Engine).moreCache)
	}
	if whatif.IsVLLM(predictor.Engine) && to.StepTokens < to.Sequences {
		p.line("vLLM does not start with %s below %s.", whatif.StepTokens, whatif.Sequences)
	}
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}

// Declines returns a sentence for each reason for which a prediction lacks figures.
func Declines(prediction whatif.Prediction) (sentences []string) {
	var reasons []string
	figures := map[string][]string{}
	for figure, e := range prediction.Figures {
		if e.Declined == "" {
			continue
		}
		if !slices.Contains(reasons, e.Declined) {
			reasons = append(reasons, e.Declined)
		}
		figures[e.Declined] = append(figures[e.Declined], figureNames[figure])
	}
	for _, reason := range reasons {
		if len(figures[reason]) == len(figureNames) {
			return []string{"No prediction: " + reason + "."}
		}
		sentences = append(sentences, fmt.Sprintf("Declined (%s): %s.", strings.Join(figures[reason], "; "), reason))
	}
	return sentences
}

func seconds(s float64) string {
	if math.IsNaN(s) {
		return "none"
	}
	return human.Duration(time.Duration(s * 1e9))
}

func value(e whatif.Estimate) string {
	if e.Declined != "" {
		return "declined"
	}
	return seconds(e.Value)
}

func interval(e whatif.Estimate) string {
	if e.Declined != "" {
		return ""
	}
	return seconds(e.Low) + " to " + seconds(e.High)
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
