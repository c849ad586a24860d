package replay

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/spans"
)

const server = `{"type":"engine","format":2,"model":"m","group":"g","t":5000,"wall_origin":0}
{"type":"engine","format":2,"model":"m","group":"g","role":"frontend","stream_id":1}
{"type":"engine","format":2,"model":"m","group":"g","role":"worker","rank":3,"stream_id":2}`

func from(stream int, lines string) string {
	return strings.ReplaceAll(lines+"\n", "}\n", fmt.Sprintf(`,"stream_id":%d}`+"\n", stream))
}

func frontend(lines string) string { return from(1, lines) }
func worker(lines string) string   { return from(2, lines) }

func TestProcessesAreJoinedInAnyOrder(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	processes := []string{
		aRuns + `
{"type":"step","number":2,"t_start":5000.1,"t_end":5000.2,"decoding":1}
{"type":"step","number":3,"t_start":5000.15,"t_end":5000.201,"decoding":1}
{"type":"step","number":4,"t_start":5000.2,"t_end":5000.4,"decoding":1}
{"type":"abort","t":5000.4,"id":"a"}`,
		frontend(`{"type":"arrive","t":4999.9,"id":"a","operation":"chat","traceparent":"00-` + traceID + `-b7ad6b7169203331-01"}
{"type":"stage","id":"a","name":"tokenize","t_start":4999.9,"t_end":4999.95}
{"type":"arrive","t":5000.05,"id":"too long"}
{"type":"reject","t":5000.06,"id":"too long","reason":"prompt_too_long"}
{"type":"output","t":5000.1,"id":"a"}
{"type":"finish","t":5000.202,"id":"a","output_tokens":2}`),
		worker(`{"type":"work","t":5000.19,"step":2,"phases":[{"name":"forward","t_start":5000.11,"t_end":5000.19}]}`),
	}
	random := rand.New(rand.NewPCG(1, 2))
	var first rig.Samples
	for range 20 {
		var queues [][]string
		for _, process := range processes {
			queues = append(queues, strings.Split(strings.TrimSpace(process), "\n"))
		}
		lines := []string{server}
		for len(queues) > 0 {
			i := random.IntN(len(queues))
			lines, queues[i] = append(lines, queues[i][0]), queues[i][1:]
			queues = slices.DeleteFunc(queues, func(q []string) bool { return len(q) == 0 })
		}
		got := replayLines(t, lines...)
		got.Want(t, rig.Samples{stops: 1, aborts: 0, "otelllm_requests_total{outcome=rejected}": 1, tokens: 2, ttftSum: 0.2, e2eSum: 0.302, running: 0})
		a, phases := got.requests["a"], got.steps[1].Phases
		if a.Operation != "chat" || len(a.Stages) != 1 || a.Span.TraceID.String() != traceID {
			t.Errorf("got request %+v", a)
		}
		if len(phases) != 1 || phases[0].Rank != spans.Known(3) || phases[0].Duration != 80*time.Millisecond {
			t.Errorf("got phases %+v", phases)
		}
		if first == nil {
			first = got.Samples
		}
		if diff := cmp.Diff(first, got.Samples); diff != "" || got.warnings != "" {
			t.Fatalf("%s%s\nfor:\n%s", got.warnings, diff, strings.Join(lines, "\n"))
		}
	}
}

