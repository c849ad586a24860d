package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
	"github.com/otelllm/otelllm-go/spans"
)

// conclude works out what is judged over a request's whole life. hang is the part of
// its stall that still lasts.
func (a *Account) conclude(p *Present, hang time.Duration) {
	l := a.ledger
	a.ownGuessed = a.servedAt != never && l.lastGuess > a.queuedAt

	longest := l.longContexts.largest(a.queuedAt, a.self.ID)
	if 2*longest.took > min(a.spent[batch], a.spent[own]) {
		a.blameFor(batch).add(longest)
	}
	if a.spent[stall]+a.spent[slowdown] == 0 {
		return
	}
	stalls := l.stalls
	if 2*hang > a.spent[stall] {
		silence := period{max(l.now, p.WorkSince), p.Now}
		stalls = excesses{{silence, silence.length(), l.evidence.explain(silence)}}
	}
	stalls.blame(a, stall)
	l.slowdowns.blame(a, slowdown)
	a.bookPileUp(hang, longest.took)
}

// BookMiss moves out of own the time of the tokens that the prefix cache could have held. They
// are the first of those prefilled, from a token on. It is the last thing that is booked.
func (a *Account) BookMiss(found *prefix.Result, from, prefilled int) {
	missed := found.MissedTokens.Value
	if missed == 0 {
		return
	}
	chunk := func(tokens int) stepmodel.Chunk {
		return stepmodel.Chunk{Tokens: tokens, Attention: tokens * (from + tokens/2)}
	}
	if a.outputs == 0 && !a.estimated {
		a.atFirstOutput = a.spent
	}
	model := &a.ledger.model
	// Even a prompt that is all in the cache takes one step.
	floor := model.Predict(stepmodel.Load{Decoders: 1, DecodeTokens: 1}).Floor
	share := model.PrefillShare(chunk(min(missed, prefilled)), chunk(prefilled))
	lost := time.Duration(share * float64(max(a.atFirstOutput[own]-floor, 0)))
	a.atFirstOutput.move(a.spent.move(lost, cacheMiss, own), cacheMiss, own)
	*a.blameFor(cacheMiss) = blame{kind: cacheMiss, charges: charges{worst: charge{Suspect: Suspect{found.By, found.ByTenant}}}, reason: found.Reason}
}

// Fill writes the causes into a record, reusing its slice. The record must have
// its times and its worst gap. The request's span has lasted until the given moment.
func (a *Account) Fill(rec *spans.Request, until time.Duration) {
	spent, early := a.spent, a.atFirstOutput
	// What follows the outcome is the frontend's.
	spent[frontend] += max(until-a.reached, 0)
	if a.reached > until {
		ceiling := spent
		spent.fit(until-a.arrived, &ceiling)
	}
	toFirstToken, _ := rec.TimeToFirstToken()
	if rec.Handover > 0 {
		// While the frontend held the first token, the client gained nothing by the decoding.
		late := spent.since(&early)
		held := min(max(rec.Handover-late[frontend], 0), max(late[own], 0))
		spent.move(held, frontend, own)
		early[frontend] += rec.Handover
	}
	early.fit(toFirstToken, &spent)

	// The kinds are sorted, since delays are costly to move.
	longest := make([]kind, 0, kinds)
	for k := range kinds {
		if spent[k] != 0 {
			longest = append(longest, k)
		}
	}
	slices.SortStableFunc(longest, func(a, b kind) int { return cmp.Compare(spent[b], spent[a]) })
	rec.Causes = rec.Causes[:0]
	for i, k := range longest {
		rec.Causes = append(rec.Causes, spans.Delay{Cause: names[k], Time: spent[k], ToFirstToken: early[k]})
		a.fillBlame(&rec.Causes[i], k)
	}
	if g, w := &a.firstGap, &rec.WorstGap; g.length() > 0 && g.length() == w.Duration {
		w.Cause, w.CauseTime, w.By, w.ByTenant = g.cause.Cause, g.cause.Time, g.cause.By, g.cause.ByTenant
	}
	rec.CausesEstimated, rec.EngineTime = a.estimated || a.ownGuessed, a.engineTime
	if !a.estimated {
		rec.DelayCaused = spans.Known(a.caused)
	}
}

func (a *Account) fillBlame(delay *spans.Delay, k kind) {
	i := slices.IndexFunc(a.blames, func(b blame) bool { return b.kind == k })
	if i < 0 {
		return
	}
	b := &a.blames[i]
	delay.Reason, delay.Where = b.reason, b.where
	if b.worst.ID != "" && b.worst.ID != a.self.ID {
		delay.By, delay.ByTenant = b.worst.ID, b.worst.Tenant
		// One holder's own part in a wait for what many hold is not known.
		if !k.blocks() {
			delay.ByTime = min(b.worst.took, delay.Time)
		}
	}
}
