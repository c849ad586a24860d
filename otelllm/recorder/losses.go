package recorder

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// Losses for one reason that are closer than lossGap are one. Past maxLosses, all
	// new ones join the latest for their reason.
	lossGap   = 10 * time.Second
	maxLosses = 256
)

// AddLoss has the recorder tell its readers of something that it will lack. Give the
// method to setup.WithLossHandler.
func (r *Recorder) AddLoss(loss spans.Loss) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.losses = slices.DeleteFunc(r.losses, func(earlier spans.Loss) bool { return earlier.End.Before(r.ring.forgotten) })
	for i, earlier := range slices.Backward(r.losses) {
		if earlier.Reason == loss.Reason && (loss.Start.Sub(earlier.End) < lossGap || len(r.losses) >= maxLosses) {
			r.losses[i].Add(loss)
			return
		}
	}
	r.losses = append(r.losses, loss)
}

func (g *reading) sendLosses() {
	g.recorder.mu.Lock()
	losses := slices.Clone(g.recorder.losses)
	g.recorder.mu.Unlock()
	for _, loss := range losses {
		if g.query.request == "" && g.query.overlaps(loss.Start, loss.End) && !loss.End.Before(g.out.from) {
			place := uint64(loss.Start.UnixNano())
			ref := spanRef(new(spans.Export), &spans.Engine{Run: string(loss.Reason)}, place, place)
			g.out.beginSpan(semconv.SpanLoss, ref, loss.Start, loss.End, loss.AppendAttributes(g.out.attrs))
			g.out.endSpan()
		}
	}
}