func TestJoin(t *testing.T) {
	const (
		later      = `{"type":"tick","t":5003}`
		secondRank = `{"type":"engine","format":2,"model":"m","engine":"1","group":"g","t":5000,"wall_origin":0,"stream_id":3}`
	)
	arrival, finish := frontend(`{"type":"arrive","t":4999,"id":"a"}`), frontend(`{"type":"finish","t":5000.3,"id":"a","finish":"length"}`)
	finished := finishes("a", 5000.1, 5000.2)
	runScenarios(t, []scenario{
		{"a silent frontend costs nothing", []string{server, aRuns, finished, later},
			rig.Samples{stops: 1, e2eSum: 0.2}, ""},
		{"a frontend that dies leaves the ending to the scheduler", []string{server, arrival, frontend(`{"type":"close","t":5000}`), aRuns, finished},
			rig.Samples{stops: 1, e2eSum: 1.2}, ""},
		{"the frontend's ending wins", []string{server, aRuns, finished, arrival, finish},
			rig.Samples{stops: 0, "otelllm_requests_total{outcome=length}": 1, e2eSum: 1.3}, ""},
		{"also after the scheduler has gone", []string{server, aRuns, finished, `{"type":"close","t":5000.25}`, arrival, finish},
			rig.Samples{stops: 0, "otelllm_requests_total{outcome=length}": 1}, ""},
		{"what comes after the wait is dropped, and the request counts once", []string{server, aRuns, finished, later, arrival, finish},
			rig.Samples{stops: 1, "otelllm_requests_total{outcome=length}": 0, e2eSum: 0.2, lateLines: 1}, "too late"},
		{"a late arrival does not spoil the ending", []string{server, aRuns, later, arrival, finishes("a", 5003, 5004), frontend(`{"type":"abort","t":5004,"id":"a"}`)},
			rig.Samples{aborts: 1, stops: 0, lateLines: 1}, "too late"},
		{"late work", []string{server, `{"type":"step","number":1,"t_start":5000,"t_end":5000.1}`, later, worker(`{"type":"work","t":5000.09,"step":1}`)},
			rig.Samples{lateLines: 1}, "step 1: it came too late"},
		{"work for no step", []string{server, worker(`{"type":"work","t":5000.09,"step":1}`),
			`{"type":"step","number":2,"t_start":5003,"t_end":5004}`, `{"type":"tick","t":5007}`},
			rig.Samples{lateLines: 1}, "no such step"},
		{"work whose step is past the end of the file", []string{server, worker(`{"type":"work","t":5000.09,"step":1}`)},
			rig.Samples{lateLines: rig.Absent}, ""},
		{"an abort before a busy scheduler has named the request", []string{server, arrival, frontend(`{"type":"abort","t":4999,"id":"a"}`), later,
			arrives("a", 5003), decodes("a", 5003, 5004), `{"type":"abort","t":5004,"id":"a"}`},
			rig.Samples{aborts: 1, tokens: 0, running: 0}, ""},
		{"a frontend on the wall clock", []string{server, aRuns, frontend(`{"type":"finish","t":1790000000,"id":"a"}`), finished},
			rig.Samples{stops: 1, e2eSum: 0.2, badLines: 1}, "all processes must use one clock"},
		{"a frontend's ending a minute ahead", []string{server, aRuns, frontend(`{"type":"finish","t":5060,"id":"a"}`), finished},
			rig.Samples{stops: 1, e2eSum: 0.2, lateLines: 1}, "too late"},
		{"the frontend need not know the rank", []string{server, secondRank, arrival, finish, from(3, aRuns+"\n"+finished)},
			rig.Samples{e2eCount: 0, e2eSum + "{engine=1,model_name=m}": 1.3}, ""},
		{"an id used twice within the wait", []string{server, arrival, finish, frontend(`{"type":"arrive","t":5000.4,"id":"a"}`), aRuns, finished,
			arrives("a", 5000.5), finishes("a", 5000.5, 5001)},
			rig.Samples{stops: 1, e2eSum: 1.9}, ""},
		{"the frontend knows n", []string{server, frontend(`{"type":"arrive","t":5000,"id":"0_p","parent":"p","n":4}`),
			`{"type":"arrive","t":5000,"id":"0_p","parent":"p","n":2}`, finishes("0_p", 5000, 5001), `{"type":"end","t":5001,"id":"p"}`},
			rig.Samples{"vllm:request_params_n_sum": 4}, ""},
		{"a frontend alone", []string{`{"type":"engine","format":2,"model":"m","group":"g","role":"frontend","stream_id":1}`, arrival,
			frontend(`{"type":"output","t":5000,"id":"a"}` + "\n" + `{"type":"finish","t":5001,"id":"a","output_tokens":5}`)},
			rig.Samples{stops: 1, tokens: 5, ttftSum: 1, e2eSum: 2}, "no scheduler of this server is connected"},
		{"a tick between a step's end and its line does not put the frontend first", []string{server, arrival, arrives("a", 5000),
			`{"type":"tick","t":5000.35,"by_ingest":true}`, finished, finish},
			rig.Samples{ttftSum: 1.2, queueSum: 0.1, e2eSum: 1.3, tokens: 1}, ""},
		{"tokens after the client has left are not counted", []string{server, aRuns, decodes("a", 5000.1, 5000.2), frontend(`{"type":"abort","t":5000.15,"id":"a"}`)},
			rig.Samples{aborts: 1, tokens: 1}, ""},
		{"nor those past its total, of a member that short steps no longer name", []string{server, aRuns,
			`{"type":"step","t_start":5000.1,"t_end":5000.2,"decoding":1}`, later, `{"type":"step","t_start":5003,"t_end":5003.1,"decoding":1}`,
			`{"type":"step","t_start":5003.1,"t_end":5003.2,"decoding":1}`, frontend(`{"type":"finish","t":5003.15,"id":"a","output_tokens":3}`)},
			rig.Samples{stops: 1, tokens: 3}, ""},
		{"the frontend names the error of a scheduler that died", []string{server, aRuns, `{"type":"close","t":5000.1}`, frontend(`{"type":"error","t":5000.5,"id":"a"}`)},
			rig.Samples{"otelllm_requests_total{outcome=error}": 1, abandoned: 0}, ""},
		{"a pause holds a request in the frontend", []string{server, arrival,
			frontend(`{"type":"waiting","t":4999,"id":"a","cause":"paused"}` + "\n" + `{"type":"waiting","t":4999.75,"id":"a"}`), aRuns, finished},
			rig.Samples{stops: 1, "otelllm_request_cause_seconds_total{cause=paused}": 0.75}, ""},
		{"a line of another role", []string{server, worker(aRuns)},
			rig.Samples{badLines: 3}, `a worker cannot send a line of type "arrive"`},
	})
}

