package events

import "sync"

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
	Limit string `json:"limit,omitempty"`
	Error string `json:"error,omitempty"`

	KVUsage         *float64 `json:"kv_usage,omitempty"`
	CacheReset      bool     `json:"cache_reset,omitempty"`
	PrefixQueries   *int     `json:"prefix_queries,omitempty"`
	PrefixHits      *int     `json:"prefix_hits,omitempty"`
	ExternalQueries *int     `json:"external_queries,omitempty"`
	ExternalHits    *int     `json:"external_hits,omitempty"`
	MediaQueries    *int     `json:"mm_queries,omitempty"`
	MediaHits       *int     `json:"mm_hits,omitempty"`
	Swapped         *int     `json:"swapped,omitempty"`
	SwapUsage       *float64 `json:"swap_usage,omitempty"`
	Inside
}

func (s *Step) check(c *checker) {
	s.Interval.check(c)
	c.count("decoding", &s.Decoding)
	c.cause("limit", &s.Limit)
	c.share("kv_usage", &s.KVUsage)
	c.lookups("prefix_queries", "prefix_hits", &s.PrefixQueries, &s.PrefixHits)
	c.lookups("external_queries", "external_hits", &s.ExternalQueries, &s.ExternalHits)
	c.lookups("mm_queries", "mm_hits", &s.MediaQueries, &s.MediaHits)
	c.optionalCount("swapped", &s.Swapped)
	c.share("swap_usage", &s.SwapUsage)
	sift(c, "requests", &s.Requests, (*Row).check)
	s.checkWithin(c, s.End, s.End-s.Start+maxAhead)
}

// Row is one sequence's part in a step.
type Row struct {
	ID        string `json:"id"`
	Scheduled int    `json:"scheduled,omitempty"`
	New       int    `json:"new,omitempty"`
	Draft     int    `json:"draft,omitempty"`
	Accepted  int    `json:"accepted,omitempty"`
	// Cached and Transferred are given only at admission and readmission.
	Cached      *int `json:"cached,omitempty"`
	Transferred *int `json:"transferred,omitempty"`
	// Finish is FinishStop or FinishLength, or TypeEnd if the line had another word.
	Finish       string  `json:"finish,omitempty"`
	FinishReason *string `json:"finish_reason,omitempty"`
}

func (r *Row) check(c *checker) {
	// This spares most rows the calls below. A negative count sets the high bits too.
	if r.ID != "" && r.Finish == "" && r.Cached == nil && r.Transferred == nil && uint(r.Scheduled|r.New|r.Draft|r.Accepted) <= maxCount {
		return
	}
	c.require("id", r.ID != "")
	if !c.finish(r.Finish) {
		r.Finish = TypeEnd
	}
	c.count("scheduled", &r.Scheduled)
	c.count("new", &r.New)
	if !c.count("draft", &r.Draft) || !c.count("accepted", &r.Accepted) {
		r.Draft, r.Accepted = 0, 0
	}
	c.optionalCount("cached", &r.Cached)
	c.optionalCount("transferred", &r.Transferred)
}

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

// checkWithin checks what happened in the given length of time before end.
func (in *Inside) checkWithin(c *checker, end, length Seconds) {
	sift(c, "phases", &in.Phases, func(p *Phase, c *checker) {
		c.near("t_start", &p.Start, end, length)
		c.near("t_end", &p.End, end, length)
		c.require("name", p.Name != "")
		c.require("t_start", p.Start != nil)
		c.require("t_end", p.End != nil)
		c.optionalCount("rank", &p.Rank)
	})
	sift(c, "operators", &in.Operators, func(o *Operator, c *checker) {
		c.require("name", o.Name != "")
		c.require("seconds", o.Seconds != nil && c.duration("seconds", o.Seconds))
	})
}

// Work is a worker's part of the step with the given number.
type Work struct {
	Instant
	Step *int64 `json:"step"`
	Inside
}

func (w *Work) check(c *checker) {
	w.Instant.check(c)
	c.require("step", w.Step != nil)
	w.checkWithin(c, w.T, maxPast)
}
