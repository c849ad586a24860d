package llmwire

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"
)

// statedTimes lists where servers put their own times in a reply. Each row has the
// path of an object, and the names of those members that the server has.
var statedTimes = []struct {
	object                                   string
	unit                                     time.Duration
	load, queue, prefill, firstToken, decode string
}{
	// vLLM's time to the first token starts at the scheduling, and so does LM Studio's.
	{object: "metrics", unit: time.Millisecond, queue: "queue_time_ms", prefill: "time_to_first_token_ms", decode: "generation_time_ms"},
	{object: "stats", unit: time.Second, prefill: "time_to_first_token", decode: "generation_time"},
	{object: "stats", unit: time.Second, load: "model_load_time_seconds", prefill: "time_to_first_token_seconds"},
	// Groq, TabbyAPI and Cerebras.
	{object: "usage", unit: time.Second, queue: "queue_time", prefill: "prompt_time", decode: "completion_time"},
	{object: "x_groq.usage", unit: time.Second, queue: "queue_time", prefill: "prompt_time", decode: "completion_time"},
	{object: "time_info", unit: time.Second, queue: "queue_time", prefill: "prompt_time", decode: "completion_time"},
	// oMLX and SambaNova.
	{object: "usage", unit: time.Second, load: "model_load_duration", firstToken: "time_to_first_token", decode: "generation_duration"},
	// mistral.rs.
	{object: "usage", unit: time.Second, prefill: "total_prompt_time_sec", decode: "total_completion_time_sec"},
	// LocalAI and FastFlowLM.
	{object: "usage", unit: time.Millisecond, prefill: "timing_prompt_processing", decode: "timing_token_generation"},
	{object: "usage", unit: time.Second, prefill: "prefill_duration_ttft", decode: "decoding_duration"},
	// Fireworks.
	{object: "perf_metrics", unit: time.Second, queue: "prefill-queue-duration", firstToken: "server-time-to-first-token"},
	// NVIDIA Dynamo. Its prefill time holds the wait at the worker, so only the sum is read.
	{object: "nvext.timing", unit: time.Millisecond, firstToken: "ttft_ms"},
}

func readStatedTimes(r *Reply, doc gjson.Result) {
	for i := range statedTimes {
		row := &statedTimes[i]
		times := doc.Get(row.object)
		if !times.IsObject() {
			continue
		}
		r.Timings.update(times.Get(row.queue), times.Get(row.prefill), times.Get(row.decode), row.unit)
		r.Timings.FirstToken = cmp.Or(duration(times.Get(row.firstToken), row.unit), r.Timings.FirstToken)
		r.Load = cmp.Or(duration(times.Get(row.load), row.unit), r.Load)
	}
}