func TestTheSchedulerNamesAnErrorThatBothTellOf(t *testing.T) {
	got := replayLines(t, server, aRuns, `{"type":"error","t":5000.2,"id":"a","reason":"kv_load_failed"}`,
		frontend(`{"type":"error","t":5000.3,"id":"a","reason":"engine_error"}`))
	if reason := got.requests["a"].ErrorType; reason != "kv_load_failed" {
		t.Errorf("got %q", reason)
	}
}

func TestAnEmbeddingsResultIsItsOutput(t *testing.T) {
	const inTwoChunks = `{"type":"step","t_start":5001,"t_end":5001.5,"requests":[{"id":"a","scheduled":4}]}
{"type":"step","t_start":5001.5,"t_end":5002,"requests":[{"id":"a","scheduled":4,"finish":"stop"}]}`
	result := frontend(`{"type":"output","t":5002.1,"id":"a","new":0}` + "\n" + `{"type":"finish","t":5002.2,"id":"a","output_tokens":0}`)
	want := func(ttft, e2e float64) rig.Samples {
		return rig.Samples{
			stops: 1, tokens: 0, "vllm:prompt_tokens_total": 8, ttftSum: ttft, e2eSum: e2e, queueSum: 1,
			"vllm:request_prefill_time_seconds_sum": 1, "vllm:inter_token_latency_seconds_count": 0,
			"vllm:iteration_tokens_total_count": 1, "vllm:iteration_tokens_total_sum": 8,
		}
	}
	runScenarios(t, []scenario{
		{"with a frontend", []string{server, arrives("a", 5000), inTwoChunks, result}, want(2.1, 2.2), ""},
		{"without", []string{`{"type":"engine","format":2,"model":"m"}`, arrives("a", 5000), inTwoChunks}, want(2, 2), ""},
		{"without steps", []string{server, arrives("a", 5000), result}, rig.Samples{stops: 1, ttftSum: 2.1}, ""},
	})
}

