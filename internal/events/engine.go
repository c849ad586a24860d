package events

import (
	"cmp"
	"math"
)

// Engine opens a stream and describes its engine. Its T is optional, and 0 says nothing.
type Engine struct {
	Instant
	Format   int    `json:"format,omitempty"`
	Model    Label  `json:"model"`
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

// The roles. [Parse] makes a process that names none a scheduler.
const (
	Scheduler Role = "scheduler"
	Frontend  Role = "frontend"
	Worker    Role = "worker"
)

// Schedules reports whether the process is a scheduler.
func (e *Engine) Schedules() bool { return e.Role == Scheduler }

func (e *Engine) check(c *checker) {
	if e.Format < 0 || e.Format > Format {
		c.note("unknown format version %d: this release reads versions 1 to %d", e.Format, Format)
		c.ruined = true
	}
	c.require("model", e.Model != "")
	e.Engine = cmp.Or(e.Engine, "0")
	switch {
	case e.Role == Frontend || e.Role == Worker:
		c.require("group", e.Group != "")
	case e.Role == "" || e.Format < 2: // in format 1, "role" was the writer's own field
		e.Role = Scheduler
	case e.Role != Scheduler:
		c.note(`field "role" is %.40q, not %q, %q or %q`, e.Role, Scheduler, Frontend, Worker)
		c.ruined = true
	}
	if math.IsNaN(float64(e.T)) || !c.validTime("t", e.T) {
		e.T = 0
	}
	if e.WallOrigin != nil && !c.validTime("wall_origin", *e.WallOrigin) {
		e.WallOrigin = nil
	}
	c.count("max_model_len", &e.MaxModelLen)
	c.count("block_size", &e.BlockSize)
	c.count("num_blocks", &e.NumBlocks)
	c.count("kv_tokens", &e.KVTokens)
	c.count("max_num_seqs", &e.MaxNumSeqs)
	c.count("max_num_batched_tokens", &e.MaxNumBatchedTokens)
	c.count("max_loras", &e.MaxLoRAs)
	c.count("num_spec_tokens", &e.NumSpecTokens)
	c.count("pipeline_stages", &e.PipelineStages)
	c.optionalCount("rank", &e.Rank)
}

// Status tells the state of the engine outside a step.
type Status struct {
	Instant
	KVUsage *float64 `json:"kv_usage,omitempty"`
}

func (s *Status) check(c *checker) {
	s.Instant.check(c)
	c.share("kv_usage", &s.KVUsage)
}

// Evidence is an interval in which the engine knows that it did something else.
type Evidence struct {
	Interval
	Reason string `json:"reason"`
	// ID is the request to blame, and Where the functions and files of a stack.
	ID    string `json:"id,omitempty"`
	Where string `json:"where,omitempty"`
}

func (e *Evidence) check(c *checker) {
	c.require("reason", e.Reason != "")
	e.Interval.check(c)
}

// Lost says that lines were dropped.
type Lost struct {
	Instant
	Lines  int    `json:"lines"`
	Reason string `json:"reason,omitempty"`
}

func (l *Lost) check(c *checker) {
	l.Instant.check(c)
	c.count("lines", &l.Lines)
}

// Tick says only that the engine's clock has reached T.
type Tick struct{ Instant }

// Close ends a stream. Its open sequences are abandoned.
type Close struct{ Instant }

// Sync asks ingest to read no further from this connection until it has played
// what all engines did before T, which is a Unix time. It belongs to no stream.
type Sync struct{ Instant }

// Key asks ingest for the key with which all its engines make their fingerprints.
// It belongs to no stream, and has no time.
type Key struct{ Instant }

func (*Key) check(*checker) {}

// A Recap is where a recording goes on in a new file, or after a hole. It belongs
// to no stream, and has no time. The lines that follow it say again all that is
// open, and a reader that has missed nothing skips them.
type Recap struct {
	Instant
	// Number counts the recaps of one run, from 1, so that a missing file shows.
	Number int `json:"number"`
	// Lines is how many lines follow as part of the recap.
	Lines int `json:"lines"`
	// Missing is how many lines could not be written before it.
	Missing int `json:"missing,omitempty"`
}

func (r *Recap) check(c *checker) {
	r.T = 0
	c.count("lines", &r.Lines)
	c.count("missing", &r.Missing)
}
