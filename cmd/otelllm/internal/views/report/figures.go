package report

import (
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// A figure is one headline number, with a cell for each run.
type figure struct {
	Name  string
	Cells []cell
}

// A cell has no Value if its run does not have the figure.
type cell struct {
	Value, Detail string
	// Ratio compares the cell with the first run's.
	Ratio  string
	amount float64
}

func figures(runs []*run) []figure {
	var all []figure
	add := func(name string, of func(*run) cell) {
		f := figure{Name: name}
		for i, r := range runs {
			c := of(r)
			if i > 0 && c.amount > 0 && f.Cells[0].amount > 0 {
				c.Ratio = "×" + human.Number(c.amount/f.Cells[0].amount)
			}
			f.Cells = append(f.Cells, c)
		}
		if slices.ContainsFunc(f.Cells, func(c cell) bool { return c.Value != "" }) {
			all = append(all, f)
		}
	}
	add("Requests", func(r *run) cell { return cell{Value: r.Total(r.Summary.Requests), Detail: r.Endings()} })
	add("Output tokens/s", func(r *run) cell {
		if r.OutputTokens == 0 || r.Duration() <= 0 || r.Sampling.OnlyKept {
			return cell{}
		}
		rate := r.OutputTokens / r.Duration().Seconds()
		return cell{Value: human.Number(rate), Detail: r.Total(r.OutputTokens) + " in " + human.Duration(r.Duration()), amount: rate}
	})
	add("First token, p99", func(r *run) cell { return tail(r.FirstToken) })
	add("Inter-token gap, p99", func(r *run) cell { return tail(r.Gaps) })
	add("End to end, p99", func(r *run) cell { return tail(r.EndToEnd) })
	add("Met the SLO", func(r *run) cell {
		if r.Judged == 0 {
			return cell{}
		}
		return cell{Value: human.Percent(r.Met / r.Judged), Detail: r.Total(r.Met) + " of " + r.Total(r.Judged)}
	})
	add("Wasted tokens", func(r *run) cell {
		waste := r.Summary.Waste
		total := waste.Unfinished + waste.Recomputed + waste.RejectedDrafts
		if total == 0 && len(r.Steps) == 0 {
			return cell{}
		}
		return cell{Value: r.WasteTotal(total), Detail: r.Waste()}
	})
	return all
}

func tail(d *analysis.Distribution) cell {
	if d.Empty() {
		return cell{}
	}
	p99 := d.Quantile(0.99)
	return cell{Value: human.Duration(p99), Detail: "median " + human.Duration(d.Quantile(0.5)), amount: p99.Seconds()}
}
