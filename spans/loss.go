package spans

import (
	"slices"
	"time"
)

// A Loss marks what an output lacks. It is exported as a span of its own, so that
// whoever reads the output hears of it. The history stores it as JSON.
type Loss struct {
	Reason LossReason `json:"reason"`
	// Count is in the reason's own unit.
	Count int64 `json:"count"`
	// Start and End bound the time in which what is missing would have ended.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// A LossReason says why something is missing. A reader may meet ones that it does not know.
type LossReason string

// The reasons. The first three count spans, those of events count lines, and the rest requests.
const (
	LossQueueFull        LossReason = "queue_full"
	LossExportFailed     LossReason = "export_failed"
	LossShutdownDeadline LossReason = "shutdown_deadline"
	LossLostEvent        LossReason = "lost_event"
	LossBadEvent         LossReason = "bad_event"
	LossOpenRequests     LossReason = "open_request_limit"
	LossProxyRequests    LossReason = "proxy_request_limit"
	LossProxyConnections LossReason = "proxy_connection_limit"
	LossCallerUnsampled  LossReason = "caller_unsampled"
	// LossHistory counts requests and steps.
	LossHistory LossReason = "history_unwritten"
)

// Hole reports whether the engine did work at that time that the output does not show,
// so that a rate over it would be too low.
func (l *Loss) Hole() bool {
	return !slices.Contains([]LossReason{LossBadEvent, LossProxyRequests, LossProxyConnections}, l.Reason)
}

// Add makes l cover another loss too.
func (l *Loss) Add(other Loss) {
	l.Count += other.Count
	l.Start, l.End = Earlier(l.Start, other.Start), Later(l.End, other.End)
}

// AppendLoss adds a loss to a list that is in order of time. It joins the latest for its reason
// if that was within ten seconds, or if the list is long.
func AppendLoss(losses []Loss, loss Loss) []Loss {
	const gap, long = 10 * time.Second, 256
	for i, earlier := range slices.Backward(losses) {
		if earlier.Reason == loss.Reason && (loss.Start.Sub(earlier.End) < gap || len(losses) >= long) {
			losses[i].Add(loss)
			return losses
		}
	}
	return append(losses, loss)
}
