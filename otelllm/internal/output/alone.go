package output

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// TallyAlone adds t to the request's own tally, which holds what no step will report.
// It reports whether t had anything to add.
func (l *Log) TallyAlone(t *spans.Tally) bool {
	if t.PromptTokens+t.ComputedTokens+t.CachedTokens+t.TransferredTokens+t.OutputTokens+t.PrefixCache.Queries+len(t.Gaps) == 0 {
		return false
	}
	if l.alone == nil {
		l.alone = new(spans.Tally)
	}
	sum := l.alone
	sum.PromptTokens += t.PromptTokens
	sum.ComputedTokens += t.ComputedTokens
	sum.CachedTokens += t.CachedTokens
	sum.TransferredTokens += t.TransferredTokens
	sum.OutputTokens += t.OutputTokens
	sum.PrefixCache.Queries += t.PrefixCache.Queries
	sum.PrefixCache.Hits += t.PrefixCache.Hits
	for _, gap := range t.Gaps {
		sum.Gaps = groupGap(sum.Gaps, gap.Total)
	}
	return true
}

// GapsAlone returns the sorted gaps between the outputs that came outside steps.
func (l *Log) GapsAlone() []spans.Gaps {
	if l.alone == nil {
		return nil
	}
	return l.alone.Gaps
}

// groupGap adds a gap to the sorted groups. There are at most 90 groups for each
// power of ten, however long the request runs.
func groupGap(groups []spans.Gaps, gap time.Duration) []spans.Gaps {
	low, high := gapBounds(gap)
	i, _ := slices.BinarySearchFunc(groups, low, func(g spans.Gaps, low time.Duration) int {
		return cmp.Compare(g.Total, low*time.Duration(g.Count))
	})
	if i == len(groups) || groups[i].Total > high*time.Duration(groups[i].Count) {
		groups = slices.Insert(groups, i, spans.Gaps{})
	}
	groups[i].Count++
	groups[i].Total += gap
	return groups
}

// gapBounds returns the least and the greatest of the gaps that round up to the
// same two significant digits as this one.
func gapBounds(gap time.Duration) (low, high time.Duration) {
	unit := time.Duration(1)
	for (gap-1)/100 >= unit {
		unit *= 10
	}
	high = (gap + unit - 1) / unit * unit
	return high - unit + 1, high
}
