// Package events defines the event format, in which an engine in any language
// says what it did, one JSON object a line. docs/events.md is its specification.
//
// [Parse] decodes and validates one line; a [Reader] reads a whole recording.
// A pointer field is nil when the line did not give it: unknown is not zero.
//
// The fields that format 2 added are in embedded structs whose names end in 2.
// In a stream of format 1 they are unknown fields, and stay empty.
package events

import (
	"math"
	"time"
)

// Format is the latest version of the event format. Every earlier one is read too.
const Format = 2

// An Event is one line: a pointer to one of this package's types that have a [Header].
type Event interface {
	// Time is the reading of the engine's clock by which lines are ordered.
	Time() time.Duration
	// Head returns the fields that any line may have.
	Head() *Header

	check(*checker)
}

// Seconds is a time as the format writes it.
type Seconds float64

// Duration returns s rounded to nanoseconds.
func (s Seconds) Duration() time.Duration {
	whole, fraction := math.Modf(float64(s))
	return time.Duration(whole)*time.Second + time.Duration(math.Round(fraction*1e9))
}

// Header holds the fields that any line may have.
type Header struct {
	Type string `json:"type"`
	// Stream tells apart the processes of a recording that holds several.
	Stream int `json:"stream_id,omitempty"` // not "stream", which is a parameter of requests
	// ByIngest marks a line that ingest added, whose time is beyond doubt.
	ByIngest bool `json:"by_ingest,omitempty"`
	// Untimed marks a line whose times are wrong. See [Untime].
	Untimed bool `json:"-"`
}

// Head implements [Event].
func (h *Header) Head() *Header { return h }

// Untime marks a line's times as wrong, and reports whether it is worth playing
// without them: to drop an ending would leave its request open.
func Untime(event Event) bool {
	switch e := event.(type) {
	case *Step:
		e.Start, e.End, e.Phases = 0, 0, nil
	case *End:
		e.T, e.Finished = 0, nil
	case *Lost:
		e.T = 0
	case *Close:
		e.T = 0
	default:
		return false
	}
	event.Head().Untimed = true
	return true
}

// Instant is the header of a line about one moment.
type Instant struct {
	Header
	T Seconds `json:"t"`
}

// Time implements [Event].
func (i *Instant) Time() time.Duration { return i.T.Duration() }

// Engine opens a stream and describes its engine. Its T is optional, and 0 says nothing.
type Engine struct {
	Instant
	Format int   `json:"format"`
	Model  Label `json:"model"`
	Engine Label `json:"engine"`

	MaxModelLen         int              `json:"max_model_len,omitempty"`
	BlockSize           int              `json:"block_size,omitempty"`
	NumBlocks           int              `json:"num_blocks,omitempty"`
	PrefixCaching       bool             `json:"prefix_caching,omitempty"`
	MaxNumSeqs          int              `json:"max_num_seqs,omitempty"`
	MaxNumBatchedTokens int              `json:"max_num_batched_tokens,omitempty"`
	MaxLoRAs            int              `json:"max_loras,omitempty"`
	NumSpecTokens       int              `json:"num_spec_tokens,omitempty"`
	CacheConfig         map[string]Label `json:"cache_config,omitempty"`

	// WallOrigin is the Unix time at which the engine's clock read zero.
	WallOrigin *Seconds `json:"wall_origin"`
	Engine2
}

// Engine2 is what format 2 added to [Engine].
type Engine2 struct {
	Provider string `json:"provider,omitempty"`
	// Group is shared by the processes of one server, whose lines are joined.
	Group Label  `json:"group,omitempty"`
	Role  string `json:"role,omitempty"`
	Rank  *int   `json:"rank,omitempty"`
}

// The values of [Engine2.Role]. The default is a scheduler.
const (
	RoleScheduler = "scheduler"
	RoleFrontend  = "frontend"
	RoleWorker    = "worker"
)

// Schedules reports whether the process is a scheduler.
func (e *Engine2) Schedules() bool { return e.Role == "" || e.Role == RoleScheduler }

// Status tells the state of the engine outside a step.
type Status struct {
	Instant
	KVUsage *float64 `json:"kv_usage,omitempty"`
}

// Lost says that lines were dropped.
type Lost struct {
	Instant
	Lines  int    `json:"lines"`
	Reason string `json:"reason,omitempty"`
}

// Tick says only that the engine's clock has reached T.
type Tick struct{ Instant }

// Close ends a stream. Its open sequences are abandoned.
type Close struct{ Instant }

// A Recap is where a recording goes on in a new file, or after a hole. It belongs
// to no stream. The lines that follow it say again all that is open, and a reader
// that has missed nothing skips them.
type Recap struct {
	Header
	// Number counts the recaps of one run, from 1, so that a missing file shows.
	Number int `json:"number"`
	// Lines is how many lines follow as part of the recap.
	Lines int `json:"lines"`
	// Missing is how many lines could not be written before it.
	Missing int `json:"missing,omitempty"`
}

// Time implements [Event].
func (*Recap) Time() time.Duration { return 0 }
