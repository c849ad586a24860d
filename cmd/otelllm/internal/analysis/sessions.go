package analysis

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/spans"
)

// A turn is the little that is kept of each request of a session, since the next
// turn needs it even if the request itself has been thinned out.
type turn struct {
	conversation      uint64
	arrived, finished int64
	promptTokens      int
	run               *Run
}

var conversationSeed = maphash.MakeSeed()

// turnOf is not ok for a request that has no session, or has not got through its prompt.
func turnOf(run *Run, r *spans.Request) (t turn, ok bool) {
	if r.Session == "" && !r.InCallersTrace || !r.PromptServed() {
		return t, false
	}
	t = turn{maphash.Comparable(conversationSeed, sources.ConversationOf(r)), r.Arrived.UnixNano(), math.MaxInt64, r.PromptTokens.Value, run}
	if !IsOpen(r) && !r.Finished.IsZero() {
		t.finished = r.Finished.UnixNano()
	}
	return t, true
}

func (t turn) compare(other turn) int {
	return cmp.Or(cmp.Compare(t.conversation, other.conversation), cmp.Compare(t.arrived, other.arrived), cmp.Compare(t.finished, other.finished))
}

// estimateReplicaMisses is for engines that share no index of prompts. A turn that is longer
// than its session's last is taken to begin with that one's prompt.
func (l *loader) estimateReplicaMisses() {
	if len(l.runs) < 2 {
		return
	}
	slices.SortFunc(l.turns, turn.compare)
	for _, run := range l.runs {
		for _, r := range slices.Concat(run.Requests, run.Open) {
			last, found := l.turnBefore(run, r)
			if !found || !movedFrom(last.run, run, r) {
				continue
			}
			before := r.Cache
			if lost, missed := estimateMiss(r, last); missed && l.thinned() && !IsOpen(r) {
				from := run.sampling.draw(r)
				from.weight *= l.requests.weight(run, r)
				cmp.Or(run.tenants[r.Tenant], run.Stats).amendMiss(before, r.Cache, lost, from)
			}
		}
	}
}

// turnBefore finds the turn that a request continues.
func (l *loader) turnBefore(run *Run, r *spans.Request) (last turn, found bool) {
	t, ok := turnOf(run, r)
	if !ok {
		return last, false
	}
	i, _ := slices.BinarySearchFunc(l.turns, turn{conversation: t.conversation, arrived: t.arrived}, turn.compare)
	if i == 0 {
		return last, false
	}
	last = l.turns[i-1]
	pause := time.Duration(t.arrived - last.finished)
	return last, last.conversation == t.conversation && pause >= 0 && pause <= sources.LongestPause && t.promptTokens > last.promptTokens
}

// movedFrom reports whether a session went from one engine to another, and no index has told of that.
// An engine of the same name and host that began later is the same one, restarted.
func movedFrom(a, b *Run, r *spans.Request) bool {
	indexed := a.instance == b.instance && r.Cache.MissedTokens.Known
	return a != b && !indexed && (a.Host != b.Host || a.Engine.Name != b.Engine.Name || b.Start.Before(a.End))
}

// leastEstimatedMiss leaves out what rounding to blocks explains.
const leastEstimatedMiss = 128

// estimateMiss writes a request's miss, if it had one, and returns the time that this took from its own.
func estimateMiss(r *spans.Request, last turn) (lost time.Duration, ok bool) {
	reused, block := r.CachedTokens.Value+r.TransferredTokens, max(r.Engine.BlockSize, 1)
	missed, known := last.promptTokens/block*block-reused, r.Cache.MissedTokens.Value
	own := slices.IndexFunc(r.Causes, func(d spans.Delay) bool { return d.Cause == spans.CauseOwn })
	if !r.CachedTokens.Known || own < 0 || r.Cache.Reason == spans.ReasonChanged || missed < max(2*known, leastEstimatedMiss) {
		return 0, false
	}
	r.Cache.MissedTokens, r.Cache.Reason, r.Cache.Estimated = spans.Known(missed), spans.ReasonOtherReplica, true
	r.Cache.Replica = last.run.Engine.Name
	if last.run.Host != "" {
		r.Cache.Replica += " on " + last.run.Host
	}
	share := float64(missed-known) / float64(r.PromptTokens.Value-reused-known)
	lost = time.Duration(share * float64(r.Causes[own].ToFirstToken))
	r.Causes[own].Time -= lost
	r.Causes[own].ToFirstToken -= lost
	all := lost + r.DelayOf(spans.CauseCacheMiss).Time
	r.Causes = slices.DeleteFunc(r.Causes, func(d spans.Delay) bool { return d.Cause == spans.CauseCacheMiss })
	r.Causes = append(r.Causes, spans.Delay{Cause: spans.CauseCacheMiss, Reason: spans.ReasonOtherReplica, Time: all, ToFirstToken: all})
	slices.SortStableFunc(r.Causes, func(a, b spans.Delay) int { return cmp.Compare(b.Time, a.Time) })
	return lost, true
}

// amendMiss is for a thinned source, whose requests were counted before their misses could be
// estimated. Those of the sample stand for the rest.
func (s *Stats) amendMiss(before, after spans.Cache, lost time.Duration, from draw) {
	if !before.MissedTokens.Known {
		s.Fingerprinted.add(1, from)
	}
	s.MissedTokens.take(before.Reason, float64(before.MissedTokens.Value), from)
	s.MissedTokens.add(after.Reason, float64(after.MissedTokens.Value), from)
	s.Spent.Causes.take(spans.CauseOwn, lost.Seconds(), from)
	s.Spent.Causes.add(spans.CauseCacheMiss, lost.Seconds(), from)
}
