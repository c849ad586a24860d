package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/spans"
)

// A turn is a request of a session, with the run that served it.
type turn struct {
	*spans.Request
	run *Run
}

// estimateReplicaMisses is for engines that share no index of prompts. A turn that is longer
// than its session's last is taken to begin with that one's prompt.
func estimateReplicaMisses(runs []*Run) {
	if len(runs) < 2 {
		return
	}
	var turns []turn
	for _, run := range runs {
		for _, r := range slices.Concat(run.Requests, run.Open) {
			if r.Session != "" || r.InCallersTrace {
				turns = append(turns, turn{r, run})
			}
		}
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return byArrival(a.Request, b.Request) })
	latest := map[sources.Conversation]turn{}
	for _, t := range turns {
		key := sources.ConversationOf(t.Request)
		last, found := latest[key]
		if found && t.follows(last) && t.movedFrom(last) {
			t.estimateMiss(last)
		}
		if t.PromptServed() {
			latest[key] = t
		}
	}
}

func (t turn) follows(last turn) bool {
	pause := t.Arrived.Sub(last.Finished)
	return !IsOpen(last.Request) && pause >= 0 && pause <= sources.LongestPause && t.PromptTokens.Value > last.PromptTokens.Value
}

// movedFrom reports whether the last turn ran on another engine, and no index has told of that.
// An engine of the same name and host that began later is the same one, restarted.
func (t turn) movedFrom(last turn) bool {
	a, b := last.run, t.run
	indexed := a.instance == b.instance && t.Cache.MissedTokens.Known
	return a != b && !indexed && (a.Host != b.Host || a.Engine.Name != b.Engine.Name || b.Start.Before(a.End))
}

// leastEstimatedMiss leaves out what rounding to blocks explains.
const leastEstimatedMiss = 128

func (t turn) estimateMiss(last turn) {
	reused, block := t.CachedTokens.Value+t.TransferredTokens, max(t.Engine.BlockSize, 1)
	missed, known := last.PromptTokens.Value/block*block-reused, t.Cache.MissedTokens.Value
	own := slices.IndexFunc(t.Causes, func(d spans.Delay) bool { return d.Cause == spans.CauseOwn })
	if !t.CachedTokens.Known || !t.PromptServed() || own < 0 || t.Cache.Reason == spans.ReasonChanged || missed < max(2*known, leastEstimatedMiss) {
		return
	}
	t.Cache.MissedTokens, t.Cache.Reason, t.Cache.Estimated = spans.Known(missed), spans.ReasonOtherReplica, true
	t.Cache.Replica = last.Engine.Name
	if last.run.Host != "" {
		t.Cache.Replica += " on " + last.run.Host
	}
	share := float64(missed-known) / float64(t.PromptTokens.Value-reused-known)
	lost := time.Duration(share * float64(t.Causes[own].ToFirstToken))
	t.Causes[own].Time -= lost
	t.Causes[own].ToFirstToken -= lost
	lost += t.DelayOf(spans.CauseCacheMiss).Time
	t.Causes = slices.DeleteFunc(t.Causes, func(d spans.Delay) bool { return d.Cause == spans.CauseCacheMiss })
	t.Causes = append(t.Causes, spans.Delay{Cause: spans.CauseCacheMiss, Reason: spans.ReasonOtherReplica, Time: lost, ToFirstToken: lost})
	slices.SortStableFunc(t.Causes, func(a, b spans.Delay) int { return cmp.Compare(b.Time, a.Time) })
}
