package replay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
)

const (
	engineAt5000 = `{"type":"engine","model":"m","t":5000}`
	// In these lines a arrives, and puts out its first token at 5000.1.
	aRuns = `{"type":"arrive","t":5000,"id":"a","prompt_tokens":8}
{"type":"queued","t":5000,"id":"a"}
{"type":"step","t_start":5000,"t_end":5000.1,"requests":[{"id":"a","scheduled":8,"new":1}]}`
)

func arrives(id string, t float64) string {
	return fmt.Sprintf(`{"type":"arrive","t":%f,"id":%q,"prompt_tokens":8}`+"\n"+`{"type":"queued","t":%[1]f,"id":%[2]q}`, t, id)
}

func decodes(id string, start, end float64) string {
	return fmt.Sprintf(`{"type":"step","t_start":%f,"t_end":%f,"requests":[{"id":%q,"scheduled":1,"new":1}]}`, start, end, id)
}

func finishes(id string, start, end float64) string {
	return strings.Replace(decodes(id, start, end), `"new":1`, `"new":1,"finish":"stop"`, 1)
}

func TestALineWithAWrongTimeCostsOnlyItself(t *testing.T) {
	var scenarios []scenario
	for name, wrong := range map[string]float64{
		"in milliseconds": 5000100, "on the wall clock": 1790000000, "a minute ahead": 5060, "unset": 0, "negative": -5000,
	} {
		for kind, line := range map[string]string{
			"arrive": fmt.Sprintf(`{"type":"arrive","t":%f,"id":"x"}`, wrong),
			"queued": fmt.Sprintf(`{"type":"queued","t":%f,"id":"a"}`, wrong),
			"tick":   fmt.Sprintf(`{"type":"tick","t":%f}`, wrong),
			"lost":   fmt.Sprintf(`{"type":"lost","t":%f}`, wrong),
			"step":   fmt.Sprintf(`{"type":"step","t_start":%f,"t_end":%[1]f}`, wrong),
			"end":    fmt.Sprintf(`{"type":"step","t_start":5000.1,"t_end":%f}`, wrong),
			"start":  fmt.Sprintf(`{"type":"step","t_start":%f,"t_end":5000.1}`, wrong),
		} {
			scenarios = append(scenarios, scenario{
				kind + " " + name,
				[]string{engineAt5000, aRuns, line, finishes("a", 5000.1, 5000.2), arrives("b", 5000.3), decodes("b", 5000.3, 5000.4)},
				rig.Samples{stops: 1, abandoned: 0, tokens: 3, stalled: 0, badLines: 1, e2eSum: 0.2, ttftSum: 0.2, "otelllm_step_duration_seconds_sum": 0.3},
				"f:105: ",
			})
		}
	}
	runScenarios(t, scenarios)
}

