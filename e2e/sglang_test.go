//go:build sglang

package e2e

import (
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

func TestSGLangWithTwoRanksOutlivesIngest(t *testing.T) {
	t.Setenv("SGLANG_CPU_OMP_THREADS_BIND", "0|1")
	r := runSGLang(t, nil, "--tp-size=2", "--max-total-tokens=768")
	r.together(2, func(i int) *sglangReply { return r.complete(distinctPrompt(1+i, 8), 5, nil) })
	theirs := r.scrape(r.url)
	ours := r.awaitRequests(int(theirs.sum("sglang:num_requests_total")))
	if got, want := ours.sum("vllm:generation_tokens_total"), theirs.sum("sglang:generation_tokens_total"); got != want {
		t.Errorf("two ranks put out %v tokens, and SGLang says %v", got, want)
	}
	if live := harness.Run(t, harness.Command(r.run.Path, nil, "explain", "--details", r.metricsURL)); !regexp.MustCompile(`its 2 ranks|slowest of 2`).MatchString(live) {
		t.Errorf("the second rank is missing from:\n%s", live)
	}

	defer func() { _ = syscall.Kill(-r.run.Process.Pid, syscall.SIGKILL) }() // nothing else will stop SGLang
	stream := r.complete("The tide", 8, fields{"stream": true, "stream_options": fields{"include_usage": true}}).read(2)
	if err := r.run.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	for _, reply := range []*sglangReply{stream.readAll(), r.complete("The ebb", 8, nil).readAll()} {
		if reply.Usage.Output != 8 {
			t.Errorf("without ingest, a client got %+v", reply)
		}
	}
}

// The limits are small, so that requests wait and are retracted.
var sglangLimits = []string{"--max-running-requests=4", "--max-total-tokens=768", "--chunked-prefill-size=256", "--schedule-conservativeness=0.1"}

// Starting SGLang takes long, so each of these two servers goes through every scene.
func TestSGLangWithOverlap(t *testing.T) {
	playSGLang(runSGLang(t, nil, sglangLimits...), "in_place")
}

func TestSGLangWithMixedChunksAndNoOverlap(t *testing.T) {
	r := runSGLang(t, []string{"--profile-every=100"}, append(sglangLimits, "--disable-overlap-schedule", "--enable-mixed-chunk")...)
	playSGLang(r, "retract")
	if !slices.ContainsFunc(r.table("operators-csv"), func(row map[string]string) bool { return row["operator"] == "aten::mm" }) {
		t.Error("no profiled step has a matrix product")
	}
}

func playSGLang(r *sglangRig, pauseMode string) {
	t := r.t
	replies := r.ordinaryCalls()
	// After its warm-up SGLang collects its garbage, which on a busy machine makes a line late.
	droppedAtStart := r.scrape(r.metricsURL).sum("otelllm_sdk_dropped_total")
	message := r.post("/v1/messages", fields{"model": "smollm2", "max_tokens": 3, "messages": []fields{{"role": "user", "content": "Hello"}}}).readAll()
	victim, long := r.plantLongPrompt()
	crowd := r.together(6, func(i int) *sglangReply { return r.complete(distinctPrompt(10+i, 8), 20, nil) })
	r.together(4, func(i int) *sglangReply { return r.complete(distinctPrompt(20+i, 180), 20, nil) })
	large := r.together(2, func(i int) *sglangReply { return r.complete(distinctPrompt(30+i, 400), 8, nil) })
	if _, err := harness.Get(r.url + "/health_generate"); err != nil {
		t.Error(err)
	}
	served := int(r.scrape(r.url).sum("sglang:num_requests_total"))
	r.compareMetrics(r.awaitRequests(served), r.scrape(r.url))

	// SGLang's metrics leave some of these out, so they come after the comparison.
	left := r.complete("Count the stars:", 500, fields{"stream": true}).read(5)
	left.leave()
	// The frontend refuses what the model has no room for, and the scheduler what the cache has none for.
	for _, tokens := range []int{9000, 900} {
		if got := r.complete(distinctPrompt(1, tokens), 1, nil).readAll().response; got.StatusCode != http.StatusBadRequest {
			t.Errorf("a prompt of %d tokens got %s", tokens, got.Status)
		}
	}
	before := r.awaitRequests(served + 3)
	// SGLang ends this one by running a stub, whose token is no output.
	if got := r.complete("Bad:", 1, fields{"ebnf": "root ::= ("}).readAll().response; got.StatusCode != http.StatusBadRequest {
		t.Errorf("a bad grammar got %s", got.Status)
	}
	after := r.awaitRequests(served + 4)
	for _, name := range []string{"vllm:prompt_tokens_total", "vllm:generation_tokens_total", "vllm:time_to_first_token_seconds_count"} {
		if more := after.sum(name) - before.sum(name); more != 0 {
			t.Errorf("a bad grammar added %v to %s", more, name)
		}
	}
	running, held := r.pause(pauseMode)
	ours := r.awaitRequests(served + 6)
	for _, name := range []string{"vllm:num_requests_running", "vllm:num_requests_waiting", "otelllm_sdk_misuse_total"} {
		if got := ours.sum(name); got != 0 {
			t.Errorf("%s is %v at the end", name, got)
		}
	}
	if got := ours.sum("otelllm_sdk_dropped_total"); got != droppedAtStart || got > 1 {
		t.Errorf("%v lines were dropped", got)
	}
	if got := ours.sum("otelllm_requests_total", `"rejected"`); got != 3 {
		t.Errorf("%v requests are rejected, want 3", got)
	}

	_ = r.Stop() // its status is SGLang's
	t.Log(r.otelllm("explain", "--request", victim.ID))
	r.expectReplies(replies)
	if got := r.explain(victim.ID)[0]; got.Culprit != long.ID {
		t.Errorf("the long prompt %s is not named in %+v", long.ID, got)
	}
	if got := r.explain(left.ID)[0]; got.Outcome != "abort" {
		t.Errorf("a client left, and got %+v", got)
	}
	if got := r.explain(message.ID); len(got) != 1 {
		t.Errorf("the message %s finds %+v", message.ID, got)
	}
	r.expectCause("slots", 2, crowd...)
	r.expectCause("kv", 1, large...)
	r.expectCause("paused", 2, running, held)
	r.expectLimits()
}

// ordinaryCalls returns replies by the number of their sequences.
func (r *sglangRig) ordinaryCalls() map[*sglangReply]int {
	const story = "Once upon a time, in a village by the sea, there lived"
	return map[*sglangReply]int{
		r.post("/v1/chat/completions", fields{
			"model": "smollm2", "messages": []fields{{"role": "user", "content": "Tell me about the sea."}},
			"max_tokens": 10, "stream": true, "stream_options": fields{"include_usage": true},
		}).readAll(): 1,
		r.complete(story, 30, fields{"stop": "e", "min_tokens": 0}).readAll():       1,
		r.complete(story, 1, nil).readAll():                                         1, // from the radix cache
		r.complete("Pick one:", 8, fields{"n": 3, "temperature": 1}).readAll():      3,
		r.complete([]string{"The sun is", "The moon is"}, 8, nil).readAll():         2,
		r.complete("Yes?", 8, fields{"regex": "yes|no", "min_tokens": 0}).readAll(): 1,
	}
}

func (r *sglangRig) plantLongPrompt() (victim, long *sglangReply) {
	victim = r.complete("The history of the sea begins", 50, fields{"stream": true}).read(40)
	long = r.complete(distinctPrompt(2, 600), 2, nil).readAll()
	return victim.readAll(), long
}

func (r *sglangRig) together(n int, call func(i int) *sglangReply) []*sglangReply {
	replies := make([]*sglangReply, n)
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() { replies[i] = call(i).readAll() })
	}
	calls.Wait()
	return replies
}