func TestShortSteps(t *testing.T) {
	const twoRun = `{"type":"engine","format":2,"model":"m"}
{"type":"arrive","t":1,"id":"a"}
{"type":"arrive","t":1,"id":"b"}
{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","scheduled":8,"new":1},{"id":"b","scheduled":8,"new":1}]}`
	step := func(start int, fields string) string {
		return fmt.Sprintf(`{"type":"step","t_start":%d,"t_end":%d,%s}`, start, start+1, fields)
	}
	runScenarios(t, []scenario{
		{"steady", []string{twoRun, step(2, `"decoding":2`), step(3, `"decoding":2`)},
			rig.Samples{tokens: 6, "vllm:inter_token_latency_seconds_sum": 4}, ""},
		{"one sits out", []string{twoRun, step(2, `"decoding":1,"idle":["a"]`), step(3, `"decoding":2`)},
			rig.Samples{tokens: 5}, ""},
		{"one is preempted, and comes back", []string{twoRun, step(2, `"decoding":1,"preempted":["a"]`), step(3, `"decoding":1`),
			step(4, `"decoding":1,"requests":[{"id":"a","scheduled":9,"new":1}]`), step(5, `"decoding":2`)},
			rig.Samples{tokens: 8}, ""},
		{"an overlapping step holds one that has finished", []string{twoRun, step(2, `"decoding":1,"requests":[{"id":"a","new":1,"finish":"stop"}]`),
			`{"type":"step","t_start":2.5,"t_end":4,"decoding":1,"requests":[{"id":"a","scheduled":1}]}`, step(4, `"decoding":1`)},
			rig.Samples{tokens: 6, running: 1}, ""},
		{"a missed ending makes up no tokens, and a restate catches up", []string{twoRun, step(3, `"decoding":1`), step(4, `"decoding":1`),
			`{"type":"restate","t":5,"requests":[{"id":"b","generated":4,"running":true}]}`, step(5, `"decoding":1`)},
			rig.Samples{tokens: 6, abandoned: 1, badLines: 2, "vllm:inter_token_latency_seconds_count": 0}, "a line was missed"},
		{"a restate in two lines", []string{twoRun, `{"type":"restate","t":2,"more":true,"requests":[{"id":"a","generated":1,"running":true}]}`,
			`{"type":"restate","t":2,"requests":[{"id":"c"}]}`, `{"type":"restate","t":2,"requests":[{"id":"c"}]}`},
			rig.Samples{abandoned: 2, running: 0, "vllm:num_requests_waiting": 1}, ""},
		{"which keeps those of both", []string{twoRun, `{"type":"restate","t":2,"more":true,"requests":[{"id":"a","generated":1,"running":true}]}`,
			`{"type":"restate","t":2,"requests":[{"id":"b","generated":1,"running":true}]}`, step(2, `"decoding":2`)},
			rig.Samples{abandoned: 0, tokens: 4}, ""},
		{"a wrong id does not cost the others", []string{twoRun, step(2, `"decoding":2,"requests":[{"id":"typo","new":1}]`), step(3, `"decoding":2`)},
			rig.Samples{tokens: 6, badLines: 1}, `"typo" has not arrived`},
		{"nor does a wrong finish", []string{twoRun, step(2, `"decoding":1,"requests":[{"id":"a","new":1,"finish":"eos"}]`), step(3, `"decoding":1`)},
			rig.Samples{tokens: 5, abandoned: 1, running: 1, badLines: 1}, `"finish" is "eos"`},
		{"nor a wrong time", []string{twoRun, `{"type":"preempted","t":"now","id":"a"}`, step(2, `"decoding":1`)},
			rig.Samples{tokens: 3, running: 1, badLines: 1}, `"t" must be a number`},
		{"nor a step's", []string{twoRun, step(2, `"decoding":2`), `{"type":"step","t_start":4,"t_end":3,"decoding":2}`, step(4, `"decoding":2`), step(5, `"decoding":2`),
			`{"type":"restate","t":6,"requests":[{"id":"a","generated":5,"running":true},{"id":"b","generated":6,"running":true}]}`},
			rig.Samples{tokens: 11, badLines: 1}, "before it starts"},
		{"a stream that begins midway has lost the arrivals", []string{`{"type":"engine","model":"m"}`,
			`{"type":"restate","t":2,"requests":[{"id":"a","generated":1,"running":true},{"id":"b"}]}`, step(2, `"decoding":1`)},
			rig.Samples{tokens: 1, "otelllm_sdk_dropped_total{reason=lost_event}": 2}, ""},
		{"one that no step admitted", []string{twoRun, `{"type":"arrive","t":2,"id":"c"}`, `{"type":"scheduled","t":2,"id":"c"}`,
			step(2, `"decoding":3`), step(3, `"decoding":3`)},
			rig.Samples{tokens: 8}, ""},
		{"a missed arrival does not cost the others", []string{twoRun, step(2, `"decoding":2,"requests":[{"id":"x","new":1}]`), step(3, `"decoding":3`)},
			rig.Samples{tokens: 6, badLines: 1}, `"x" has not arrived`},
	})

	got := replayLines(t, twoRun, `{"type":"restate","t":2,"requests":[{"id":"a","generated":1,"running":true},{"id":"b","generated":2,"running":true}]}`, `{"type":"close","t":2}`)
	if got.requests["a"].Estimated || !got.requests["b"].Estimated {
		t.Error("only a restate that has news may mark a request as estimated")
	}
}

