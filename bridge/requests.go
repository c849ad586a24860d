package bridge

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// This file has the rules for a request: at its first output, when its outcome
// is decided, and at its end. w is the record's weight.

func (e *engine) firstOutput(r *spans.Request, w float64) {
	e.timer(e.ttft, w)(r.TimeToFirstToken())
}

func (e *engine) finish(r *spans.Request, w float64) {
	e.outcomes.with(string(r.Outcome)).add(w)
	if r.Corrupted {
		e.corrupted.get().add(w)
	}
	if r.PrefillChunks > 0 && !r.FirstToken.IsZero() {
		e.prefillChunks.observe(float64(r.PrefillChunks), w)
	}
	e.timer(e.worstGap, w)(r.WorstGap.Duration, r.WorstGap.Token > 0)
	e.judge(r, w)

	total, known := r.EndToEnd()
	known = known && e.forwards(total)
	var errorType string
	if r.Outcome.Success() {
		e.finishTimes(r, w)
		e.timer(e.endToEnd, w)(total, known)
	} else {
		errorType = cmp.Or(r.ErrorType, string(r.Outcome))
		e.wastedAbort.add(float64(r.PrefillTokens+r.OutputTokens.Value) * w)
	}
	e.timer(e.genAIDuration.lookup(genAILabels(r, errorType)), w)(total, known)

	reason := vllmReason(r)
	if reason != "" {
		e.successes.with(string(reason)).add(w)
	}
	if reason != "" && reason != spans.Abort {
		e.vllmTimes(r, w)
		e.vllmSizes(r, w)
		e.timer(e.vllmEndToEnd, w)(total, known)
	}

	if r.Adapter != "" {
		e.finishAdapter(r, w)
	}
}

func (e *engine) finishAdapter(r *spans.Request, w float64) {
	m := e.adapterRequests.admit(&labelValues{r.Adapter}, usage(r, w))
	m.add(w)
	adapter := m.values[0]
	addTokens(e.adapterPrompt, e.adapterOutput, adapter, r, w)
	e.timer(e.adapterTTFT.with(adapter), w)(r.TimeToFirstToken())
	if total, known := r.EndToEnd(); known && total >= 0 && r.Outcome.Success() {
		e.adapterDuration.with(adapter).observe(float64(total), w)
	}
}

// usage is a request's claim on a label for its engine, tenant or adapter. A few large
// requests matter as much as many small ones.
func usage(r *spans.Request, w float64) float64 {
	const tokensPerRequest = 1000
	return w * (1 + float64(max(r.PromptTokens.Value+r.OutputTokens.Value, 0))/tokensPerRequest)
}

