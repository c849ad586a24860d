package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// explained is what lay behind one kind of a request's time.
type explained struct {
	kind kind
	explanation
}

func (a *Account) explain(k kind, why explanation) {
	if why != (explanation{}) {
		// Copies of the account share the list.
		a.explained = append(slices.Clip(a.explained), explained{k, why})
	}
}

// conclude works out what is judged over a request's whole life. hang is the part of
// its stall that still lasts.
func (a *Account) conclude(p *Present, hang time.Duration) {
	l := a.ledger
	a.ownGuessed = a.servedAt != never && l.lastGuess > a.queuedAt

	longest := l.longContexts.largest(a.queuedAt, a.self.ID)
	if 2*longest.took > min(a.spent[batch], a.spent[own]) {
		a.explain(batch, explanation{by: longest})
	}
	if a.spent[stall]+a.spent[slowdown] == 0 {
		return
	}
	if 2*hang > a.spent[stall] {
		a.explain(stall, l.evidence.explain(period{max(l.now, p.WorkSince), p.Now}))
	} else {
		a.explain(stall, l.stalls.explain(a.arrived, a.self.ID))
	}
	a.explain(slowdown, l.slowdowns.explain(a.arrived, a.self.ID))
	a.bookPileUp(hang, longest.took)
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

	rec.Causes = rec.Causes[:0]
	order := make([]kind, 0, kinds)
	for k := range kinds {
		if spent[k] != 0 {
			order = append(order, k)
		}
	}
	slices.SortStableFunc(order, func(j, k kind) int { return cmp.Compare(spent[k], spent[j]) })
	for _, k := range order {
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
	switch k {
	case prefill:
		why.by = a.byPrefill.worst
	case slots:
		// One holder's own part in a wait for what many hold is not known.
		why.by.Suspect = a.bySlots.Suspect
	case kv:
		why.by.Suspect = a.byKV.Suspect
	}
	for i := range a.explained {
		if a.explained[i].kind == k {
			why = a.explained[i].explanation
		}
	}
	delay.Reason, delay.Where = why.reason, why.where
	if why.by.ID != "" && why.by.ID != a.self.ID {
		delay.By, delay.ByTenant, delay.ByTime = why.by.ID, why.by.Tenant, min(why.by.took, delay.Time)
	}
}