func TestARequestThatNoSchedulerNames(t *testing.T) {
	const (
		secondRank = `{"type":"engine","format":2,"model":"m","engine":"1","group":"g","t":5000,"wall_origin":0,"stream_id":3}`
		later      = `{"type":"tick","t":5004}` + "\n" + `{"type":"tick","t":5008}`
		waiting    = "vllm:num_requests_waiting"
		started    = "otelllm_requests_started_total"
	)
	arrival := frontend(`{"type":"arrive","t":5001,"id":"a"}`)
	served := frontend(`{"type":"output","t":5002,"id":"a","new":1}` + "\n" + `{"type":"finish","t":5003,"id":"a","output_tokens":9}`)
	runScenarios(t, []scenario{
		{"waits, and its engine is stalled", []string{server, arrival, later},
			rig.Samples{waiting: 1, stalled: 7}, ""},
		{"unless it is paused", []string{server, arrival, frontend(`{"type":"waiting","t":5001,"id":"a","cause":"paused"}`), later},
			rig.Samples{waiting: 1, stalled: 0}, ""},
		{"counts once when any rank takes it up", []string{server, secondRank, arrival, later, from(3, arrives("a", 5008)+"\n"+finishes("a", 5008, 5009))},
			rig.Samples{waiting: 0, stalled: 0, stops: 0, abandoned: 0, e2eSum + "{engine=1,model_name=m}": 8, started + "{engine=1,model_name=m}": 1}, ""},
		{"or when its client leaves", []string{server, arrival, later, frontend(`{"type":"abort","t":5008,"id":"a"}`)},
			rig.Samples{waiting: 0, aborts: 1, abandoned: 0}, ""},
		{"or when the whole server dies", []string{server, arrival, later, `{"type":"close","t":5008}`,
			frontend(`{"type":"close","t":5008}`), worker(`{"type":"close","t":5008}`)},
			rig.Samples{waiting: 0, abandoned: 1}, ""},
		{"is left to the node that served it", []string{server, arrival, served, frontend(`{"type":"arrive","t":5003.5,"id":"b"}`), later},
			rig.Samples{stops: 0, tokens: 0, waiting: 0, stalled: 0}, "schedulers that are not connected"},
		{"as is one whose client left before its first output", []string{server, arrival, served,
			frontend(`{"type":"arrive","t":5003.5,"id":"b"}` + "\n" + `{"type":"abort","t":5003.75,"id":"b"}`), later},
			rig.Samples{stops: 0, aborts: 0}, "schedulers that are not connected"},
		{"which does not hide a later hang", []string{server, arrival, served, later, `{"type":"tick","t":6000,"by_ingest":true}`,
			frontend(`{"type":"arrive","t":6000,"id":"b"}`)},
			rig.Samples{waiting: 1}, "schedulers that are not connected"},
		{"but not if the scheduler here lost lines", []string{server, arrival, served, `{"type":"lost","t":5003,"lines":5}`, later},
			rig.Samples{stops: 1, tokens: 9, waiting: 0}, ""},
	})

	alone := replayLines(t, `{"type":"engine","format":2,"model":"m","group":"g","role":"frontend","stream_id":1}`, arrival, served)
	if cause, _ := alone.requests["a"].MainCause(); cause.Cause != spans.CauseUnknown || cause.Time != time.Second {
		t.Errorf("with no scheduler, the wait for the first token is %+v", alone.requests["a"].Causes)
	}
}