func TestClocks(t *testing.T) {
	runScenarios(t, []scenario{
		{"two wrong lines do not bear each other out",
			[]string{engineAt5000, aRuns, arrives("x", 5000100), finishes("a", 5000.1, 5000.2)},
			rig.Samples{stops: 1, stalled: 0, badLines: 2}, "f:106: wrong time"},
		{"the last line is wrong",
			[]string{engineAt5000, aRuns, `{"type":"arrive","t":5000100,"id":"x"}`},
			rig.Samples{running: 1, stalled: 0, badLines: 1}, "f:105: wrong time"},
		{"the last line is in milliseconds, on a young clock",
			[]string{`{"type":"engine","model":"m"}`, arrives("a", 1), decodes("a", 1, 2), `{"type":"arrive","t":2100,"id":"x"}`},
			rig.Samples{running: 1, stalled: 0, badLines: 1}, "f:105: wrong time"},
		{"a wrong line that was believed for want of a step",
			[]string{engineAt5000, aRuns, `{"type":"arrive","t":5600,"id":"x"}`, `{"type":"tick","t":5001.1,"by_ingest":true}`, decodes("a", 5000.1, 5001.2)},
			rig.Samples{tokens: 2, stalled: 0, badLines: 1, "vllm:inter_token_latency_seconds_sum": 1.1}, "an earlier line was 9m58.8s ahead"},
		{"a step with a wrong time keeps its tokens and finishes",
			[]string{engineAt5000, aRuns, finishes("a", 5000100, 5000200), arrives("b", 5000.3), decodes("b", 5000.3, 5000.4)},
			rig.Samples{stops: 1, tokens: 3, running: 1, "vllm:inter_token_latency_seconds_count": 0}, "f:105: wrong time"},
		{"an abort with a wrong time still ends its request",
			[]string{engineAt5000, aRuns, `{"type":"abort","t":5000100,"id":"a"}`},
			rig.Samples{aborts: 1, running: 0, badLines: 1}, "f:105: wrong time"},
		{"an engine that was idle for two months goes on",
			[]string{engineAt5000, aRuns, finishes("a", 5000.1, 5000.2), arrives("b", 5000100), finishes("b", 5000100, 5000100.5)},
			rig.Samples{stops: 2, e2eSum: 0.7, badLines: rig.Absent}, ""},
		{"a pause of two hours, with no line in it",
			[]string{engineAt5000, arrives("a", 5000), `{"type":"waiting","t":5000,"id":"a","cause":"paused"}`, finishes("a", 12200, 12201)},
			rig.Samples{stops: 1, e2eSum: 7201, badLines: rig.Absent}, ""},
		{"long steps, with arrivals that were heard of late",
			[]string{engineAt5000, aRuns, decodes("a", 5000.1, 5900), arrives("b", 5001), finishes("b", 5900, 5990)},
			rig.Samples{stops: 1, tokens: 3, queueSum: 899, badLines: rig.Absent}, ""},
		{"arrivals on the wall clock",
			[]string{`{"type":"engine","model":"m"}`, `{"type":"arrive","t":1790000000,"id":"a"}`, `{"type":"queued","t":5000,"id":"a"}`,
				decodes("a", 5000.1, 5000.2), finishes("a", 5000.2, 5000.3)},
			rig.Samples{ttftCount: 0, e2eCount: 0, badLines: 1}, "the clock has gone back"},
		{"steps on the wall clock",
			[]string{engineAt5000, arrives("a", 5000), decodes("a", 1790000000, 1790000001), finishes("a", 1790000001, 1790000002)},
			rig.Samples{ttftCount: 0, e2eCount: 0, badLines: 1}, "the clock has jumped"},
		{"the engine line on the wall clock",
			[]string{`{"type":"engine","model":"m","t":1790000000}`, aRuns, finishes("a", 5000.1, 5000.2)},
			rig.Samples{stops: 1, e2eSum: 0.2, badLines: 1}, "the clock has gone back"},
		{"a clock that is set back for good",
			[]string{engineAt5000, aRuns, decodes("a", 4900.1, 4900.2), finishes("a", 4900.2, 4900.3), arrives("b", 4901), finishes("b", 4901, 4902)},
			rig.Samples{stops: 2, tokens: 4, e2eSum: 1.3, badLines: 1}, "f:105: wrong time: the clock has gone back by 1m40s"},
		{"a restate's arrival on the wall clock",
			[]string{engineAt5000, `{"type":"restate","t":5000,"requests":[{"id":"a","t_arrive":1790000000,"t_queued":4999}]}`, finishes("a", 5000, 5001)},
			rig.Samples{stops: 1, e2eSum: 2, badLines: 1}, `"t_arrive" is 1.79e+09`},
	})
}

func TestABadFieldCostsOnlyItself(t *testing.T) {
	var scenarios []scenario
	for _, bad := range []string{
		`"kv_usage":1.0000001`, `"kv_usage":-0.1`, `"kv_usage":NaN`, `"kv_usage":-Infinity`, `"kv_usage":"0.5"`, `"kv_usage":1e999`,
		`"swapped":-1`, `"decoding":1.5`, `"limit":"own"`, `"prefix_hits":1e30`, `"prefix_queries":[]`, `"preempted":"a"`, `"preempted":[7]`, `"preempted":["x"]`,
		`"cached":-1}`, `"draft":true}`, `"accepted":2147483648}`, `"draft":0},{"new":9}`, `"draft":0},"row"`, `"draft":0},{"id":"x","new":9}`,
	} {
		line := finishes("a", 5000.1, 5000.2)
		if strings.Contains(bad, "}") {
			line = strings.Replace(line, `}]`, ","+bad+"]", 1)
		} else {
			line = strings.Replace(line, `"requests"`, bad+`,"requests"`, 1)
		}
		scenarios = append(scenarios, scenario{bad, []string{engineAt5000, aRuns, line},
			rig.Samples{stops: 1, tokens: 2, running: 0, e2eSum: 0.2, badLines: 1, "vllm:kv_cache_usage_perc": rig.Absent}, "f:105: "})
	}
	for _, line := range []string{`{"type":"step","t_st`, `hello`, `{}`, `[]`, `{"type":"abort","t":5000.1,"id":"x"}`, `{"type":"arrive","t":5000,"id":"a"}`,
		`{"type":"arrive","t":5000.101,"id":"a"}`} {
		scenarios = append(scenarios, scenario{line[:min(len(line), 40)], []string{engineAt5000, aRuns, line, finishes("a", 5000.15, 5000.2)},
			rig.Samples{stops: 1, tokens: 2, badLines: 1}, "f:10"})
	}
	runScenarios(t, append(scenarios,
		scenario{"in an engine line", []string{`{"type":"engine","model":"m","max_model_len":-1,"cache_config":[]}`, aRuns},
			rig.Samples{tokens: 1, badLines: 1}, `f:101: field "cache_config" must be an object`},
		scenario{"in an arrival", []string{engineAt5000, `{"type":"arrive","t":5000,"id":"a","max_tokens":"NaN many"}`, finishes("a", 5000, 5001)},
			rig.Samples{stops: 1, badLines: 1}, `f:102: field "max_tokens" must be a whole number`},
	))
}