// pause returns a request that ran when the server paused, and one that came during the pause.
func (r *sglangRig) pause(mode string) (running, held *sglangReply) {
	running = r.complete("A long road", 12, fields{"stream": true}).read(2)
	r.post("/pause_generation", fields{"mode": mode}).readAll()
	var call sync.WaitGroup
	call.Go(func() { held = r.complete("A short road", 2, nil).readAll() })
	time.Sleep(7 * time.Second) // well past ingest's wait for the other processes
	ours := r.scrape(r.metricsURL)
	if open := ours.sum("vllm:num_requests_running") + ours.sum("vllm:num_requests_waiting"); open != 1 || ours.sum("otelllm_stalled_seconds") != 0 {
		r.t.Errorf("the paused engine has %v requests, and is stalled for %v s", open, ours.sum("otelllm_stalled_seconds"))
	}
	r.post("/continue_generation", fields{}).readAll()
	call.Wait()
	return running.readAll(), held
}

func (r *sglangRig) compareMetrics(ours, theirs sglangSeries) {
	for _, pair := range []struct {
		ours, theirs string
		tolerance    float64
	}{
		{"vllm:request_success_total", "sglang:num_requests_total", 0},
		{"vllm:prompt_tokens_total", "sglang:prompt_tokens_total", 0},
		{"vllm:generation_tokens_total", "sglang:generation_tokens_total", 0},
		{"vllm:prefix_cache_hits_total", "sglang:cached_tokens_total", 0},
		{"vllm:num_preemptions_total", "sglang:num_retracted_requests_total", 0},
		{"vllm:time_to_first_token_seconds_count", "sglang:time_to_first_token_seconds_count", 0},
		{"vllm:time_to_first_token_seconds_sum", "sglang:time_to_first_token_seconds_sum", 0.02},
		{"vllm:e2e_request_latency_seconds_sum", "sglang:e2e_request_latency_seconds_sum", 0.02},
		{"vllm:request_queue_time_seconds_sum", "sglang:queue_time_seconds_sum", 0.02},
	} {
		got, want := ours.sum(pair.ours), theirs.sum(pair.theirs)
		r.t.Logf("%s is %.6g, and ours %.6g (%+.2f%%)", pair.theirs, want, got, (got/want-1)*100)
		if want == 0 || math.Abs(got-want) > pair.tolerance*want {
			r.t.Errorf("%s is not within %v%% of SGLang's, or the load left that at 0", pair.ours, pair.tolerance*100)
		}
	}
}