func TestEvidenceReachesItsEngineBeforeItsStep(t *testing.T) {
	const secondRank = `{"type":"engine","format":2,"model":"m","engine":"1","group":"g","t":5000,"wall_origin":0,"stream_id":3}`
	runs := func(id string) (lines string) {
		for i := range 100 {
			lines += decodes(id, 5000+float64(i)/100, 5000+float64(i+1)/100) + "\n"
		}
		return arrives(id, 5000) + "\n" + strings.TrimSpace(lines)
	}
	evidence := func(fields string) string { return `{"type":"evidence","t_start":5001,"t_end":5001.9,` + fields + "}" }
	workers := func(stacks ...string) (lines string) {
		for i, where := range stacks {
			lines += from(4+i, `{"type":"engine","format":2,"model":"m","group":"g","role":"worker"}`+"\n"+evidence(`"reason":"stack","where":"`+where+`"`))
		}
		return lines
	}
	for name, tt := range map[string]struct {
		before, after string
		a, b          string
	}{
		"a worker's":                      {"", worker(evidence(`"reason":"gc"`)), "gc", ""},
		"a frontend's, by its request":    {"", frontend(evidence(`"reason":"encoder","id":"b"`)), "", "encoder"},
		"the worker that others wait for": {"", workers("sleep", "all_reduce"), "sleep", ""},
		"or the odd one out":              {"", workers("forward", "load", "forward"), "load", ""},
		"a scheduler's stack":             {evidence(`"reason":"stack","where":"wait"`), "", "wait", ""},
		"gives way to that of its worker": {evidence(`"reason":"stack","where":"wait"`), worker(evidence(`"reason":"stack","where":"sleep"`)), "sleep", ""},
	} {
		got := replayLines(t, server, secondRank, runs("a"), from(3, runs("b")), tt.before, finishes("a", 5001, 5002), from(3, finishes("b", 5001, 5002)), tt.after)
		for id, want := range map[string]string{"a": tt.a, "b": tt.b} {
			if stall, _ := got.requests[id].MainCause(); stall.Cause != spans.CauseStall || string(stall.Reason)+stall.Where != want {
				t.Errorf("%s: %s has %+v, want a stall for %q", name, id, stall, want)
			}
		}
	}
}

