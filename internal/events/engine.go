package events

import (
	"cmp"
	"math"
)

// Engine opens a stream and describes its engine. Its T may be 0, which says nothing.
type Engine struct {
	Header
	Format   int    `json:"format,omitempty"`
	Model    Label  `json:"model" is:"required"`
	Engine   Label  `json:"engine"`
	Provider string `json:"provider,omitempty"`
	// WallOrigin is the Unix time at which the engine's clock read zero.
	WallOrigin *Seconds `json:"wall_origin"`

	MaxModelLen         int              `json:"max_model_len,omitempty"`
	BlockSize           int              `json:"block_size,omitempty"`
	NumBlocks           int              `json:"num_blocks,omitempty"`
	KVTokens            int              `json:"kv_tokens,omitempty"`
	MaxNumSeqs          int              `json:"max_num_seqs,omitempty"`
	MaxNumBatchedTokens int              `json:"max_num_batched_tokens,omitempty"`
	MaxLoRAs            int              `json:"max_loras,omitempty"`
	NumSpecTokens       int              `json:"num_spec_tokens,omitempty"`
	PipelineStages      int              `json:"pipeline_stages,omitempty"`
	CacheConfig         map[string]Label `json:"cache_config,omitempty"`

	// Group is shared by the processes of one server, whose lines are joined.
	Group Label `json:"group,omitempty"`
	Role  Role  `json:"role,omitempty"`
	Rank  *int  `json:"rank,omitempty"`
	// Lockstep says that the group's schedulers take each step together.
	Lockstep bool `json:"lockstep,omitempty"`
}

// A Role is a process's part in a server.
type Role string

// The roles. A [Parser] makes a process that names none a scheduler.
const (
	Scheduler Role = "scheduler"
	Frontend  Role = "frontend"
	Worker    Role = "worker"
)

// Schedules reports whether the process is a scheduler.
func (e *Engine) Schedules() bool { return e.Role == Scheduler }

// SameEngine reports whether other is a scheduler with the labels of e.
func (e *Engine) SameEngine(other *Engine) bool {
	return other.Schedules() && e.Model == other.Model && e.Engine == other.Engine
}

func (e *Engine) check(c *checker) bool {
	e.Engine = cmp.Or(e.Engine, "0")
	if math.IsNaN(float64(e.T)) || !c.ownTime("t", e.T) {
		e.T = 0
	}
	c.earliest, c.latest = -maxSeconds, maxSeconds // its origin is on the wall clock
	switch {
	case e.Format < 0 || e.Format > Format:
		return c.note("unknown format version %d: this release reads versions 1 to %d", e.Format, Format)
	case e.Role == Frontend || e.Role == Worker:
		return e.Group != "" || c.note(`missing field "group"`)
	case e.Role == "" || e.Format < 2: // in format 1, "role" was the writer's own field
		e.Role = Scheduler
	}
	return e.Schedules() || c.note(`field "role" is %.40q, not %q, %q or %q`, e.Role, Scheduler, Frontend, Worker)
}

// Status tells the state of the engine outside a step.
type Status struct {
	Header
	KVUsage *float64 `json:"kv_usage,omitempty"`
}

// Evidence is an interval in which the engine knows that it did something else.
type Evidence struct {
	Interval
	Reason string `json:"reason" is:"required"`
	// ID is the request to blame, and Where the functions and files of a stack.
	ID    string `json:"id,omitempty"`
	Where string `json:"where,omitempty"`
}

// Lost says that lines were dropped.
type Lost struct {
	Header
	Lines  int    `json:"lines"`
	Reason string `json:"reason,omitempty"`
}

// Tick says only that the engine's clock has reached T.
type Tick struct{ Header }

// Close ends a stream. Its open sequences are abandoned.
type Close struct {
	Header
	// Cut says that ingest stopped, and the engine went on.
	Cut bool `json:"cut,omitempty"`
}

// Sync asks ingest to read no further from this connection until it has played
// what all engines did before T, which is a Unix time. It belongs to no stream.
type Sync struct{ Header }

// Key asks ingest for the key with which all its engines make their fingerprints.
// It belongs to no stream.
type Key struct{ Header }

func (*Key) check(*checker) bool { return true }

// A Recap is where a recording goes on in a new file, or after a hole. It belongs
// to no stream. The lines that follow it say again all that is
// open, and a reader that has missed nothing skips them.
type Recap struct {
	Header
	// Number counts the recaps of one run, from 1, so that a missing file shows.
	Number int `json:"number"`
	// Lines is how many lines follow as part of the recap.
	Lines int `json:"lines"`
	// Missing is how many lines could not be written before it.
	Missing int `json:"missing,omitempty"`
}

func (*Recap) check(*checker) bool { return true }
