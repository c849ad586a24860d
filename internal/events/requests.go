package events

// OfSequence is an event about one sequence.
type OfSequence interface {
	Event
	// SequenceID returns the line's id.
	SequenceID() string
}

// About is the header of a line about one moment of one sequence.
type About struct {
	Instant
	ID string `json:"id"`
}

// SequenceID implements [OfSequence].
func (a *About) SequenceID() string { return a.ID }

func (a *About) check(c *checker) {
	a.Instant.check(c)
	c.require("id", a.ID != "")
}

// Sequence is what is known of a sequence from its arrival on.
type Sequence struct {
	ID           string      `json:"id"`
	PromptTokens *int        `json:"prompt_tokens,omitempty"`
	MaxTokens    int         `json:"max_tokens,omitempty"`
	N            int         `json:"n,omitempty"`
	Parent       string      `json:"parent,omitempty"`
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

func (s *Sequence) check(c *checker) {
	c.require("id", s.ID != "")
	c.optionalCount("prompt_tokens", &s.PromptTokens)
	c.count("max_tokens", &s.MaxTokens)
	c.count("n", &s.N)
	c.count("prior_tokens", &s.PriorTokens)
	c.count("body_bytes", &s.BodyBytes)
}

// Arrive says that a sequence reached the engine.
type Arrive struct {
	Instant
	Sequence
}

func (a *Arrive) check(c *checker) {
	a.Instant.check(c)
	a.Sequence.check(c)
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

func (w *Waiting) check(c *checker) {
	w.About.check(c)
	c.cause("cause", &w.Cause)
}

// Output says that a sequence put out tokens, outside any step.
type Output struct {
	About
	New *int `json:"new,omitempty"`
}

func (o *Output) check(c *checker) {
	o.About.check(c)
	c.optionalCount("new", &o.New)
}

// Stage is a named part of a request's work.
type Stage struct {
	Interval
	ID   string `json:"id"`
	Name string `json:"name"`
}

// SequenceID implements [OfSequence].
func (s *Stage) SequenceID() string { return s.ID }

func (s *Stage) check(c *checker) {
	c.require("id", s.ID != "")
	c.require("name", s.Name != "")
	s.Interval.check(c)
}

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
	ModelLoad     Seconds     `json:"model_load,omitempty"`
	FinishReason  string      `json:"finish_reason,omitempty"`
	Estimated     bool        `json:"estimated,omitempty"`
	Corrupted     bool        `json:"corrupted,omitempty"`
	Session       Label       `json:"session,omitempty"`
	Fingerprint   Fingerprint `json:"fingerprint,omitempty"`
}

func (u *Update) check(c *checker) {
	u.About.check(c)
	c.count("prompt_tokens", &u.PromptTokens)
	c.optionalCount("cached", &u.Cached)
	c.optionalCount("output_tokens", &u.OutputTokens)
	c.count("missed_tokens", &u.MissedTokens)
	c.count("hidden_tokens", &u.HiddenTokens)
	c.near("t_queued", &u.Queued, u.T, maxPast)
	c.near("t_scheduled", &u.Scheduled, u.T, maxPast)
	c.near("t_first_token", &u.FirstToken, u.T, maxPast)
	c.near("t_last_token", &u.LastToken, u.T, maxPast)
	c.duration("model_load", &u.ModelLoad)
}

// End ends a sequence outside a step. Its Type says how.
type End struct {
	About
	// Reason is the class of a rejection or an error.
	Reason       string   `json:"reason,omitempty"`
	Finish       string   `json:"finish,omitempty"` // empty, FinishStop or FinishLength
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

// The two ways to finish.
const (
	FinishStop   = "stop"
	FinishLength = "length"
)

func (e *End) check(c *checker) {
	e.About.check(c)
	if !c.finish(e.Finish) && e.Type == TypeFinish {
		e.Type = TypeEnd // it has ended, and how is not known
	}
	c.near("t_finish", &e.Finished, e.T, maxPast)
	c.optionalCount("output_tokens", &e.OutputTokens)
}

// Restate lists every open sequence, after lines were lost or on a new connection.
type Restate struct {
	Instant
	Requests []OpenSequence `json:"requests"`
	// More says that the list goes on in the next Restate.
	More bool `json:"more,omitempty"`
}

// OpenSequence is the state of one sequence in a [Restate].
type OpenSequence struct {
	Sequence
	Arrived   *Seconds `json:"t_arrive,omitempty"`
	Queued    *Seconds `json:"t_queued,omitempty"`
	Scheduled *Seconds `json:"t_scheduled,omitempty"`
	Generated int      `json:"generated,omitempty"` // tokens put out so far, without the prior ones
	Running   bool     `json:"running,omitempty"`
	Cause     string   `json:"cause,omitempty"`
}

func (r *Restate) check(c *checker) {
	c.require("requests", r.Requests != nil)
	r.Instant.check(c)
	sift(c, "requests", &r.Requests, func(s *OpenSequence, c *checker) {
		s.check(c)
		c.near("t_arrive", &s.Arrived, r.T, maxPast)
		c.near("t_queued", &s.Queued, r.T, maxPast)
		c.near("t_scheduled", &s.Scheduled, r.T, maxPast)
		c.count("generated", &s.Generated)
		c.cause("cause", &s.Cause)
	})
}
