package events

import "github.com/otelllm/otelllm-go/spans"

// Step is one pass of the scheduler.
type Step struct {
	Interval
	// Number is what a worker's [Work] names the step by.
	Number    *int64   `json:"number,omitempty"`
	Requests  []Row    `json:"requests,omitempty"`
	Preempted []string `json:"preempted,omitempty"`
	// Idle names the running sequences that sat the step out.
	Idle []string `json:"idle,omitempty"`
	// Decoding, unless 0, counts the running sequences that the line does not name.
	// Each of those computed one token and put it out.
	Decoding int `json:"decoding,omitempty"`
	// Limit is the cause for which the scheduler admitted no more of its queue.
	Limit spans.Cause `json:"limit,omitempty"`
	Error string      `json:"error,omitempty"`

	KVUsage         *float64 `json:"kv_usage,omitempty"`
	CacheReset      bool     `json:"cache_reset,omitempty"`
	PrefixQueries   *int     `json:"prefix_queries,omitempty" with:"PrefixHits"`
	PrefixHits      *int     `json:"prefix_hits,omitempty" with:"PrefixQueries"`
	ExternalQueries *int     `json:"external_queries,omitempty" with:"ExternalHits"`
	ExternalHits    *int     `json:"external_hits,omitempty" with:"ExternalQueries"`
	MediaQueries    *int     `json:"mm_queries,omitempty" with:"MediaHits"`
	MediaHits       *int     `json:"mm_hits,omitempty" with:"MediaQueries"`
	Swapped         *int     `json:"swapped,omitempty"`
	SwapUsage       *float64 `json:"swap_usage,omitempty"`
	Inside
}

// Row is one sequence's part in a step.
type Row struct {
	ID        string `json:"id" is:"required"`
	Scheduled int    `json:"scheduled,omitempty"`
	New       int    `json:"new,omitempty"`
	Draft     int    `json:"draft,omitempty" with:"Accepted"`
	Accepted  int    `json:"accepted,omitempty" with:"Draft"`
	// Cached and Transferred are given only at admission and readmission.
	Cached       *int    `json:"cached,omitempty"`
	Transferred  *int    `json:"transferred,omitempty"`
	Finish       Finish  `json:"finish,omitempty"`
	FinishReason *string `json:"finish_reason,omitempty"`
}

// Inside is how a step's time was spent.
type Inside struct {
	Phases    []Phase    `json:"phases,omitempty"`
	Operators []Operator `json:"operators,omitempty"`
	Profiled  bool       `json:"profiled,omitempty"`
}

// A Phase is a named part of a step.
type Phase struct {
	Name  string   `json:"name" is:"required"`
	Start *Seconds `json:"t_start" is:"required"`
	End   *Seconds `json:"t_end" is:"required"`
	Rank  *int     `json:"rank,omitempty"`
}

// An Operator is the time that a profiler saw in one operator or kernel.
type Operator struct {
	Name    string  `json:"name" is:"required"`
	Seconds *Length `json:"seconds" is:"required"`
}

// Work is a worker's part of the step with the given number.
type Work struct {
	Header
	Step *int64 `json:"step" is:"required"`
	Inside
}