func TestRanksThatShareARequestCountItOnce(t *testing.T) {
	const ranks = server + "\n" + `{"type":"engine","format":2,"model":"m","engine":"1","group":"g","t":5000,"wall_origin":0,"stream_id":3}`
	for ending, want := range map[string][3]float64{finishes("1_p", 5001, 5002): {1, 2, 2}, `{"type":"abort","t":5002,"id":"1_p"}`: {}} {
		got := replayLines(t, ranks, `{"type":"arrive","t":5000,"id":"0_p","parent":"p","n":2}`, finishes("0_p", 5000, 5001),
			from(3, `{"type":"arrive","t":5000,"id":"1_p","parent":"p","n":2}`+"\n"+decodes("1_p", 5000, 5001)+"\n"+ending))
		var sums [3]float64
		for i, name := range []string{"vllm:request_params_n_count", "vllm:request_params_n_sum", "vllm:request_max_num_generation_tokens_sum"} {
			for _, value := range got.Matching(name) {
				sums[i] += value
			}
		}
		if sums != want {
			t.Errorf("after %s the count, n and longest are %v, want %v", ending, sums, want)
		}
	}
}

// countOnNode returns how often a request counts on a node that has the given ones of its sequences.
func countOnNode(t *testing.T, indexes ...int) float64 {
	lines := []string{server}
	for _, i := range indexes {
		lines = append(lines, fmt.Sprintf(`{"type":"arrive","t":5000,"id":"%d_p","parent":"p","index":%[1]d,"n":%d}`, i, max(2, i+1)))
	}
	for i, index := range indexes {
		lines = append(lines, finishes(fmt.Sprint(index, "_p"), 5000+float64(i), 5001+float64(i)))
	}
	return replayLines(t, append(lines, `{"type":"tick","t":5020}`)...).Samples["vllm:request_params_n_count"]
}

func TestNodesThatShareARequestCountItOnce(t *testing.T) {
	for _, nodes := range [][2][]int{{{0}, {1}}, {{0, 1}, {2, 3}}, {{1, 3}, {2, 0}}} {
		if count := countOnNode(t, nodes[0]...) + countOnNode(t, nodes[1]...); count != 1 {
			t.Errorf("%v: it counts %v times", nodes, count)
		}
	}
}

func TestStepsThatAnEarlierIngestSawAreNoStall(t *testing.T) {
	lines := []string{`{"type":"engine","format":2,"model":"m","t":5000}`,
		`{"type":"restate","t":5000,"requests":[{"id":"a","t_arrive":4990,"t_queued":4990,"t_scheduled":4991,"running":true,"generated":900}]}`}
	for i := range 50 {
		lines = append(lines, decodes("a", 5000+float64(i)/100, 5000+float64(i+1)/100))
	}
	r := replayLines(t, append(lines, finishes("a", 5000.5, 5000.51))...).requests["a"]
	if r.Causes[0].Cause != spans.CauseUnknown || r.Scheduled.Sub(r.Arrived) != time.Second {
		t.Errorf("it was admitted after %v, and its causes are %+v", r.Scheduled.Sub(r.Arrived), r.Causes)
	}
}

func TestEachAnswerThatIsTooLateForAStepCounts(t *testing.T) {
	lines := []string{server}
	for _, id := range []string{"a", "b"} {
		lines = append(lines, arrives(id, 5000), frontend(fmt.Sprintf(`{"type":"output","t":5003,"id":%q}`+"\n"+`{"type":"finish","t":5003,"id":%[1]q}`, id)))
	}
	lines = append(lines, `{"type":"step","t_start":5000,"t_end":5000.1,"requests":[{"id":"a","new":1,"finish":"stop"},{"id":"b","new":1,"finish":"stop"},{"id":"c"}]}`)
	replayLines(t, lines...).Want(t, rig.Samples{lateLines: 4, badLines: 1, stops: 2, ttftSum: 0.2})
}
