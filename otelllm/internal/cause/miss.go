package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// A Miss is the part of a request's prefill that the prefix cache could have held.
type Miss struct {
	// The request has Prefilled tokens from the token From on, and the first Tokens were missed.
	From, Tokens, Prefilled int
	Reason                  spans.Reason
	By                      Suspect
}

// BookMiss moves the time of the missed tokens out of own. It is the last thing that is booked.
func (a *Account) BookMiss(m Miss) {
	if m.Tokens == 0 {
		return
	}
	chunk := func(tokens int) stepmodel.Chunk {
		return stepmodel.Chunk{Tokens: tokens, Attention: tokens * (m.From + tokens/2)}
	}
	if a.outputs == 0 && !a.estimated {
		a.atFirstOutput = a.spent
	}
	model := &a.ledger.model
	// Even a prompt that is all in the cache takes one step.
	floor := model.Predict(stepmodel.Load{Decoders: 1, DecodeTokens: 1}).Floor
	share := model.PrefillShare(chunk(min(m.Tokens, m.Prefilled)), chunk(m.Prefilled))
	lost := time.Duration(share * float64(max(a.atFirstOutput[own]-floor, 0)))
	a.atFirstOutput.move(a.spent.move(lost, cacheMiss, own), cacheMiss, own)
	*a.blameFor(cacheMiss) = blame{kind: cacheMiss, charges: charges{worst: charge{Suspect: m.By}}, reason: m.Reason}
}
