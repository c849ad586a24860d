package bridge

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// This file has the rules for a request: while it is open, when its outcome
// is decided, and at its end. w is the record's weight.

func (e *engine) progress(p *spans.Progress, w float64) {
	e.outside, e.inside, e.queues = e.outside || p.Provisional > 0, e.inside || p.TakenOver > 0, e.queues || p.Queued > 0
	e.of(started).count(p.Started, w)
	e.of(preemptions).count(p.Preemptions, w)
	for _, took := range p.FirstTokens {
		e.of(ttft).observe(float64(took), w)
	}
	e.tally(&p.Tally, w)
}

func (e *engine) end(r *spans.Request, w float64) {
	for _, stage := range r.Stages {
		observeKnown(e.in(byStage).admit(labels{stage.Name}, 1).of(stageDuration), e.measured(stage.Duration, true), w)
	}
	if r.Role == spans.Parent {
		if r.Outcome.Success() && r.LongestSequence.Known {
			e.of(sequences).observe(float64(r.N), w)
			observeKnown(e.of(longestSequence), r.LongestSequence, w)
		}
		return
	}
	e.outside, e.inside = e.outside || r.Server != "", e.inside || r.Server == ""
	for part, spent := range r.Budget {
		if e.measured(spent, spent != 0).Known {
			e.of(budget[part]).add(float64(spent) * w)
		}
	}
	e.causes(r, w)
}

func (e *engine) finish(r *spans.Request, w float64) {
	if r.Role == spans.Parent {
		return
	}
	countKnown(e, outcomes, r.Outcome, w)
	if r.Corrupted {
		e.of(corrupted).add(w)
	}
	if r.PrefillChunks > 0 && !r.FirstToken.IsZero() {
		e.of(prefillChunks).observe(float64(r.PrefillChunks), w)
	}
	if !r.Outcome.Success() {
		e.of(wastedAbort).add(float64(r.PrefillTokens+r.OutputTokens.Value) * w)
	}
	if r.Verdict.Result == spans.SLOMet {
		e.of(goodput).add(float64(r.OutputTokens.Value) * w)
	}
	if countKnown(e, sloResults, r.Verdict.Result, w) {
		for _, objective := range r.Verdict.Missed {
			countKnown(e, sloMisses, objective, w)
		}
	}

	reason := vllmReason(r)
	countKnown(e, vllmOutcomes, reason, w)
	forVLLM := reason != "" && reason != spans.Abort
	e.latencies(r, forVLLM, w)
	if forVLLM {
		e.vllmSizes(r, w)
	}
}

// countKnown counts a value of a split quantity. It leaves out one that has no series, as from
// the span of a later release, and reports whether there was one.
func countKnown[T ~string](e *engine, values []*quantity, value T, w float64) bool {
	i := slices.IndexFunc(values, func(q *quantity) bool { return q.label == string(value) })
	if i >= 0 {
		e.of(values[i]).add(w)
	}
	return i >= 0
}

// latencies observes a request's times. If it is exported, their buckets then point to it.
func (e *engine) latencies(r *spans.Request, forVLLM bool, w float64) {
	point := func(c *cell, took spans.Optional[time.Duration]) {
		if took.Known && r.Exported {
			c.exemplify(exemplar{span: r.Span, value: took.Value, at: r.Finished})
		}
	}
	observe := func(c *cell, took spans.Optional[time.Duration]) {
		observeKnown(c, took, w)
		point(c, took)
	}
	first, gap, total := e.measured(r.TimeToFirstToken()), e.measured(r.LongestGap()), e.measured(r.EndToEnd())
	queue, perToken := e.measured(r.QueueTime()), e.measured(r.TimePerToken())
	point(e.of(ttft), first)
	point(e.of(interToken), gap)
	observe(e.of(worstGap), gap)

	var errorType string
	if !r.Outcome.Success() {
		errorType = cmp.Or(r.ErrorType, string(r.Outcome))
	}
	genAI := e.in(byGenAI).admit(labels{r.Engine.Provider, r.Operation, errorType}, 1)
	observe(genAI.of(genAIDuration), total)
	if r.Outcome.Success() {
		observe(genAI.of(genAITTFT), first)
		observe(genAI.of(genAIPerToken), perToken)
		observe(e.of(queueTime), queue)
		observe(e.of(timePerToken), perToken)
		observe(e.of(endToEnd), total)
	}

	if r.Adapter != "" {
		adapter := e.in(byAdapter).admit(labels{r.Adapter}, usage(r, w))
		adapter.of(adapterRequests).add(w)
		addTokens(adapter.of(adapterPrompt), adapter.of(adapterOutput), r, w)
		observe(adapter.of(adapterTTFT), first)
		if r.Outcome.Success() {
			observe(adapter.of(adapterDuration), total)
		}
	}

	if !forVLLM {
		return
	}
	observe(e.of(vllmEndToEnd), total)
	observe(e.of(vllmQueue), queue)
	observe(e.of(vllmInference), e.measured(r.InferenceTime()))
	if r.Server != "" && r.Outputs == 1 && r.OutputTokens.Value > 1 {
		return // the server held its tokens back, so where its prefill ended is unknown
	}
	observe(e.of(vllmPrefill), e.measured(r.PrefillTime()))
	observe(e.of(vllmDecode), e.measured(r.DecodeTime()))
	observe(e.of(vllmPerToken), perToken)
	if !perToken.Known && (r.Outputs == 1 && r.OutputTokens.Known || r.OutputTokens.Value == 1 && !r.FirstToken.IsZero()) {
		// vLLM gives a request of one output a time of 0, where we give none.
		e.of(vllmPerToken).observe(0, w)
	}
}