// expectReplies checks that each response's id finds what its client was told.
func (r *sglangRig) expectReplies(replies map[*sglangReply]int) {
	rows := map[string]map[string]string{}
	for _, row := range r.table("requests-csv") {
		rows[row["id"]] = row
	}
	for reply, sequences := range replies {
		found, tokens := r.explain(reply.ID), 0
		for _, e := range found {
			row := rows[e.ID]
			n, _ := strconv.Atoi(row["output_tokens"])
			tokens += n
			// A stream's last chunk has the usage, and no choice.
			if row["trace_id"] != sglangTrace || row["tenant"] != "acme" || len(reply.Choices) > 0 && row["outcome"] != reply.Choices[0].Finish {
				r.t.Errorf("got %v, for the reply %+v", row, reply)
			}
		}
		if len(found) != sequences || tokens != reply.Usage.Output {
			r.t.Errorf("%s finds %d sequences with %d tokens, want %d with %d", reply.ID, len(found), tokens, sequences, reply.Usage.Output)
		}
	}
}

// expectCause checks how many of the replies lost at least a tenth of their time to a cause.
func (r *sglangRig) expectCause(cause string, want int, replies ...*sglangReply) {
	got, all := 0, new(strings.Builder)
	for _, reply := range replies {
		var lost, total float64
		for _, c := range r.explain(reply.ID)[0].Causes {
			if total += c.Seconds; c.Cause == cause {
				lost += c.Seconds
			}
		}
		if lost > total/10 {
			got++
		}
		all.WriteString(r.otelllm("explain", "--request", reply.ID))
	}
	if got != want {
		r.t.Errorf("%d requests waited for %s, want %d:\n%s", got, cause, want, all)
	}
}

// expectLimits checks that whatif and advise can replay the run, and know SGLang's limits.
// Whether they predict anything from so short a run depends on the machine's noise.
func (r *sglangRig) expectLimits() {
	whatif := r.otelllm("whatif", "--set=max_num_seqs=8", "--set=max_num_batched_tokens=512", "--set=num_blocks=1024")
	r.t.Log(whatif, r.otelllm("advise"))
	for _, limit := range []string{"(was 4)", "(was 256)", "(was 768)"} {
		if !strings.Contains(whatif, limit) {
			r.t.Errorf("whatif does not say %s", limit)
		}
	}
}
