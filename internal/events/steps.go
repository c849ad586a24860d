package events

import (
	"sync"
	"time"
)

// Step is one pass of the scheduler.
type Step struct {
	Header
	Start     Seconds  `json:"t_start"`
	End       Seconds  `json:"t_end"`
	Requests  []Row    `json:"requests,omitempty"`
	Preempted []string `json:"preempted,omitempty"`

	Running       *int     `json:"running,omitempty"`
	Waiting       *int     `json:"waiting,omitempty"`
	KVUsage       *float64 `json:"kv_usage,omitempty"`
	PrefixQueries *int     `json:"prefix_queries,omitempty"`
	PrefixHits    *int     `json:"prefix_hits,omitempty"`
	Step2
}

// Time implements [Event]: a step is ordered by its end.
func (s *Step) Time() time.Duration { return s.End.Duration() }

// minSpareRows is the size from which a step's rows are worth using again.
const minSpareRows = 32

// spareRows holds cleared rows, which are most of what parsing would allocate.
var spareRows sync.Pool

func emptyRows(n int) []Row {
	if n >= minSpareRows {
		if rows, ok := spareRows.Get().(*[]Row); ok && cap(*rows) >= n && cap(*rows) <= 2*n {
			return *rows
		}
	}
	return make([]Row, 0, n)
}

// Release lets a later step use the memory of this one's rows.
func (s *Step) Release() {
	if rows := s.Requests[:0]; cap(rows) >= minSpareRows {
		clear(rows[:cap(rows)])
		spareRows.Put(&rows)
	}
	s.Requests = nil
}

// Step2 is what format 2 added to [Step].
type Step2 struct {
	// Number is what a worker's [Work] names the step by.
	Number *int64 `json:"number,omitempty"`
	// Decoding, unless 0, counts the running sequences that the line does not name.
	// Each of those computed one token and put it out.
	Decoding int `json:"decoding,omitempty"`
	// Idle names the running sequences that sat the step out.
	Idle []string `json:"idle,omitempty"`

	Error           string   `json:"error,omitempty"`
	CacheReset      bool     `json:"cache_reset,omitempty"`
	ExternalQueries *int     `json:"external_queries,omitempty"`
	ExternalHits    *int     `json:"external_hits,omitempty"`
	MediaQueries    *int     `json:"mm_queries,omitempty"`
	MediaHits       *int     `json:"mm_hits,omitempty"`
	Swapped         *int     `json:"swapped,omitempty"`
	SwapUsage       *float64 `json:"swap_usage,omitempty"`
	Inside
}

// Row is one sequence's part in a step.
type Row struct {
	ID        string `json:"id"`
	Scheduled int    `json:"scheduled,omitempty"`
	Cached    *int   `json:"cached,omitempty"` // only at admission and readmission
	New       int    `json:"new,omitempty"`
	Draft     int    `json:"draft,omitempty"`
	Accepted  int    `json:"accepted,omitempty"`
	Finish    string `json:"finish,omitempty"` // empty, FinishStop or FinishLength
	Row2
}

// Row2 is what format 2 added to [Row].
type Row2 struct {
	Transferred  *int    `json:"transferred,omitempty"`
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
	Name  string   `json:"name"`
	Start *Seconds `json:"t_start"`
	End   *Seconds `json:"t_end"`
	Rank  *int     `json:"rank,omitempty"`
}

// An Operator is the time that a profiler saw in one operator or kernel.
type Operator struct {
	Name    string   `json:"name"`
	Seconds *Seconds `json:"seconds"`
}

// Work is a worker's part of the step with the given number.
type Work struct {
	Instant
	Step *int64 `json:"step"`
	Inside
}
