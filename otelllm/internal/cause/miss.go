package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
)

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
