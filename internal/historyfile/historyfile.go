// Package historyfile writes and reads the history: a folder of Parquet files.
//
//	requests/day=2026-01-31/140501-PROCESS-7.parquet   a segment's requests
//	steps/day=2026-01-31/140501-PROCESS-7.parquet      its steps
//	open/000000-PROCESS-0.parquet, .lock               what a process has under way
//
// A Parquet file cannot be read before its footer is written. So the newest segment is written
// whole again and again, and renamed over itself, until it is full. A file is never
// half there, and no record is in two. All in a file ended on its day, by UTC.
package historyfile

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/spans"
)

// format rises only for a change that earlier releases would misread. A new column is none.
const format = 1

// A Table is a kind of file, and the name of its folder.
type Table string

// The tables.
const (
	Requests Table = "requests"
	Steps    Table = "steps"
	Open     Table = "open"
)

// A Process says whose records a file has.
type Process struct {
	// Host is the pod or the host.
	Host     string `json:"host"`
	Service  string `json:"service"`
	Instance string `json:"instance"`
}

// notesKey is where a file's footer has its Notes.
const notesKey = "otelllm"

// Notes are what a file says beside its rows.
type Notes struct {
	Format int   `json:"format"`
	Table  Table `json:"table"`
	Process
	// First and Last bound the time of the rows and losses, and Longest is that of one row.
	First   time.Time     `json:"first"`
	Last    time.Time     `json:"last"`
	Longest time.Duration `json:"longest_ns"`
	// Engines are those of the steps or, in the open table, all that were running.
	Engines []Engine     `json:"engines,omitempty"`
	Losses  []spans.Loss `json:"losses,omitempty"`
	// Lock is the inode of the process's lock. It differs in a copy of the folder.
	Lock uint64 `json:"lock,omitempty"`
}

func (n *Notes) cover(record spans.Record) {
	_, start, end := spans.Extent(record)
	n.First, n.Last = spans.Earlier(n.First, start), spans.Later(n.Last, end)
	n.Longest = max(n.Longest, end.Sub(start))
}

// An Engine has what the columns do not say of one.
type Engine struct {
	Fields      engineFields         `json:"fields"`
	CacheConfig map[string]string    `json:"cache_config,omitempty"`
	Status      *recorderwire.Status `json:"status,omitempty"`
}

// engineFields is a [spans.Engine] under the names of its columns.
type engineFields struct {
	Model          string            `json:"model"`
	Name           string            `json:"engine"`
	Provider       string            `json:"provider"`
	Run            string            `json:"run"`
	MaxModelLen    int               `json:"max_model_len"`
	MaxAdapters    int               `json:"max_adapters"`
	DraftTokens    int               `json:"max_draft_tokens"`
	MaxSequences   int               `json:"max_sequences"`
	MaxStepTokens  int               `json:"max_step_tokens"`
	KVBlocks       int               `json:"kv_blocks"`
	BlockSize      int               `json:"block_size"`
	KVTokens       int               `json:"kv_tokens"`
	PipelineStages int               `json:"pipeline_stages"`
	Lockstep       bool              `json:"lockstep"`
	CacheConfig    map[string]string `json:"-"`
}

// NewEngine returns the notes on an engine. The status may be nil.
func NewEngine(engine *spans.Engine, status *recorderwire.Status) Engine {
	return Engine{engineFields(*engine), engine.CacheConfig, status}
}

// Record returns the engine.
func (e Engine) Record() *spans.Engine {
	e.Fields.CacheConfig = e.CacheConfig
	return (*spans.Engine)(&e.Fields)
}
