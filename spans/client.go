package spans

import "time"

// ClientStats is the part of a request's record that is fit to return to the
// client that sent it. Times are in seconds, and what is unknown is null.
//
// It leaves out causes, cache hits, prefill chunks, other requests' ids and the
// state of the queue, since these tell a client what others have asked. Timings
// still hint at a cache hit, as the client's own stopwatch does.
type ClientStats struct {
	ID               string   `json:"id"`
	Outcome          Outcome  `json:"finish_reason,omitempty"`
	PromptTokens     *int     `json:"prompt_tokens"`
	OutputTokens     *int     `json:"output_tokens"`
	Preemptions      int      `json:"preemptions"`
	QueueTime        *float64 `json:"queue_s"`
	PrefillTime      *float64 `json:"prefill_s"`
	DecodeTime       *float64 `json:"decode_s"`
	InferenceTime    *float64 `json:"inference_s"`
	TimeToFirstToken *float64 `json:"ttft_s"`
	TimePerToken     *float64 `json:"time_per_token_s"`
	WorstGap         *float64 `json:"worst_gap_s"`
	EndToEnd         *float64 `json:"e2e_s"`
	SchedulerTime    *float64 `json:"scheduler_s"`
	ForwardTime      *float64 `json:"model_forward_s"`
	ExecuteTime      *float64 `json:"model_execute_s"`
}

// ForClient returns what the request's client may see of it.
func (r *Request) ForClient() ClientStats {
	seconds := func(d time.Duration, known bool) *float64 { return orNil(toSeconds(d), known) }
	return ClientStats{
		ID:               r.ID,
		Outcome:          r.Outcome,
		PromptTokens:     orNil(r.PromptTokens.Get()),
		OutputTokens:     orNil(r.OutputTokens.Get()),
		Preemptions:      r.Preemptions,
		QueueTime:        seconds(r.QueueTime()),
		PrefillTime:      seconds(r.PrefillTime()),
		DecodeTime:       seconds(r.DecodeTime()),
		InferenceTime:    seconds(r.InferenceTime()),
		TimeToFirstToken: seconds(r.TimeToFirstToken()),
		TimePerToken:     seconds(r.TimePerToken()),
		WorstGap:         seconds(r.LongestGap()),
		EndToEnd:         seconds(r.EndToEnd()),
		SchedulerTime:    seconds(r.StepTimes.Schedule.Get()),
		ForwardTime:      seconds(r.StepTimes.Forward.Get()),
		ExecuteTime:      seconds(r.StepTimes.Execute.Get()),
	}
}

func orNil[T any](v T, known bool) *T {
	if !known {
		return nil
	}
	return &v
}
