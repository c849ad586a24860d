package sources

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/spans"
)

var lossWords = map[spans.LossReason]struct{ unit, why string }{
	spans.LossQueueFull:        {"span", "dropped because the export queue was full"},
	spans.LossExportFailed:     {"span", "lost because a write or an export failed"},
	spans.LossShutdownDeadline: {"span", "dropped because a shutdown ran out of time"},
	spans.LossHistory:          {"record", "lost because the history could not be written"},
	spans.LossLostEvent:        {"event", "lost on the way from the engine"},
	spans.LossBadEvent:         {"event", "malformed, and dropped in whole or in part"},
	spans.LossOpenRequests:     {"request", "dropped at the limit on open requests"},
	spans.LossProxyRequests:    {"request", "refused by the proxy's --max-requests, and dropped"},
	spans.LossProxyConnections: {"request", "refused by the proxy's limit on connections, and dropped"},
	spans.LossCallerUnsampled:  {"request", "not sampled by the caller, and missing from all figures (OTEL_TRACES_SAMPLER=always_on overrules callers)"},
}

// lossTotals sums a source's marks by their reason. Those of too many unknown reasons are one.
type lossTotals map[spans.LossReason]spans.Loss

func (t lossTotals) add(loss spans.Loss) {
	if _, known := lossWords[loss.Reason]; !known && len(t) > len(lossWords) {
		loss.Reason = "other"
	}
	loss.Add(t[loss.Reason])
	t[loss.Reason] = loss
}

// describe words a loss for a person.
func describe(loss spans.Loss) Incomplete {
	words, known := lossWords[loss.Reason]
	if !known {
		words.unit, words.why = "record", "lost: "+human.Text(bounded.Text(string(loss.Reason)))
	}
	when := "at " + human.Time(loss.Start)
	if human.Time(loss.End) != human.Time(loss.Start) {
		when = human.Sprintf("between %v and %v", loss.Start, loss.End)
	}
	verb := english.PluralWord(int(loss.Count), "was", "were")
	return Incomplete(fmt.Sprintf("%s, %s %s %s", when, human.Of(loss.Count, words.unit), verb, words.why))
}