func TestAnIDThatIsUsedAgain(t *testing.T) {
	const underWay = `{"type":"step","t_start":5000.05,"t_end":5000.2,"requests":[{"id":"a","scheduled":1}]}`
	again, last := arrives("a", 5000.12), finishes("a", 5002.12, 5002.22)
	runScenarios(t, []scenario{
		{"a step that began before the finish", []string{engineAt5000, arrives("a", 5000), finishes("a", 5000, 5000.1), again, underWay, last},
			rig.Samples{stops: 2, queueSum: 2, "vllm:request_prefill_time_seconds_sum": 0.2}, ""},
		{"a step that was planned before the abort was heard", []string{engineAt5000, aRuns, `{"type":"abort","t":5000.1,"id":"a"}`, again,
			decodes("a", 5000.11, 5000.2), last},
			rig.Samples{stops: 1, aborts: 1, queueSum: 2, tokens: 2}, ""},
		{"such a step finishes the earlier use", []string{engineAt5000, aRuns, `{"type":"abort","t":5000.11,"id":"a"}`, again,
			finishes("a", 5000.1, 5000.2), last},
			rig.Samples{stops: 1, aborts: 1, queueSum: 2}, ""},
		{"the arrival is written before the step that finishes the earlier use", []string{engineAt5000, aRuns, again, finishes("a", 5000.1, 5000.2), last},
			rig.Samples{stops: 2, queueSum: 2, tokens: 3}, ""},
		{"a late abort of the earlier use", []string{engineAt5000, arrives("a", 5000), finishes("a", 5000, 5000.1), again, `{"type":"abort","t":5000.11,"id":"a"}`, last},
			rig.Samples{stops: 2, aborts: 0}, ""},
		{"a step that takes in the new use after its start", []string{engineAt5000, arrives("a", 5000), finishes("a", 5000, 5000.1), again, finishes("a", 5000.1, 5000.3)},
			rig.Samples{stops: 2, tokens: 2}, ""},
		{"a step that admitted the first of two uses that have ended", []string{engineAt5000, arrives("a", 5000), `{"type":"abort","t":5000.11,"id":"a"}`, again,
			`{"type":"reject","t":5000.13,"id":"a"}`, `{"type":"step","t_start":5000.1,"t_end":5000.2,"requests":[{"id":"a","scheduled":10,"cached":0,"new":1}]}`},
			rig.Samples{aborts: 1, "vllm:prefix_cache_queries_total": 8}, ""},
		{"a late abort of the use before the last", []string{engineAt5000, arrives("a", 5000), finishes("a", 5000, 5000.1), again,
			`{"type":"reject","t":5000.13,"id":"a"}`, arrives("a", 5000.14), `{"type":"abort","t":5000.11,"id":"a"}`, last},
			rig.Samples{stops: 2, aborts: 0}, ""},
		{"after the clock was set back", []string{engineAt5000, arrives("a", 5000), finishes("a", 5000, 5000.1),
			`{"type":"step","t_start":4000,"t_end":4000.1}`, `{"type":"step","t_start":4000.1,"t_end":4000.2}`, arrives("a", 4001), finishes("a", 4001, 4001.1)},
			rig.Samples{stops: 2, tokens: 2}, "the clock has gone back"},
	})
}

func TestAStreamThatNamesNoFormat(t *testing.T) {
	runScenarios(t, []scenario{
		{"may use all that the latest has", []string{engineAt5000, aRuns, `{"type":"step","t_start":5000.1,"t_end":5000.2,"decoding":1}`,
			`{"type":"finish","t":5000.3,"id":"a"}`},
			rig.Samples{tokens: 2, stops: 1, badLines: rig.Absent}, ""},
		{"may have a role of its own", []string{`{"type":"engine","model":"m","role":"prefill"}`, aRuns},
			rig.Samples{tokens: 1, badLines: rig.Absent}, ""},
	})
}