// usage is a request's claim on a label for its engine, tenant or adapter. A few large
// requests matter as much as many small ones.
func usage(r *spans.Request, w float64) float64 {
	const tokensPerRequest = 1000
	return w * (1 + float64(max(r.PromptTokens.Value+r.OutputTokens.Value, 0))/tokensPerRequest)
}

func addTokens(prompts, outputs *cell, r *spans.Request, w float64) {
	if r.PromptTokens.Known && r.PromptServed() {
		prompts.add(float64(r.PromptTokens.Value) * w)
	}
	if r.OutputTokens.Known {
		outputs.add(float64(r.OutputTokens.Value) * w)
	}
}

// repetition is vLLM's word for a stop at which the output had begun to repeat itself.
const repetition spans.Outcome = "repetition"

// vllmReason returns the finished_reason under which vLLM counts a request, or ""
// if it has none. It counts a failure only of a request that its engine had taken.
func vllmReason(r *spans.Request) spans.Outcome {
	taken := r.PromptTokens.Known || !r.Queued.IsZero() || !r.FirstToken.IsZero()
	switch {
	case r.Outcome == spans.Stop && r.FinishReason == string(repetition):
		return repetition
	case r.Outcome.Success(), r.Outcome == spans.Abort, r.Outcome == spans.Error && taken:
		return r.Outcome
	}
	return ""
}

func (e *engine) vllmSizes(r *spans.Request, w float64) {
	// Behind a proxy, an eviction is not seen.
	observeKnown(e.of(preemptionsEach), spans.Optional[int]{Value: r.Preemptions, Known: r.Server == ""}, w)
	observeKnown(e.of(maxTokens), r.MaxTokens, w)
	observeKnown(e.of(outputSize), r.OutputTokens, w)
	if prompt, known := r.PromptTokens.Get(); known && r.PriorTokens == 0 {
		e.of(promptSize).observe(float64(prompt), w)
		if cached, known := r.CachedTokens.Get(); known {
			e.of(computedSize).observe(float64(max(prompt-cached-r.TransferredTokens, 0)), w)
		}
	}
	if r.Role == spans.Whole {
		e.of(sequences).observe(float64(max(r.N, 1)), w)
		if r.N <= 1 {
			observeKnown(e.of(longestSequence), r.OutputTokens, w)
		}
	}
}

// causes counts why a request that has ended took its time, and whose doing that was.
func (e *engine) causes(r *spans.Request, w float64) {
	suffered := 0.0
	for i := range r.Causes {
		delay := &r.Causes[i]
		index, took := delay.Cause.Index(), float64(max(delay.Time, 0))*w
		whole, toFirst := e.of(causeTime[index]), e.of(causeTimeToFirst[index])
		if delay.Reason != "" {
			reason := e.in(byReason).admit(labels{causeTime[index].label, string(delay.Reason)}, took)
			whole, toFirst = reason.of(reasonTime), reason.of(reasonTimeToFirst)
		}
		whole.add(took)
		toFirst.add(float64(max(delay.ToFirstToken, 0)) * w)
		if delay.Cause != spans.CauseOwn {
			suffered += took
		}
		// Without steps a culprit's record does not know what it cost, and its victims' do.
		if delay.ByTenant != "" && !r.DelayCaused.Known {
			e.in(byTenant).admit(labels{delay.ByTenant}, w).of(tenantDelayCaused).add(float64(max(cmp.Or(delay.ByTime, delay.Time), 0)) * w)
		}
	}
	missed := float64(max(r.Cache.MissedTokens.Value, 0)) * w
	fingerprinted := r.Cache.MissedTokens.Known && r.PromptServed()
	if fingerprinted {
		for _, q := range missedTokens {
			e.of(q).add(0)
		}
		countKnown(e, missedTokens, r.Cache.Reason, missed)
	}
	if r.Tenant == "" {
		return
	}
	tenant := e.in(byTenant).admit(labels{r.Tenant}, usage(r, w))
	tenant.of(tenantRequests).add(w)
	addTokens(tenant.of(tenantPrompt), tenant.of(tenantOutput), r, w)
	if r.CachedTokens.Known && r.PromptTokens.Known && r.PromptServed() {
		tenant.of(tenantCached).add(float64(max(r.CachedTokens.Value, 0)) * w)
	}
	if fingerprinted {
		tenant.of(tenantMissed).add(missed)
	}
	if r.EngineTime > 0 || r.DelayCaused.Known {
		tenant.of(tenantEngineTime).add(float64(max(r.EngineTime, 0)) * w)
	}
	tenant.of(tenantDelaySuffered).add(suffered)
	tenant.of(tenantDelayCaused).add(float64(max(r.DelayCaused.Value, 0)) * w)
}
