package explain

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf16"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

type line struct {
	ID        string             `json:"id"`
	Outcome   spans.Outcome      `json:"outcome"`
	EndToEnd  float64            `json:"e2e_s"`
	Budget    map[string]float64 `json:"budget_s"`
	WorstGap  *float64           `json:"worst_gap_s"`
	CulpritID *string            `json:"culprit_id"`
}

// seconds rounds once, unlike Duration.Seconds, so that 1.1 s prints as 1.1.
func seconds(d time.Duration) float64 { return float64(d) / 1e9 }

// writeJSON prints a line of JSON for each request.
func writeJSON(w io.Writer, runs []*analysis.Run) error {
	out := bufio.NewWriter(w)
	for _, run := range runs {
		for _, r := range run.Requests {
			l := line{ID: analysis.Name(r), Outcome: r.Outcome, EndToEnd: seconds(analysis.Duration(r)), Budget: map[string]float64{}}
			for part, spent := range r.Budget.All() {
				l.Budget[part.String()] = seconds(spent)
			}
			if r.WorstGap.Token > 0 {
				l.WorstGap = new(seconds(r.WorstGap.Duration))
			}
			if culprit, ok := r.WorstGap.Culprit(); ok && culprit.ID != "" {
				l.CulpritID = &culprit.ID
			}
			text, err := json.Marshal(l)
			if err != nil {
				return err
			}
			writePrintable(out, string(text))
		}
	}
	return out.Flush()
}

// writePrintable escapes what JSON allows but a terminal may obey, such as the
// one-character form of the control sequence introducer.
func writePrintable(out *bufio.Writer, text string) {
	for _, r := range text {
		if strconv.IsPrint(r) {
			_, _ = out.WriteRune(r) // Flush reports it.
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	_ = out.WriteByte('\n')
}
