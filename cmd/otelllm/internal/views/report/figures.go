package report

import (
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/compare"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
)

// A figure is one headline number, with a cell for each run.
type figure struct {
	Name  string
	Cells []cell
}

// A cell has no Value if its run does not have the figure. Detail may say why.
type cell struct{ Value, Detail string }

const tooFew = "the sample cannot tell"

func figures(runs []*run) []figure {
	var all []figure
	add := func(name string, of func(*run) cell) {
		f := figure{Name: name}
		for _, r := range runs {
			c := of(r)
			if r.Sampling.OnlyKept() && c != (cell{}) {
				c = cell{Detail: tooFew}
			}
			f.Cells = append(f.Cells, c)
		}
		if slices.ContainsFunc(f.Cells, func(c cell) bool { return c != cell{} }) {
			all = append(all, f)
		}
	}
	add("Requests", func(r *run) cell { return cell{explain.Count(r.Requests), r.Endings()} })
	add("Output tokens/s", throughput)
	add("First token, p99", func(r *run) cell { return tail(&r.FirstToken) })
	add("Inter-token gap, p99", func(r *run) cell { return tail(&r.Gap) })
	add("Worst gap, p99", func(r *run) cell { return tail(&r.WorstGap) })
	add("End to end, p99", func(r *run) cell { return tail(&r.EndToEnd) })
	add("Met the SLO", func(r *run) cell {
		share, detail := r.SLO()
		if share == "" && r.Judged.Value > 0 {
			detail = tooFew
		}
		return cell{share, detail}
	})
	add("Wasted tokens", func(r *run) cell {
		waste := r.Waste
		total := waste.Unfinished.Plus(waste.Recomputed).Plus(waste.RejectedDrafts)
		if total.Value == 0 && (len(r.Run.Steps) == 0 || r.Sampling.MissingSteps > 0 || !r.Sampling.Complete()) {
			return cell{}
		}
		return cell{r.Wasted(total), r.WastedTokens()}
	})
	return all
}

func throughput(r *run) cell {
	rate, margin, ok := r.Rate(r.Emitted)
	switch {
	case r.Emitted.Value == 0 || r.Period() <= 0:
		return cell{}
	case !ok:
		return cell{Detail: tooFew}
	}
	c := cell{explain.Estimate(rate, margin, human.Number), explain.Count(r.Emitted) + " in " + human.Duration(r.Period())}
	if r.Emitted.Untold > 0 {
		c.Value = "≥ " + c.Value
	}
	return c
}

func tail(d *analysis.Distribution) cell {
	if d.Empty() {
		return cell{}
	}
	c, median := quantile(d, 0.99), quantile(d, 0.5)
	if c.Value == "" {
		c.Detail = tooFew
	}
	if c.Detail != "" && median.Value != "" {
		c.Detail += "; "
	}
	if median.Value != "" {
		c.Detail += "median " + median.Value
	}
	if median.Detail != "" {
		c.Detail += " (" + median.Detail + ")"
	}
	return c
}

func quantile(d *analysis.Distribution, q float64) cell {
	value, within := explain.Quantile(d, q)
	return cell{value, within}
}

// verdicts judge a run against the first.
type verdicts struct {
	Run *run
	*compare.Comparison
}

func compareWithFirst(runs []*run) (all []verdicts) {
	for _, r := range runs[1:] {
		all = append(all, verdicts{r, compare.Runs([]*analysis.Run{runs[0].Run}, []*analysis.Run{r.Run}, compare.Matters)})
	}
	return all
}
