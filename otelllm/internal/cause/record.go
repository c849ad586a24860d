package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// conclude works out what is judged over a request's whole life. hang is the part of
// its stall that still lasts.
func (a *Account) conclude(p *Present, hang time.Duration) {
	l := a.ledger
	a.ownGuessed = a.servedAt != never && l.lastShared > a.queuedAt && !l.knowsAlone()

	if a.spent[stall] > 0 {
		a.bookBacklog()
	}

	var found rareBlame
	longest := l.longContexts.largest(a.queuedAt, a.self.ID)
	if 2*longest.took > a.spent[batch] {
		found.batch.by = longest
	}
	if a.spent[stall]+a.spent[slowdown] > 0 && l.evidence.until > a.arrived {
		found.stall, found.slowdown = l.stalls.explain(a.arrived, a.self.ID), l.slowdowns.explain(a.arrived, a.self.ID)
	}
	if 2*hang > a.spent[stall] {
		found.stall = l.evidence.explain(period{max(l.now, p.WorkSince), p.Now})
	}
	if found != (rareBlame{}) {
		a.rare = new(found)
	}
}

// bookBacklog is for a request that arrived during a stall. The prompts that came
// earlier in that stall would have been done by then, so its wait for them is the
// stall's doing. They are taken to have come at an even rate.
func (a *Account) bookBacklog() {
	later := a.ledger.stalls.since(a.arrived)
	if len(later) == 0 || later[0].from >= a.arrived {
		return
	}
	during, waited := &later[0], &a.atFirstOutput
	if a.outputs == 0 {
		waited = new(a.spent)
	}
	backlog := scale(min(waited[prefill], during.took), a.arrived-during.from, during.length())
	waited.move(backlog, stall, prefill)
	a.spent.move(backlog, stall, prefill)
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

	// This is an insertion sort, since there are seldom more than four.
	var order [kinds]kind
	n := 0
	for k := range kinds {
		if spent[k] == 0 {
			continue
		}
		i := n
		for n++; i > 0 && spent[order[i-1]] < spent[k]; i-- {
			order[i] = order[i-1]
		}
		order[i] = k
	}
	rec.Causes = rec.Causes[:0]
	for _, k := range order[:n] {
		rec.Causes = append(rec.Causes, spans.Delay{Cause: names[k], Time: spent[k], ToFirstToken: early[k]})
		a.fillBlame(&rec.Causes[len(rec.Causes)-1], k)
	}
	if g, w := a.reviewedGap, &rec.WorstGap; g != nil && g.length == w.Duration {
		w.Cause, w.CauseTime, w.By, w.ByTenant = g.cause.Cause, g.cause.Time, g.cause.By, g.cause.ByTenant
	}
	rec.CausesEstimated, rec.EngineTime = a.estimated || a.ownGuessed, a.engineTime
	if !a.estimated {
		rec.DelayCaused = spans.Known(a.caused)
	}
}

func (a *Account) fillBlame(delay *spans.Delay, k kind) {
	var why explanation
	switch {
	case k == prefill:
		why.by = a.byPrefill.worst
	case k == slots:
		// One holder's own part in a wait for what many hold is not known.
		why.by.Suspect = a.bySlots.Suspect
	case k == kv:
		why.by.Suspect = a.byKV.Suspect
	case a.rare == nil:
		return
	case k == batch:
		why = a.rare.batch
	case k == stall:
		why = a.rare.stall
	case k == cacheMiss:
		why = a.rare.miss
	case k == slowdown:
		why = a.rare.slowdown
	}
	delay.Reason, delay.Where = why.reason, why.where
	if why.by.ID != "" && why.by.ID != a.self.ID {
		delay.By, delay.ByTenant, delay.ByTime = why.by.ID, why.by.Tenant, min(why.by.took, delay.Time)
	}
}
