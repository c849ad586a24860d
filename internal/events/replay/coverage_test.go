package replay

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// everything uses each line and field of the format that makes a call.
const everything = `{"type":"engine","format":2,"t":1,"model":"m","engine":"e","provider":"acme","max_model_len":64,"max_loras":2,"num_spec_tokens":3,"max_num_seqs":4,"max_num_batched_tokens":5,"num_blocks":6,"block_size":7,"kv_tokens":40,"cache_config":{"k":"v"}}
{"type":"arrive","t":1,"id":"a","prompt_tokens":10,"max_tokens":9,"operation":"chat","lora":"sql","tenant":"red","aliases":["x"],"response_id":"x","parent":"p","n":2}
{"type":"stage","id":"a","name":"tokenize","t_start":1,"t_end":1.25}
{"type":"queued","t":1.25,"id":"a"}
{"type":"waiting","t":1.25,"id":"a","cause":"grammar"}
{"type":"step","t_start":2,"t_end":3,"requests":[{"id":"a","scheduled":5,"cached":2,"transferred":3,"new":1}],"kv_usage":0.5,"cache_reset":true,"external_queries":8,"external_hits":3,"mm_queries":1,"swapped":1,"swap_usage":0.25,"phases":[{"name":"forward","t_start":2,"t_end":2.5,"rank":1}],"operators":[{"name":"mm","seconds":0.25}]}
{"type":"step","t_start":3,"t_end":4,"preempted":["a"],"error":"oom","profiled":true}
{"type":"step","t_start":4,"t_end":5,"requests":[{"id":"a","scheduled":3,"draft":2,"accepted":1,"new":2,"finish":"stop","finish_reason":"tool_calls"}]}
{"type":"end","t":5,"id":"p"}
{"type":"arrive","t":5,"id":"b","prior_tokens":4}
{"type":"scheduled","t":5.5,"id":"b"}
{"type":"preempted","t":5.75,"id":"b"}
{"type":"output","t":6,"id":"b","new":2}
{"type":"update","t":6,"id":"b","missed_tokens":3}
{"type":"finish","t":7,"t_finish":6.5,"id":"b","finish":"length"}
{"type":"arrive","t":5,"id":"c"}
{"type":"update","t":7,"id":"c","new_id":"C","response_id":"y","response_model":"z","tenant":"blue","prompt_tokens":20,"cached":5,"output_tokens":6,"hidden_tokens":2,"t_queued":5.25,"t_scheduled":6,"t_first_token":6.25,"t_last_token":7,"model_load":0.5,"finish_reason":"eos","estimated":true,"corrupted":true}
{"type":"finish","t":7,"id":"c"}
{"type":"arrive","t":7,"id":"d"}
{"type":"output","t":7,"id":"d"}
{"type":"abort","t":7,"id":"d"}
{"type":"arrive","t":7,"id":"e"}
{"type":"error","t":7,"id":"e","reason":"nan"}
{"type":"arrive","t":7,"id":"f"}
{"type":"reject","t":7,"id":"f","reason":"long"}
{"type":"arrive","t":7,"id":"g"}
{"type":"end","t":7,"id":"g"}
{"type":"arrive","t":7,"id":"h"}
{"type":"queued","t":7,"id":"h"}
{"type":"lost","t":7,"lines":2}
{"type":"status","t":7,"kv_usage":0.125}
{"type":"tick","t":9}`

// needNoEvent lists what says nothing of an engine's work.
var needNoEvent = []string{
	"Engine.Now", "Engine.Status", "Engine.OpenRequests", "Request.Stats", "Request.Reported", // they read
	"Engine.Shutdown", // a Close with a deadline, which is ingest's to set
	"RequestInfo.StandIn",
	"EngineInfo.Run",          // the SDK sets it
	"Request.Withdraw",        // ends the stand-in for a request that no scheduler has named
	"Facts.Server",            // for middleware alone
	"RequestInfo.Provisional", // a frontend's arrival is taken over in the same way
}

