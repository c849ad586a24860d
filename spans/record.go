package spans

import (
	"time"

	"go.opentelemetry.io/otel/trace"
)

// A Record is a [*Request], a [*Step], the [*Engine] that a scheduler span
// describes, or a [*Loss].
type Record interface{ fields(*Table) }

// Extent returns the engine of a record, and when the record began and ended, as far as
// it has those. An open request ends at the time of its record.
func Extent(record Record) (engine *Engine, start, end time.Time) {
	switch r := record.(type) {
	case *Request:
		if r.Ended.After(r.Arrived) {
			return r.Engine, r.Arrived, r.Ended
		}
		return r.Engine, r.Arrived, r.Arrived.Add(r.Duration())
	case *Step:
		return r.Engine, r.Start, r.End
	case *Loss:
		return nil, r.Start, r.End
	default:
		return r.(*Engine), start, end
	}
}

// An Optional is a value that may not have been measured.
type Optional[T any] struct {
	Value T
	Known bool
}

// Known returns v as a measured value.
func Known[T any](v T) Optional[T] { return Optional[T]{Value: v, Known: true} }

func measured[T any](v T, known bool) Optional[T] {
	if !known {
		return Optional[T]{}
	}
	return Known(v)
}

// Get returns the value, and whether it was measured.
func (o Optional[T]) Get() (T, bool) { return o.Value, o.Known }

// An Engine describes an engine. A number is 0 if it is unknown or does not apply.
type Engine struct {
	// Model is the model_name label. Name is the engine label, which tells apart engines
	// of one model, and is "0" by default.
	Model, Name string
	// Provider is the kind of server, for gen_ai.provider.name. The default is "self_hosted".
	Provider string
	// Run is new at each start of an engine. Step numbers are unique within it.
	Run string
	// MaxModelLen is the context length, which bounds the token buckets. MaxAdapters is how many
	// LoRA adapters can share a batch, and DraftTokens the longest speculative draft.
	MaxModelLen, MaxAdapters, DraftTokens int
	// MaxSequences is the most requests that run at once, and MaxStepTokens the most tokens that
	// a step computes. With these limits, and the size of the KV cache, a wait in the queue gets
	// its cause. From here on, the fields are absent from the engine of a decoded step.
	MaxSequences, MaxStepTokens int
	// The KV cache has KVBlocks blocks of BlockSize tokens. The default size is 1.
	KVBlocks, BlockSize int
	// KVTokens is the cache's capacity, where that is not its blocks times their size, as for a hybrid model.
	KVTokens int
	// PipelineStages is how many steps can pass through the model at once.
	PipelineStages int
	// Lockstep is true of a data-parallel rank whose steps wait for the other ranks'.
	Lockstep bool
	// CacheConfig becomes the labels of vllm:cache_config_info. A decoded request's engine lacks it.
	CacheConfig map[string]string
}

// A Ref names a span. It is zero where there is none.
type Ref struct {
	TraceID trace.TraceID
	SpanID  trace.SpanID
}

// Export says what became of a record's span.
type Export struct {
	Span Ref
	// Exported is true if the span was sampled or kept.
	Exported bool
	// Weight is how many records an exported one stands for: 1/p if it was
	// sampled at ratio p, 0 if it was only kept, and 1 if another decided.
	Weight float64
}

// A Tally is what a record adds to the token counters and to the inter-token
// histograms.
type Tally struct {
	// PromptTokens counts whole prompts, at their first output.
	PromptTokens int
	// These three split the prompts whose cache hit is known.
	ComputedTokens, CachedTokens, TransferredTokens int
	OutputTokens                                    int
	PrefixCache                                     Lookups
	Gaps                                            []Gaps
}

// Lookups counts what was sought in a cache, and what was found.
type Lookups struct {
	Queries, Hits int
}

// Gaps is a group of inter-token gaps. In a step they are all equal. In a
// request they round up to the same two significant digits, so the group falls
// in one bucket of any histogram whose bounds have no more digits than that.
type Gaps struct {
	Count int
	Total time.Duration
}

// An Interval is a named part of a request (a stage) or of a step (a phase).
type Interval struct {
	Name     string
	Start    time.Time
	Duration time.Duration
	// Rank is the worker that ran a phase.
	Rank Optional[int]
}

// A Share is one request's part in some prefill work. It is zero if there was
// no such work.
type Share struct {
	ID     string
	Tokens int
}
