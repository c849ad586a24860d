package spans

// A Cause says why some of a request's time passed, where a [Part] says what the
// request was doing meanwhile. Later releases may add causes.
type Cause string

// The causes. [Cause.Info] says what each means.
const (
	CauseOwn       Cause = "own"
	CausePrefill   Cause = "prefill"
	CauseBatch     Cause = "batch"
	CauseSlots     Cause = "slots"
	CauseKV        Cause = "kv"
	CauseCacheMiss Cause = "cache_miss"
	CauseAdapter   Cause = "adapter"
	CauseStall     Cause = "stall"
	CauseSlowdown  Cause = "slowdown"
	CausePeer      Cause = "peer"
	CauseFrontend  Cause = "frontend"
	CauseRemoteKV  Cause = "remote_kv"
	CauseGrammar   Cause = "grammar"
	CauseModelLoad Cause = "model_load"
	CausePaused    Cause = "paused"
	CauseClient    Cause = "client"
	CauseUnknown   Cause = "unknown"
)

// A CauseInfo is a row of the table of causes, which the SDK, the metrics, the views
// and the manual all read.
type CauseInfo struct {
	Name Cause
	// Meaning defines the time that the cause takes.
	Meaning string
	// Phrase finishes "2 s went to …".
	Phrase string
	// ByPhrase leads up to the id of the request with the largest hand in it.
	ByPhrase string
	// Remedy is what an operator can do about it.
	Remedy string
	// Colour is as in "#f5934e".
	Colour string

	// Stated is true if an engine may give the cause as why a request waits.
	Stated bool
	// External is true if a request that waits for it is no work that the scheduler
	// could be doing.
	External bool
	// Sharing is true of the ordinary price of a shared engine.
	Sharing bool
	// Tunable is true if the engine's limits govern it, so that a replay under other
	// limits can predict a gain.
	Tunable bool
}