func TestEveryGoCallHasAnEvent(t *testing.T) {
	got := replayLines(t, everything)
	if got.warnings != "" {
		t.Fatal(got.warnings)
	}
	r, s := got.requests, got.steps
	a, b, c, engine := r["a"], r["b"], r["C"], r["a"].Engine
	const labels, second = "{engine=e,model_name=m}", time.Second
	after := func(r *spans.Request, at time.Time, quarters time.Duration) bool {
		return at.Sub(r.Arrived) == quarters*second/4
	}
	caused := func(r *spans.Request, cause spans.Cause) bool {
		return slices.ContainsFunc(r.Causes, func(d spans.Delay) bool { return d.Cause == cause })
	}
	short := replayLines(t, `{"type":"engine","model":"m"}`, arrives("a", 1), arrives("b", 1), arrives("c", 1),
		`{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","scheduled":8,"new":1},{"id":"b","scheduled":8,"new":1}],"limit":"kv"}
{"type":"step","t_start":2,"t_end":3,"decoding":1,"idle":["a"],"limit":"kv"}
{"type":"close","t":3}`)
	paused := replayLines(t, `{"type":"engine","model":"m","lockstep":true,"pipeline_stages":2}`, arrives("a", 1), arrives("b", 1),
		`{"type":"evidence","t_start":1.25,"t_end":1.75,"reason":"encoder","id":"b","where":"encode (vit.py:7)"}
{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","scheduled":8,"new":1,"finish":"stop"},{"id":"b","scheduled":8}]}`).requests["a"]
	cached := replayLines(t, `{"type":"engine","model":"m"}
{"type":"arrive","t":1,"id":"a","prompt_tokens":646,"session":"s","fingerprint":[["1f",640],["2e",6]]}
{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","scheduled":646,"cached":0,"new":1,"finish":"stop"}]}
{"type":"arrive","t":2,"id":"b","prompt_tokens":656}
{"type":"update","t":2,"id":"b","session":7,"fingerprint":[["20",640,"shared"],["3d",16]]}
{"type":"step","t_start":2,"t_end":3,"requests":[{"id":"b","scheduled":656,"cached":0,"new":1,"finish":"stop"}]}`).requests
	stall := spans.Delay{
		Cause: spans.CauseStall, Time: second / 2, ToFirstToken: second / 2,
		By: "b", ByTime: second / 2, Reason: spans.ReasonEncoder, Where: "encode (vit.py:7)",
	}
	shown := map[string]bool{
		"Engine.Evidence":     slices.Contains(paused.Causes, stall),
		"EngineInfo.Lockstep": paused.Engine.Lockstep, "EngineInfo.PipelineStages": paused.Engine.PipelineStages == 2,
		"EngineInfo.Model": engine.Model == "m", "EngineInfo.Name": engine.Name == "e", "EngineInfo.Provider": engine.Provider == "acme",
		"EngineInfo.MaxModelLen": engine.MaxModelLen == 64, "EngineInfo.MaxAdapters": engine.MaxAdapters == 2,
		"EngineInfo.DraftTokens": engine.DraftTokens == 3, "EngineInfo.MaxSequences": engine.MaxSequences == 4,
		"EngineInfo.MaxStepTokens": engine.MaxStepTokens == 5, "EngineInfo.KVBlocks": engine.KVBlocks == 6,
		"EngineInfo.KVTokens": EngineInfo(&events.Engine{KVTokens: 40}).KVTokens == 40, "EngineInfo.BlockSize": engine.BlockSize == 7, "EngineInfo.CacheConfig": len(got.Matching("vllm:cache_config_info{engine=e,k=v")) == 1,

		"Engine.StartRequest": a != nil, "Engine.StartStep": len(s) == 3, "Engine.StartParent": a.ParentID == "p", "Parent.End": r["p"] != nil,
		"Engine.Dropped": got.Samples["otelllm_sdk_dropped_total{reason=lost_event}"] == 2,
		"Engine.KVUsage": got.Samples["vllm:kv_cache_usage_perc"+labels] == 0.125, "Engine.Tick": got.Samples[stalled+labels] == 2,
		"Engine.Close": r["h"] == nil && replayLines(t, everything, `{"type":"close","t":9}`).requests["h"] != nil,

		"RequestInfo.ID": a.ID == "a", "RequestInfo.PromptTokens": a.PromptTokens.Value == 10, "RequestInfo.MaxTokens": a.MaxTokens.Value == 9,
		"RequestInfo.Operation": a.Operation == "chat", "RequestInfo.Adapter": a.Adapter == "sql", "RequestInfo.Tenant": a.Tenant == "red",
		"RequestInfo.N": a.N == 2, "RequestInfo.Parent": a.Role == spans.Sequence, "RequestInfo.PriorTokens": b.PriorTokens == 4,
		"RequestInfo.Session": cached["a"].Session == "s", "Facts.Session": cached["b"].Session == "7",
		"RequestInfo.Fingerprint": cached["b"].Cache.SharedWith == "a", "Facts.Fingerprint": cached["b"].Cache.MissedTokens.Value >= 640,
		"RequestInfo.Index":     countOnNode(t, 1) < countOnNode(t, 0),
		"RequestInfo.BodyBytes": blamedForItsBody(t),

		"Request.Alias": slices.Equal(a.Aliases, []string{"x"}), "Request.Queued": after(a, a.Queued, 1), "Request.Waiting": caused(a, spans.CauseGrammar),
		"Request.StartStage": len(a.Stages) == 1, "Stage.End": a.Stages[0].Duration == second/4,
		"Request.Scheduled": after(b, b.Scheduled, 2), "Request.Preempted": b.Preemptions == 1, "Request.Output": after(b, b.FirstToken, 4),
		"Request.Finish": b.Outcome == spans.Length && after(b, b.Finished, 6), "Request.End": after(b, b.Ended, 8) && r["g"].Outcome == spans.Abandoned,
		"Request.Chunk": r["d"].Outputs == 1 && !r["d"].OutputTokens.Known, "Request.Abort": r["d"].Outcome == spans.Abort,
		"Request.Fail": r["e"].ErrorType == "nan", "Request.Reject": r["f"].Outcome == spans.Rejected, "Request.Update": c != nil,

		"Facts.ID": c.ID == "C", "Facts.Tenant": c.Tenant == "blue", "Facts.PromptTokens": c.PromptTokens.Value == 20,
		"Facts.CachedTokens": c.CachedTokens.Value == 5, "Facts.OutputTokens": c.OutputTokens.Value == 6, "Facts.HiddenTokens": c.HiddenTokens == 2,
		"Facts.MissedTokens": b.OutputTokens.Value == 5, "Facts.Queued": after(c, c.Queued, 1), "Facts.Scheduled": after(c, c.Scheduled, 4),
		"Facts.FirstToken": after(c, c.FirstToken, 5), "Facts.LastToken": after(c, c.LastToken, 8), "Facts.ModelLoad": caused(c, spans.CauseModelLoad),
		"Facts.FirstTokenSent": replayLines(t, server, aRuns, frontend(`{"type":"arrive","t":5000,"id":"a"}
{"type":"output","t":5000.125,"id":"a"}
{"type":"finish","t":5000.25,"id":"a"}`)).requests["a"].Handover == second/40,
		"Facts.ResponseID": a.ResponseID == "x" && c.ResponseID == "y", "Facts.ResponseModel": c.ResponseModel == "z",
		"Facts.FinishReason": c.FinishReason == "eos" && a.FinishReason == "tool_calls", "Facts.Estimated": c.Estimated, "Facts.Corrupted": c.Corrupted,

		"Step.Schedule": s[0].PrefillTokens == 5, "Step.Output": a.OutputTokens.Value == 3, "Step.Cached": a.CachedTokens.Value == 2,
		"Step.Transferred": a.TransferredTokens == 3, "Step.KVUsage": s[0].KVUsage.Value == 0.5, "Step.CacheReset": s[0].CacheReset,
		"Step.Lookups": s[0].ExternalCache.Value.Hits == 3 && s[0].MultimodalCache.Value.Queries == 1,
		"Step.Swapped": s[0].Swapped.Value == 1 && s[0].SwapUsage.Value == 0.25, "Step.Operator": len(s[0].Operators) == 1,
		"Step.StartPhase": len(s[0].Phases) == 1, "Phase.End": s[0].Phases[0].Duration == second/2, "Phase.OnRank": s[0].Phases[0].Rank.Value == 1,
		"Step.Preempt": s[1].Preempted == 1, "Step.Fail": s[1].ErrorType == "oom", "Step.Profiled": s[1].Profiled,
		"Step.DecodeRest": short.Samples[tokens] == 3, "Step.PassOver": short.requests["a"].OutputTokens.Value == 1,
		"Step.Limit": caused(short.requests["c"], spans.CauseKV),
		"Step.Draft": s[2].Speculation.DraftTokens == 2, "Step.Finish": s[2].Finished == 1, "Step.End": s[2].End.Sub(s[2].Start) == second,
	}
	for _, name := range goAPI() {
		if !shown[name] && !slices.Contains(needNoEvent, name) {
			t.Errorf("no event has the effect of %s", name)
		}
	}
}