func addTokens(prompts, outputs *family, label string, r *spans.Request, w float64) {
	if r.PromptTokens.Known && r.PromptServed() {
		prompts.with(label).add(float64(r.PromptTokens.Value) * w)
	}
	if r.OutputTokens.Known {
		outputs.with(label).add(float64(r.OutputTokens.Value) * w)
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

func genAILabels(r *spans.Request, errorType string) *labelValues {
	return &labelValues{r.Engine.Provider, r.Operation, errorType}
}

func (e *engine) finishTimes(r *spans.Request, w float64) {
	// A negative time is counted as dropped once, by vllmTimes.
	if queue, known := r.QueueTime(); known && queue >= 0 {
		e.queue.observe(float64(queue), w)
	}
	if ttft, known := r.TimeToFirstToken(); known && ttft >= 0 {
		e.genAITTFT.lookup(genAILabels(r, "")).observe(float64(ttft), w)
	}
	if perToken, known := r.TimePerToken(); known && perToken >= 0 {
		e.perToken.observe(float64(perToken), w)
		e.genAITPOT.lookup(genAILabels(r, "")).observe(float64(perToken), w)
	}
}

func (e *engine) vllmTimes(r *spans.Request, w float64) {
	e.timer(e.vllmQueue, w)(r.QueueTime())
	e.timer(e.inference, w)(r.InferenceTime())
	if r.Server != "" && r.Outputs == 1 && r.OutputTokens.Value > 1 {
		return // the server held its tokens back, so where its prefill ended is unknown
	}
	e.timer(e.prefill, w)(r.PrefillTime())
	e.timer(e.decode, w)(r.DecodeTime())
	if perToken, known := r.TimePerToken(); known && e.forwards(perToken) {
		e.vllmPerToken.observe(float64(perToken), w)
	} else if r.Outputs == 1 && r.OutputTokens.Known || r.OutputTokens.Value == 1 && !r.FirstToken.IsZero() {
		// vLLM gives a request of one output a time of 0, where we give none.
		e.vllmPerToken.observe(0, w)
	}
}

func (e *engine) vllmSizes(r *spans.Request, w float64) {
	e.preemptionsEach.observe(float64(r.Preemptions), w)
	observeSize(e.maxTokens, r.MaxTokens, w)
	observeSize(e.outputSize, r.OutputTokens, w)
	if prompt, known := r.PromptTokens.Get(); known && r.PriorTokens == 0 {
		e.promptSize.observe(float64(prompt), w)
		if cached, known := r.CachedTokens.Get(); known {
			e.computedSize.get().observe(float64(max(prompt-cached-r.TransferredTokens, 0)), w)
		}
	}
	if r.Role == spans.Whole {
		e.sequences.observe(float64(max(r.N, 1)), w)
		if r.N <= 1 {
			observeSize(e.longestSequence, r.OutputTokens, w)
		}
	}
}

func (e *engine) judge(r *spans.Request, w float64) {
	// A span may come from a later release, with values that we have no series for.
	if !slices.Contains(sloResults, r.Verdict.Result) {
		return
	}
	e.sloResults.with(string(r.Verdict.Result)).add(w)
	if r.Verdict.Result == spans.SLOMet {
		e.goodput.add(float64(r.OutputTokens.Value) * w)
	}
	for _, objective := range r.Verdict.Missed {
		if slices.Contains(objectives, objective) {
			e.sloMisses.with(string(objective)).add(w)
		}
	}
}

func (e *engine) end(r *spans.Request, w float64) {
	for _, stage := range r.Stages {
		e.timer(e.stages.with(stage.Name), w)(stage.Duration, true)
	}
	if r.Role == spans.Parent {
		if r.Outcome.Success() && r.LongestSequence.Known {
			e.sequences.observe(float64(r.N), w)
			observeSize(e.longestSequence, r.LongestSequence, w)
		}
		return
	}
	e.usage += usage(r, w)
	e.outside, e.inside = e.outside || r.Server != "", e.inside || r.Server == ""
	for part, spent := range r.Budget {
		if spent != 0 && e.forwards(spent) {
			e.budget[part].add(float64(spent) * w)
		}
	}
	e.causes.add(r, w)
	if r.Exported {
		e.exemplify(r)
	}
}

// exemplify points the latency histograms at a request. It waits for the end,
// since only then is it known whether the request is exported.
func (e *engine) exemplify(r *spans.Request) {
	point := func(instruments ...instrument) func(time.Duration, bool) {
		return func(d time.Duration, known bool) {
			for _, in := range instruments {
				if known && d >= 0 {
					in.exemplify(exemplar{span: r.Span, value: d, at: r.Ended})
				}
			}
		}
	}
	point(e.ttft)(r.TimeToFirstToken())
	point(e.interToken, e.worstGap)(r.WorstGap.Duration, r.WorstGap.Token > 0)
	if !r.Outcome.Success() {
		return
	}
	point(e.queue, e.vllmQueue)(r.QueueTime())
	point(e.prefill)(r.PrefillTime())
	point(e.decode)(r.DecodeTime())
	point(e.inference)(r.InferenceTime())
	point(e.perToken, e.vllmPerToken, e.genAITPOT.find(genAILabels(r, "")))(r.TimePerToken())
	point(e.genAITTFT.find(genAILabels(r, "")))(r.TimeToFirstToken())
	point(e.endToEnd, e.vllmEndToEnd, e.genAIDuration.find(genAILabels(r, "")))(r.EndToEnd())
}

// timer returns a function that observes a duration if it is known. It takes the
// two results of a record's methods as they come.
func (e *engine) timer(in instrument, w float64) func(time.Duration, bool) {
	return func(d time.Duration, known bool) {
		if known && e.forwards(d) {
			in.observe(float64(d), w)
		}
	}
}

// forwards reports whether d can be observed, and counts it as dropped if not.
func (e *engine) forwards(d time.Duration) bool {
	if d < 0 {
		e.bridge.Fault(spans.Fault{Reason: "negative_duration", Count: 1})
	}
	return d >= 0
}

func observeSize(in instrument, n spans.Optional[int], w float64) {
	if n.Known {
		in.observe(float64(n.Value), w)
	}
}
