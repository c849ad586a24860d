package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Turn is a request of a session, with the run that served it.
type Turn struct {
	*spans.Request
	Run *Run
}

// Turns returns the requests that have a session, in order of arrival.
func Turns(runs []*Run) (turns []Turn) {
	for _, run := range runs {
		for _, r := range slices.Concat(run.Requests, run.Open) {
			if r.Session != "" || r.InCallersTrace || run.Session != "" {
				turns = append(turns, Turn{r, run})
			}
		}
	}
	slices.SortStableFunc(turns, func(a, b Turn) int { return byArrival(a.Request, b.Request) })
	return turns
}

// estimateReplicaMisses is for engines that share no index of prompts. A turn that is longer
// than its session's last is taken to begin with that one's prompt.
func estimateReplicaMisses(runs []*Run) {
	if len(runs) < 2 {
		return
	}
	type session struct{ id, model, adapter string }
	latest := map[session]Turn{}
	for _, turn := range Turns(runs) {
		key := session{turn.SessionID(), turn.Engine.Model, turn.Adapter}
		last, found := latest[key]
		if found && turn.follows(last) && turn.movedFrom(last) {
			turn.estimateMiss(last)
		}
		if turn.PromptServed() {
			latest[key] = turn
		}
	}
}

func (t Turn) follows(last Turn) bool {
	return !IsOpen(last.Request) && !t.Arrived.Before(last.Finished) && t.PromptTokens.Value > last.PromptTokens.Value
}

// movedFrom reports whether the last turn ran on another engine, and no index has told of that.
// An engine of the same name and host that began later is the same one, restarted.
func (t Turn) movedFrom(last Turn) bool {
	a, b := last.Run, t.Run
	indexed := a.instance == b.instance && t.Cache.MissedTokens.Known
	return a != b && !indexed && (a.Host != b.Host || a.Engine.Name != b.Engine.Name || b.Start.Before(a.End))
}

// leastEstimatedMiss leaves out what rounding to blocks explains.
const leastEstimatedMiss = 128

func (t Turn) estimateMiss(last Turn) {
	reused, block := t.CachedTokens.Value+t.TransferredTokens, max(t.Engine.BlockSize, 1)
	missed, known := last.PromptTokens.Value/block*block-reused, t.Cache.MissedTokens.Value
	own := slices.IndexFunc(t.Causes, func(d spans.Delay) bool { return d.Cause == spans.CauseOwn })
	if !t.CachedTokens.Known || !t.PromptServed() || own < 0 || t.Cache.Reason == spans.ReasonChanged || missed < max(2*known, leastEstimatedMiss) {
		return
	}
	t.Cache.MissedTokens, t.Cache.Reason, t.Cache.Estimated = spans.Known(missed), spans.ReasonOtherReplica, true
	t.Cache.Replica = last.Engine.Name
	if last.Run.Host != "" {
		t.Cache.Replica += " on " + last.Run.Host
	}
	share := float64(missed-known) / float64(t.PromptTokens.Value-reused-known)
	lost := time.Duration(share * float64(t.Causes[own].ToFirstToken))
	t.Causes[own].Time -= lost
	t.Causes[own].ToFirstToken -= lost
	if i := slices.IndexFunc(t.Causes, func(d spans.Delay) bool { return d.Cause == spans.CauseCacheMiss }); i >= 0 {
		lost += t.Causes[i].Time
		t.Causes = slices.Delete(t.Causes, i, i+1)
	}
	t.Causes = append(t.Causes, spans.Delay{Cause: spans.CauseCacheMiss, Reason: spans.ReasonOtherReplica, Time: lost, ToFirstToken: lost})
	slices.SortStableFunc(t.Causes, func(a, b spans.Delay) int { return cmp.Compare(b.Time, a.Time) })
}