// goAPI names the methods of the SDK's handles, and the fields that they are given.
func goAPI() (names []string) {
	for _, handle := range []any{new(otelllm.Engine), new(otelllm.Request), new(otelllm.Parent), new(otelllm.Step), new(otelllm.Stage), new(otelllm.Phase)} {
		for method := range reflect.TypeOf(handle).Methods() {
			names = append(names, reflect.TypeOf(handle).Elem().Name()+"."+method.Name)
		}
	}
	for name, given := range map[string]any{"EngineInfo": otelllm.EngineInfo{}, "RequestInfo": otelllm.RequestInfo{}, "Facts": otelllm.Facts{}} {
		for field := range reflect.TypeOf(given).Fields() {
			names = append(names, name+"."+field.Name)
		}
	}
	return names
}

// blamedForItsBody reports whether the larger of two bodies is blamed for a gap.
func blamedForItsBody(t *testing.T) bool {
	lines := []string{`{"type":"engine","format":2,"model":"m"}`, `{"type":"arrive","t":1,"id":"a"}`}
	for i := range 100 {
		lines = append(lines, fmt.Sprintf(`{"type":"output","t":%f,"id":"a","new":1}`, 1+float64(i)/100))
	}
	got := replayLines(t, append(lines, `{"type":"arrive","t":2,"id":"small","body_bytes":1000}
{"type":"arrive","t":2,"id":"large","body_bytes":9000}
{"type":"scheduled","t":2,"id":"small"}
{"type":"scheduled","t":2,"id":"large"}
{"type":"output","t":5,"id":"a","new":1}
{"type":"finish","t":5,"id":"a"}`)...)
	return got.requests["a"].WorstGap.By == "large"
}

func TestATenantInFormat1(t *testing.T) {
	got := replayLines(t, engineAt5000, `{"type":"arrive","t":5000,"id":"a","tenant":42}`, finishes("a", 5000, 5001))
	if tenant := got.requests["a"].Tenant; tenant != "42" {
		t.Errorf("got tenant %q", tenant)
	}
}
