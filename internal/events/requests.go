package events

import "github.com/otelllm/otelllm-go/spans"

// OfSequence is an event about one sequence.
type OfSequence interface {
	Event
	// SequenceID returns the line's id.
	SequenceID() string
}

// About is the header of a line about one moment of one sequence.
type About struct {
	Header
	ID string `json:"id" is:"required"`
}

// SequenceID implements [OfSequence].
func (a *About) SequenceID() string { return a.ID }

// Sequence is what is known of a sequence from its arrival on.
type Sequence struct {
	ID           string      `json:"id" is:"required"`
	PromptTokens int         `json:"prompt_tokens,omitempty"`
	MaxTokens    int         `json:"max_tokens,omitempty"`
	N            int         `json:"n,omitempty"`
	Parent       string      `json:"parent,omitempty"`
	Index        int         `json:"index,omitempty"`
	LoRA         string      `json:"lora,omitempty"`
	Traceparent  string      `json:"traceparent,omitempty"`
	Tracestate   string      `json:"tracestate,omitempty"`
	Tenant       Label       `json:"tenant,omitempty"`
	Operation    string      `json:"operation,omitempty"`
	Aliases      []string    `json:"aliases,omitempty"`
	ResponseID   string      `json:"response_id,omitempty"`
	PriorTokens  int         `json:"prior_tokens,omitempty"`
	BodyBytes    int         `json:"body_bytes,omitempty"`
	Session      Label       `json:"session,omitempty"`
	Fingerprint  Fingerprint `json:"fingerprint,omitempty"`
}

// SequenceID implements [OfSequence].
func (s *Sequence) SequenceID() string { return s.ID }

// Arrive says that a sequence reached the engine.
type Arrive struct {
	Header
	Sequence
}

// Queued says that a sequence joined the scheduler's queue.
type Queued struct{ About }

// Scheduled says that a sequence began to run, in an engine without steps.
type Scheduled struct{ About }

// Preempted says that a sequence was evicted, in an engine without steps.
type Preempted struct{ About }

// Waiting says why a sequence waits. An empty cause takes that back.
type Waiting struct {
	About
	Cause spans.Cause `json:"cause,omitempty"`
}

// Output says that a sequence put out tokens, outside any step.
type Output struct {
	About
	New *int `json:"new,omitempty"`
}

// Stage is a named part of a request's work.
type Stage struct {
	Interval
	ID   string `json:"id" is:"required"`
	Name string `json:"name" is:"required"`
}

// SequenceID implements [OfSequence].
func (s *Stage) SequenceID() string { return s.ID }

// Update gives what became known of a sequence after its arrival.
type Update struct {
	About
	NewID         string      `json:"new_id,omitempty"`
	Aliases       []string    `json:"aliases,omitempty"`
	ResponseID    string      `json:"response_id,omitempty"`
	ResponseModel string      `json:"response_model,omitempty"`
	Tenant        Label       `json:"tenant,omitempty"`
	PromptTokens  int         `json:"prompt_tokens,omitempty"`
	Cached        *int        `json:"cached,omitempty"`
	OutputTokens  *int        `json:"output_tokens,omitempty"`
	MissedTokens  int         `json:"missed_tokens,omitempty"`
	HiddenTokens  int         `json:"hidden_tokens,omitempty"`
	Queued        *Seconds    `json:"t_queued,omitempty"`
	Scheduled     *Seconds    `json:"t_scheduled,omitempty"`
	FirstToken    *Seconds    `json:"t_first_token,omitempty"`
	LastToken     *Seconds    `json:"t_last_token,omitempty"`
	ModelLoad     Length      `json:"model_load,omitempty"`
	FinishReason  string      `json:"finish_reason,omitempty"`
	Estimated     bool        `json:"estimated,omitempty"`
	Corrupted     bool        `json:"corrupted,omitempty"`
	Session       Label       `json:"session,omitempty"`
	Fingerprint   Fingerprint `json:"fingerprint,omitempty"`
}

// End ends a sequence outside a step. Its Type says how.
type End struct {
	About
	// Reason is the class of a rejection or an error.
	Reason       string   `json:"reason,omitempty"`
	Finish       Finish   `json:"finish,omitempty"`
	FinishReason string   `json:"finish_reason,omitempty"`
	Finished     *Seconds `json:"t_finish,omitempty"`
	OutputTokens *int     `json:"output_tokens,omitempty"`
}

// The types of an [End]. TypeEnd gives no outcome.
const (
	TypeFinish = "finish"
	TypeAbort  = "abort"
	TypeReject = "reject"
	TypeError  = "error"
	TypeEnd    = "end"
)

// A Finish says how a sequence ran to its end.
type Finish string

// The ways to finish. A [Parser] puts FinishUnknown in the place of any other word.
const (
	FinishStop    Finish = "stop"
	FinishLength  Finish = "length"
	FinishUnknown Finish = "unknown"
)

// Restate lists every open sequence, after lines were lost or on a new connection.
type Restate struct {
	Header
	Requests []OpenSequence `json:"requests" is:"required"`
	// More says that the list goes on in the next Restate.
	More bool `json:"more,omitempty"`
}

// OpenSequence is the state of one sequence in a [Restate].
type OpenSequence struct {
	Sequence
	Arrived   *Seconds    `json:"t_arrive,omitempty"`
	Queued    *Seconds    `json:"t_queued,omitempty"`
	Scheduled *Seconds    `json:"t_scheduled,omitempty"`
	Generated int         `json:"generated,omitempty"` // tokens put out so far, without the prior ones
	Running   bool        `json:"running,omitempty"`
	Cause     spans.Cause `json:"cause,omitempty"`
}