// causeTable is in the order in which causes are shown. Nothing else rests on that.
var causeTable = [...]CauseInfo{
	{
		Name: CauseOwn, Phrase: "its own work", Colour: "#b9d9f2",
		Meaning: "what the request would have taken alone: its prefill, its decoding, and the floor of each of its steps",
		Remedy:  "Not a delay. It takes a faster device, a smaller model, or fewer tokens.",
	},
	{
		Name: CausePrefill, Phrase: "other requests' prefill", ByPhrase: "the largest being", Colour: "#f5934e",
		Stated: true, Sharing: true, Tunable: true,
		Meaning: "others' prefill, whether it shared the step, sat it out, or waited because the step's tokens were spent",
		Remedy:  "Lower the tokens in a step, for shorter gaps at the price of long prompts' first token, or give long prompts their own replicas.",
	},
	{
		Name: CauseBatch, Phrase: "other requests' decoding", ByPhrase: "above all the long context of", Colour: "#4f94d4",
		Stated: true, Sharing: true, Tunable: true,
		Meaning: "others' decoding, and steps that passed it over",
		Remedy:  "Run fewer sequences at once, or add replicas.",
	},
	{
		Name: CauseSlots, Phrase: "waiting for a free slot", ByPhrase: "one of them held by", Colour: "#f2cc60",
		Stated: true, Tunable: true,
		Meaning: "waiting while every slot was taken",
		Remedy:  "Allow more sequences if the KV cache has room, add replicas, or limit a tenant that holds most of the slots.",
	},
	{
		Name: CauseKV, Phrase: "a shortage of KV cache", ByPhrase: "the largest holder being", Colour: "#d63b5a",
		Stated: true, Tunable: true,
		Meaning: "waiting for KV blocks, preempted, or recomputing",
		Remedy:  "Give the cache more memory, or allow fewer sequences or shorter contexts.",
	},
	{
		Name: CauseCacheMiss, Phrase: "a miss in the prefix cache", ByPhrase: "pushed out most by", Colour: "#a8481c",
		Meaning: "prefilling what the prefix cache could have held",
		Remedy:  "Keep the start of prompts the same, route a session to one replica, and give the cache more memory.",
	},
	{
		Name: CauseAdapter, Phrase: "waiting for a LoRA slot", Colour: "#2fa88a",
		Stated:  true,
		Meaning: "waiting while the batch had its most adapters",
		Remedy:  "Allow more adapters in a batch, or route each adapter to its own replicas.",
	},
	{
		Name: CauseStall, Phrase: "a stall of the engine", ByPhrase: "brought on by", Colour: "#8a3fb8",
		Meaning: "the excess of a step, or of a pause with work at hand, that took far longer than its contents explain",
		Remedy:  "Look in the engine's log at that time for compilation, garbage collection, or a throttled device or CPU.",
	},
	{
		Name: CauseSlowdown, Phrase: "a slowdown of the engine", ByPhrase: "brought on by", Colour: "#d05fd0",
		Meaning: "the excess while the engine stays slower than it was for the same load",
		Remedy:  "Look for a throttled device, a CPU quota, or another process on the same device or cores.",
	},
	{
		Name: CausePeer, Phrase: "waiting for another rank", Colour: "#5fc7b8",
		Stated: true, Sharing: true,
		Meaning: "waiting for another data-parallel rank that steps in lockstep",
		Remedy:  "Spread long prompts evenly over the ranks, or lower the tokens in a step.",
	},
	{
		Name: CauseFrontend, Phrase: "the frontend", Colour: "#66758c",
		Meaning: "outside the engine. Waiting for a running step to end belongs to what that step was doing",
		Remedy:  "Give the API server and the tokenizer more CPU.",
	},
	{
		Name: CauseRemoteKV, Phrase: "waiting for remote KV blocks", Colour: "#f19ab8",
		Stated: true, External: true,
		Meaning: "waiting for KV blocks from another engine or slower memory",
		Remedy:  "Check the link to the prefill engine or the offload store.",
	},
	{
		Name: CauseGrammar, Phrase: "waiting for a grammar", Colour: "#9bc24b",
		Stated: true, External: true,
		Meaning: "waiting for the grammar of a structured output to be compiled",
		Remedy:  "Reuse schemas, or simplify them.",
	},
	{
		Name: CauseModelLoad, Phrase: "loading the model", Colour: "#9a6240",
		Stated: true, External: true,
		Meaning: "waiting for the model to be loaded",
		Remedy:  "Keep the model loaded for longer, or serve fewer models on one device.",
	},
	{
		Name: CausePaused, Phrase: "a pause of the engine", Colour: "#c3a6f0",
		Stated: true, External: true,
		Meaning: "waiting while the engine was paused on purpose",
		Remedy:  "Route traffic away before pausing the engine.",
	},
	{
		Name: CauseClient, Phrase: "waiting for the client", Colour: "#21b3d1",
		Stated: true, External: true,
		Meaning: "waiting for the client to read or to send",
		Remedy:  "Look at the client and at any buffering proxy; the engine was ready.",
	},
	{
		Name: CauseUnknown, Phrase: "an unknown cause", Colour: "#98a2b3",
		Stated:  true,
		Meaning: "the rest, such as a wait that no limit explains, or a step that the request did not live to see end",
		Remedy:  "Give the engine its limits in EngineInfo, and name its waits with Request.Waiting.",
	},
}

// NumCauses is the length of an array that [Cause.Index] indexes.
const NumCauses = len(causeTable)

// Causes returns every cause, each at its [Cause.Index].
func Causes() []Cause {
	return project(causeTable[:], func(row CauseInfo) Cause { return row.Name })
}

// Index is the cause's place in [Causes], which may differ between releases. A cause
// that this release does not know has the place of [CauseUnknown], so that times
// still add up.
func (c Cause) Index() int {
	for i := range causeTable {
		if causeTable[i].Name == c {
			return i
		}
	}
	return CauseUnknown.Index()
}

// Info returns the cause's row. A cause that this release does not know has its name
// for a phrase, and the colour of [CauseUnknown].
func (c Cause) Info() CauseInfo {
	row := &causeTable[c.Index()]
	if row.Name != c {
		return CauseInfo{Name: c, Phrase: string(c), Colour: row.Colour}
	}
	return *row
}
