package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// A prompt smaller than this, in uncached tokens or else in bytes, is itself held
	// up by whatever made the gap.
	leastTokens, leastBytes = 32, 256
	// maxRecent bounds the prefills that are remembered after their requests' ends.
	maxRecent = 1024
)

// A Prefill is the time from a request's start to its first output, or to now.
type Prefill struct {
	Suspect
	From, To  time.Duration
	Uncached  spans.Optional[int]
	BodyBytes int
}

// Recent holds the latest prefills of requests that have ended.
type Recent struct {
	ring []Prefill
	next int
}

// Add remembers a prefill, if it could be blamed for an unusual gap.
func (r *Recent) Add(p Prefill) {
	switch {
	case p.To-p.From < UnusualExcess/2, p.small():
	case len(r.ring) < maxRecent:
		r.ring = append(r.ring, p)
	default:
		r.ring[r.next], r.next = p, (r.next+1)%maxRecent
	}
}

// ShowTo shows an inquiry the prefills that are remembered.
func (r *Recent) ShowTo(q Inquiry) {
	for i := range r.ring {
		q.Show(&r.ring[i])
	}
}

// An Inquiry is a request's unusual gaps, in their order, each with its likeliest
// culprit among the prefills that it has been shown.
type Inquiry []unusualGap

type unusualGap struct {
	longGap
	// excess is how much longer it was than the request's usual gap.
	excess time.Duration
	// byTokens and byBody are the largest of the prefills that cover it.
	byTokens, byBody Prefill
	// tokensUnknown is true if one of those that cover it has no count of its tokens.
	tokensUnknown bool
}

// Inquire opens the inquiry, given the request's usual gap.
func (e *Estimate) Inquire(usual time.Duration, known bool) (gaps Inquiry) {
	for _, gap := range e.gaps {
		if known && gap.length >= max(unusualFactor*usual, usual+UnusualExcess) {
			gaps = append(gaps, unusualGap{longGap: gap, excess: gap.length - usual})
		}
	}
	slices.SortFunc(gaps, func(a, b unusualGap) int { return cmp.Compare(a.end, b.end) })
	return gaps
}

// Concerns reports whether a prefill within those times could be a culprit.
func (q Inquiry) Concerns(from, to time.Duration) bool {
	for i := range q {
		if q[i].coveredBy(from, to) {
			return true
		}
	}
	return false
}

// Show puts a prefill forward for each gap that it covers.
func (q Inquiry) Show(p *Prefill) {
	for i := range q {
		g := &q[i]
		if !g.coveredBy(p.From, p.To) || p.small() {
			continue
		}
		g.tokensUnknown = g.tokensUnknown || !p.Uncached.Known
		if p.Uncached.Value > g.byTokens.Uncached.Value {
			g.byTokens = *p
		}
		if p.BodyBytes > g.byBody.BodyBytes {
			g.byBody = *p
		}
	}
}

// coveredBy reports whether those times take in at least half of the gap.
func (g *longGap) coveredBy(from, to time.Duration) bool {
	return 2*(min(to, g.end)-max(from, g.end-g.length)) >= g.length
}

// culprit is the one with the most uncached tokens or, unless all those are known,
// the largest body.
func (g *unusualGap) culprit() Suspect {
	if g.tokensUnknown {
		return g.byBody.Suspect
	}
	return g.byTokens.Suspect
}

func (p *Prefill) small() bool {
	if p.Uncached.Known {
		return p.Uncached.Value < leastTokens
	}
	return p.BodyBytes < leastBytes
}
