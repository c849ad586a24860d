// Package tuning writes the answers of otelllm whatif and otelllm advise.
package tuning

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// An Answer is what either command has found.
type Answer struct {
	*whatif.Predictor
	// Prediction is for the settings that were asked about, or that are advised.
	Prediction whatif.Prediction
	Sizes      []whatif.Size
	// Advice is nil for whatif.
	Advice *advice.Advice
	// Ranks counts the engines of the source that ran together with the first one replayed.
	Ranks int
}

var timeNames = [whatif.NumTimes]string{
	whatif.FirstTokenMean: "first token, mean", whatif.FirstTokenP99: "first token, p99",
	whatif.GapMean: "gap, mean", whatif.GapP99: "gap, p99",
	whatif.EndToEndMean: "end to end, mean", whatif.EndToEndP99: "end to end, p99",
}

type page struct {
	human.Page
	*Answer
}

// Text returns the answer for a person.
func (a *Answer) Text() []byte {
	p := page{Answer: a}
	label, requests, around := a.Runs[0].Label, human.Of(a.Requests, "request"), ""
	if len(a.Runs) > 1 {
		label = fmt.Sprintf("%s on %d engines", human.Text(a.Engine.Model), len(a.Runs))
	}
	if a.Requests < a.Served {
		requests = human.Count(a.Requests) + " of " + human.Of(a.Served, "request")
	}
	if a.Holes > 0 {
		around = ", around " + human.Of(a.Holes, "hole") + " in the trace"
	}
	p.Sayf("%s: %s and %s replayed%s\n", label, requests, human.Of(len(a.Steps), "step"), around)
	switch {
	case a.Advice == nil:
		p.prediction()
	case a.Declined == "":
		p.advice()
	default:
		p.Sayf("No advice: %s.", a.Declined)
		return p.Bytes()
	}
	p.sizes()
	for _, note := range a.notes() {
		p.Sayf("%s", note)
	}
	return p.Bytes()
}

// changed lists the settings that differ from the recorded ones.
func (a *Answer) changed() []whatif.Setting {
	return slices.DeleteFunc(whatif.AllSettings(), func(s whatif.Setting) bool { return a.Recorded.Get(s) == a.Prediction.Settings.Get(s) })
}

func (p *page) prediction() {
	to := p.Prediction.Settings
	var changes []string
	for _, setting := range p.changed() {
		changes = append(changes, fmt.Sprintf("%s=%s (was %s)", setting, number(to.Get(setting)), number(p.Recorded.Get(setting))))
	}
	if to.RoundRobin {
		changes = append(changes, "and requests dealt to the replicas in turn")
	}
	p.Sayf("With %s:\n", cmp.Or(strings.TrimPrefix(strings.Join(changes, ", "), "and "), "nothing changed (try --set NAME=VALUE)"))
	p.figures()
	if hits := p.Prediction.Figures[whatif.HitRate]; hits.Declined == "" && changes != nil {
		p.Sayf("The cache's hit rate goes from %s to %s.\n", human.Percent(p.Measured[whatif.HitRate]), human.Percent(hits.Value))
	}
}

// table adds rows, and an empty line.
func (p *page) table(rows [][]string) {
	p.Table("", "l", rows)
	p.Linef("")
}

// figures sets the prediction beside the recorded run, and the replay with nothing changed.
func (p *page) figures() {
	rows := [][]string{{"", "measured", "replayed", "off by", "predicted", "interval", "change"}}
	for figure, name := range timeNames {
		e, measured, replayed := p.Prediction.Figures[figure], p.Measured[figure], p.Unchanged.Figures[figure].Value
		predicted, interval := "declined", ""
		if e.Declined == "" {
			predicted, interval = human.Seconds(e.Value), human.Seconds(e.Low)+" to "+human.Seconds(e.High)
		}
		rows = append(rows, []string{
			name, human.Seconds(measured), human.Seconds(cmp.Or(replayed, math.NaN())), change(measured, replayed), predicted, interval, change(replayed, e.Value),
		})
	}
	if met := p.Prediction.Figures[whatif.Met]; p.HasSLO() {
		rows = append(rows, []string{"met the SLO", share(p.Advice.Met), share(p.Unchanged.Figures[whatif.Met].Value), "", share(met.Value), share(met.Low) + " to " + share(met.High), ""})
	}
	for i := 0; p.Prediction.Settings == p.Recorded && i < len(rows); i++ {
		rows[i] = append(rows[i][:4], rows[i][5]) // The prediction is the replay.
	}
	p.table(rows)
}

func (p *page) sizes() {
	if len(p.Sizes) < 2 {
		return
	}
	if p.Sizes[0].Enough && p.Sizes[0].Times <= 1 {
		p.Sayf("A larger KV cache would not bring the first token sooner.")
		return
	}
	rows := [][]string{{"KV cache"}, {"cache hit rate"}, {timeNames[whatif.FirstTokenMean]}}
	verdict := "More memory still pays at the largest of these."
	for _, size := range p.Sizes {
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

// Declines returns a sentence for each time that the prediction lacks, or one for all.
func (a *Answer) Declines() (sentences human.Phrases) {
	figures := &a.Prediction.Figures
	if a.Prediction.Declined() {
		return human.Phrases{"No prediction: " + figures[0].Declined + "."}
	}
	for figure, name := range timeNames {
		sentences.If(figures[figure].Declined != "", "Declined (%v): %v.", name, figures[figure].Declined)
	}
	return sentences
}

// notes says what the prediction lacks, and what it rests on.
func (a *Answer) notes() human.Phrases {
	notes, to, fixed := a.Declines(), a.Prediction.Settings, "cache hits and stalls"
	if a.Prediction.Declined() {
		return notes
	}
	if a.ReplaysCache {
		fixed = "stalls"
	}
	larger := a.Prediction.Figures[whatif.LargerBatches].Value
	notes.Add("These are estimates, with 95%% intervals. They assume that arrivals do not react to latency, and that %v stay as they were.", fixed)
	notes.If(larger > 0.05, "%v of the time would go to larger batches than the trace has. It cannot show a cliff among those, as where CUDA graphs end.", human.Percent(larger))
	notes.If(to.Blocks > a.Recorded.Blocks, "A larger KV cache needs memory, and a trace does not show whether there is any to spare. It can come from %v.",
		spellingOf(a.Engine).moreCache)
	notes.If(whatif.IsVLLM(a.Engine) && to.StepTokens < to.Sequences, "vLLM does not start with %v below %v.", whatif.StepTokens, whatif.Sequences)
	return notes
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

// share rounds down, so that what reads as 99% has reached it.
func share(s float64) string { return number(math.Floor(1000*s+1e-9)/10) + "%" }
