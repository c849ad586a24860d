package spans

import (
	"slices"
	"time"
)

// An Outcome says how a request ended.
type Outcome string

// The outcomes.
const (
	// Stop is a finish at a stop token or string.
	Stop Outcome = "stop"
	// Length is a finish at the token limit.
	Length Outcome = "length"
	// Abort means that the client left.
	Abort Outcome = "abort"
	// Error means that the engine failed.
	Error Outcome = "error"
	// Rejected means that the engine refused the request.
	Rejected Outcome = "rejected"
	// Abandoned means that nobody said how the request ended.
	Abandoned Outcome = "abandoned"
)

// Outcomes returns every outcome.
func Outcomes() []Outcome { return []Outcome{Stop, Length, Abort, Error, Rejected, Abandoned} }

// Success reports whether the request ran to its end, with [Stop] or [Length].
func (o Outcome) Success() bool { return o == Stop || o == Length }

// IngestStopped is the FinishReason of a request that was [Abandoned] only because ingest
// stopped. Its engine went on, and may have served it.
const IngestStopped = "ingest_stopped"

// Failure reports whether the engine let the request down, with [Error] or
// [Abandoned].
func (o Outcome) Failure() bool { return o == Error || o == Abandoned }

// The kinds of server that a request can be seen at from outside.
const (
	ServerOllama   = "ollama"
	ServerLlamaCpp = "llama.cpp"
	ServerUnknown  = "unknown"
)

// SlotsSetting names the setting that limits how many requests run at once on the
// request's Server, or returns "".
func (r *Request) SlotsSetting() string {
	return map[string]string{ServerOllama: "OLLAMA_NUM_PARALLEL", ServerLlamaCpp: "--parallel"}[r.Server]
}

// A Role is a record's place in a request for n > 1 sequences.
type Role string

// The roles.
const (
	// Whole is an ordinary request.
	Whole Role = ""
	// Parent holds the sequences together. It has no tokens or latencies of its
	// own, and is not counted as a request.
	Parent Role = "parent"
	// Sequence is one of a parent's sequences, and is counted as a request.
	Sequence Role = "sequence"
)

// A Request is the record of one request, or of one sequence of it.
type Request struct {
	Engine *Engine
	Export

	ID string
	// Aliases are the request's other ids, such as the one that its client knows.
	Aliases []string
	// ResponseID and ResponseModel are as in the reply, where that is known.
	ResponseID, ResponseModel string
	// Server is set if the request was seen only from outside, as by the proxy. It is
	// one of the constants, such as [ServerOllama].
	Server string
	Tenant string
	// Session is the conversation, if that was given. InCallersTrace is true if the
	// request's span has a parent. See [Request.SessionID].
	Session        string
	InCallersTrace bool

	Role      Role
	ParentID  string
	Operation string
	Adapter   string
	// N is the number of sequences that were asked for.
	N         int
	MaxTokens Optional[int]

	// State and WaitingFor describe an open request, and are on no exported span. WaitingFor
	// is why it is not being served at present, and is empty if it is.
	State      State
	WaitingFor Cause

	// Outcome is empty until it is decided.
	Outcome   Outcome
	ErrorType string
	// FinishReason is the server's own word for the outcome, such as "tool_calls",
	// where that differs from Outcome.
	FinishReason string
	Corrupted    bool
	// Estimated is true if some times or counts were inferred and not measured.
	Estimated bool

	// Finished is when the outcome was decided, and Ended when the span ended.
	Arrived, Queued, Scheduled, FirstToken, LastToken, Finished, Ended time.Time
	// Handover is how long the first token took from its step to the frontend, where
	// that is known. Of the latencies, only the time to the first token includes it.
	Handover time.Duration

	PromptTokens, OutputTokens Optional[int]
	// CachedTokens and TransferredTokens are as of the first admission.
	CachedTokens      Optional[int]
	TransferredTokens int
	Cache             Cache
	// PriorTokens had been put out before this engine took the request over.
	// They, the prompt and the first token's latency were counted elsewhere.
	PriorTokens int
	// HiddenTokens are the OutputTokens that were made before the first output and
	// never sent, as when a server keeps its reasoning to itself.
	HiddenTokens int
	// LongestSequence is a parent's most tokens in one sequence. Where engines share the
	// sequences, only the parent that counts the request has it.
	LongestSequence Optional[int]
	// Outputs is the number of times that tokens were put out.
	Outputs int
	// PrefillTokens were computed in steps, before any eviction. PrefillChunks
	// counts the steps up to the first output.
	PrefillTokens, PrefillChunks int

	// Evictions describes the first 32 of the Preemptions.
	Preemptions int
	Evictions   []Eviction
	Stages      []Interval

	// Steps lists the steps that the request was in. Past 1,024 ranges the last
	// one grows, and so takes in steps that the request was not in.
	Steps                     []StepRange
	StepTimes                 StepTimes
	FirstStep, FirstTokenStep KeyStep

	Budget   Budget
	WorstGap WorstGap
	Verdict  Verdict

	// Causes has an entry for each cause that took time, largest first. They add up
	// to the span, or to the age of an open request. A parent has none.
	Causes []Delay
	// CausesEstimated is true for a request that was in no step, whose causes were
	// inferred from its own times and its neighbours', and for one whose own time
	// is a guess, since the engine has not been seen to run anything like it alone.
	CausesEstimated bool
	// EngineTime is the request's share of the time of its steps.
	EngineTime time.Duration
	// DelayCaused is what the request's shares of its steps cost all the others. It is
	// unknown without steps, where only the others' [Delay.ByTime] tells of that.
	DelayCaused Optional[time.Duration]

	// Tally holds only what happened outside a step.
	Tally Tally
}

// An Identity tells a request from others with the same id, and is the same in each of its records.
type Identity struct {
	run, id string
	arrived int64
}

// Identity returns the request's.
func (r *Request) Identity() Identity { return Identity{r.Engine.Run, r.ID, r.Arrived.UnixNano()} }

// Clone returns a copy that shares nothing with r but its Engine, which never
// changes.
func (r *Request) Clone() *Request {
	c := *r
	c.Aliases = slices.Clone(r.Aliases)
	c.Causes = slices.Clone(r.Causes)
	c.Evictions = slices.Clone(r.Evictions)
	c.Stages = slices.Clone(r.Stages)
	c.Steps = slices.Clone(r.Steps)
	c.Verdict.Missed = slices.Clone(r.Verdict.Missed)
	c.Tally.Gaps = slices.Clone(r.Tally.Gaps)
	return &c
}

// An Eviction is one spell that a request spent preempted.
type Eviction struct {
	// Resumed is zero if the request never ran again.
	Preempted, Resumed time.Time
	Step               KeyStep
}

// A StepRange is the steps from First to Last, both included.
type StepRange struct {
	First, Last int64
}

// StepTimes sums the phases of a request's steps. A phase that ran on several
// workers counts from the first start to the last end.
type StepTimes struct {
	Schedule, Forward Optional[time.Duration]
	// Execute runs from the start of forward to the end of sample.
	Execute Optional[time.Duration]
}

// A KeyStep is what a request notes of a step that mattered to it, so that it
// can be explained even if the step was not sampled. Number is 0 if there was
// no such step.
type KeyStep struct {
	Number                   int64
	Duration                 time.Duration
	BatchSize, PrefillTokens int
	// Heaviest is the other member with the most prefill or recompute tokens.
	Heaviest Share
	// Span is set in live records, if the step was exported.
	Span Ref
}
