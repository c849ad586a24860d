package events

import "time"

// Sequence is what is known of a sequence from its arrival on.
type Sequence struct {
	ID           string `json:"id"`
	PromptTokens *int   `json:"prompt_tokens,omitempty"`
	MaxTokens    int    `json:"max_tokens,omitempty"`
	N            int    `json:"n,omitempty"`
	Parent       string `json:"parent,omitempty"`
	LoRA         string `json:"lora,omitempty"`
	Traceparent  string `json:"traceparent,omitempty"`
	Tracestate   string `json:"tracestate,omitempty"`
	Tenant       Label  `json:"tenant,omitempty"`
	Sequence2
}

// Sequence2 is what format 2 added to [Sequence].
type Sequence2 struct {
	Operation   string   `json:"operation,omitempty"`
	Aliases     []string `json:"aliases,omitempty"`
	PriorTokens int      `json:"prior_tokens,omitempty"`
	BodyBytes   int      `json:"body_bytes,omitempty"`
}

// Arrive says that a sequence reached the engine.
type Arrive struct {
	Instant
	Sequence
}

// About is the header of a line about one moment of one sequence.
type About struct {
	Instant
	ID string `json:"id"`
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
	Cause string `json:"cause,omitempty"`
}

// Output says that a sequence put out tokens, outside any step.
type Output struct {
	About
	New *int `json:"new,omitempty"`
}

// Stage is a named part of a request's work.
type Stage struct {
	Header
	ID    string  `json:"id"`
	Name  string  `json:"name"`
	Start Seconds `json:"t_start"`
	End   Seconds `json:"t_end"`
}

// Time implements [Event]: a stage is ordered by its end.
func (s *Stage) Time() time.Duration { return s.End.Duration() }

// Update gives what became known of a sequence after its arrival.
type Update struct {
	About
	NewID        string   `json:"new_id,omitempty"`
	Aliases      []string `json:"aliases,omitempty"`
	Tenant       Label    `json:"tenant,omitempty"`
	PromptTokens int      `json:"prompt_tokens,omitempty"`
	Cached       *int     `json:"cached,omitempty"`
	OutputTokens *int     `json:"output_tokens,omitempty"`
	MissedTokens int      `json:"missed_tokens,omitempty"`
	HiddenTokens int      `json:"hidden_tokens,omitempty"`
	Queued       *Seconds `json:"t_queued,omitempty"`
	Scheduled    *Seconds `json:"t_scheduled,omitempty"`
	FirstToken   *Seconds `json:"t_first_token,omitempty"`
	LastToken    *Seconds `json:"t_last_token,omitempty"`
	ModelLoad    Seconds  `json:"model_load,omitempty"`
	FinishReason string   `json:"finish_reason,omitempty"`
	Estimated    bool     `json:"estimated,omitempty"`
	Corrupted    bool     `json:"corrupted,omitempty"`
}

// End ends a sequence outside a step. Its Type says how.
type End struct {
	About
	// Reason is the class of a rejection or an error.
	Reason string `json:"reason,omitempty"`
	End2
}

// End2 is what format 2 added to [End].
type End2 struct {
	Finish       string   `json:"finish,omitempty"` // empty, FinishStop or FinishLength
	FinishReason string   `json:"finish_reason,omitempty"`
	Finished     *Seconds `json:"t_finish,omitempty"`
	OutputTokens *int     `json:"output_tokens,omitempty"`
}

// The types of an [End].
const (
	TypeFinish = "finish"
	TypeAbort  = "abort"
	TypeReject = "reject"
	TypeError  = "error"
	// TypeEnd gives no outcome.
	TypeEnd = "end"
)

// The two ways to finish.
const (
	FinishStop   = "stop"
	FinishLength = "length"
)

// Restate lists every open sequence, after lines were lost or on a new connection.
type Restate struct {
	Instant
	Requests []OpenSequence `json:"requests"`
	Restate2
}

// Restate2 is what format 2 added to [Restate].
type Restate2 struct {
	// More says that the list goes on in the next Restate.
	More bool `json:"more,omitempty"`
}

// OpenSequence is the state of one sequence in a [Restate].
type OpenSequence struct {
	Sequence
	Arrived   *Seconds `json:"t_arrive,omitempty"`
	Queued    *Seconds `json:"t_queued,omitempty"`
	Scheduled *Seconds `json:"t_scheduled,omitempty"`
	Generated int      `json:"generated,omitempty"` // tokens put out so far
	Running   bool     `json:"running,omitempty"`
	OpenSequence2
}

// OpenSequence2 is what format 2 added to [OpenSequence].
type OpenSequence2 struct {
	Cause string `json:"cause,omitempty"`
}
