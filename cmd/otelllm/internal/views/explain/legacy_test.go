package explain

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// A scene drives a real engine, so that the sentences are judged on the records
// that users get. Its times are in milliseconds.
type scene struct {
	engine  *otelllm.Engine
	records map[string]*spans.Request
}

var epoch = time.Unix(1.7e9, 0)

func moment(ms int) time.Time      { return epoch.Add(time.Duration(ms) * time.Millisecond) }
func at(ms int) otelllm.CallOption { return otelllm.At(moment(ms)) }

func (s *scene) Request(r *spans.Request) { s.records[r.ID] = r.Clone() }
func (s *scene) Step(*spans.Step)         {}

func (s *scene) start(id string, prompt, ms int) *otelllm.Request {
	_, r := s.engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: id, PromptTokens: prompt}, at(ms))
	return r
}

func (s *scene) queue(id string, prompt, ms int) *otelllm.Request {
	r := s.start(id, prompt, ms)
	r.Queued(at(ms))
	return r
}

type act func(otelllm.Step)

func chunk(r *otelllm.Request, tokens int) act { return func(s otelllm.Step) { s.Schedule(r, tokens) } }
func evict(r *otelllm.Request) act             { return func(s otelllm.Step) { s.Preempt(r) } }
func stop(r *otelllm.Request) act              { return func(s otelllm.Step) { s.Finish(r, otelllm.Stop) } }

func token(r *otelllm.Request, computed int) act {
	return func(s otelllm.Step) {
		s.Schedule(r, computed)
		s.Output(r, 1)
	}
}

func (s *scene) step(from, to int, acts ...act) {
	step := s.engine.StartStep(at(from))
	for _, act := range acts {
		act(step)
	}
	step.End(at(to))
}

var stories = map[string]struct {
	slo  otelllm.SLO
	play func(*scene)
	want []string
}{
	"a long prompt shares a step": {
		play: func(s *scene) {
			r, long := s.queue("r", 20, 0), s.queue("r41", 7900, 5)
			s.step(0, 10, token(r, 20))
			s.step(10, 422, token(r, 1), token(long, 7900))
			s.step(422, 432, token(r, 1), stop(r))
			r.End(at(432))
		},
		want: []string{
			"412 ms gap at token 2: step 2 also prefilled 7,900 tokens for request r41.",
			"Took 432 ms for 3 tokens (211 ms each after the first): 95% decoding in steps that also prefilled for others.",
			"10 ms to the first token: its prefill of 20 tokens took 10 ms.",
		},
	},
	"a pause outside the step is not the culprit's": {
		play: func(s *scene) {
			r, short := s.queue("r", 20, 0), s.queue("short", 5, 5)
			s.step(0, 10, token(r, 20))
			s.step(900, 910, token(r, 1), token(short, 5), stop(r))
			r.End(at(910))
		},
		want: []string{
			"900 ms gap at token 2: 890 ms passed before step 2 began, which took 10 ms and also prefilled 5 tokens for request short.",
			"Took 910 ms for 2 tokens (900 ms each after the first): 98% between steps.",
			"10 ms to the first token: its prefill of 20 tokens took 10 ms.",
		},
	},
	"a long answer": {
		play: func(s *scene) {
			r := s.queue("r", 20, 0)
			s.step(0, 10, token(r, 20))
			for ms := 10; ms < 1000; ms += 10 {
				s.step(ms, ms+10, token(r, 1))
			}
			r.Finish(otelllm.Length, at(1000))
			r.End(at(1000))
		},
		want: []string{
			"Took 1 s for 100 tokens (10 ms each after the first): 99% decoding.",
			"10 ms to the first token: its prefill of 20 tokens took 10 ms.",
			"10 ms gap at token 2: step 2 decoded a batch of 1, with no prefill.",
		},
	},
	"it waits behind others": {
		slo: otelllm.SLO{TTFT: 100 * time.Millisecond},
		play: func(s *scene) {
			long, other := s.queue("long", 8000, 0), s.queue("other", 10, 0)
			s.step(0, 200, chunk(long, 2000), func(s otelllm.Step) { s.KVUsage(0.97) })
			r := s.queue("r", 20, 200)
			s.step(200, 400, chunk(long, 3000))
			s.step(400, 600, token(long, 3000), token(other, 10))
			s.step(600, 610, token(r, 20), stop(r))
			r.End(at(610))
		},
		want: []string{
			"410 ms to the first token: it waited 400 ms behind 1 running and 1 waiting requests (KV cache 97% full), " +
				"while the engine prefilled 6,010 tokens for others (the longest prefill: request long, 8,000 tokens).",
			"Took 410 ms for 1 token: 98% in the queue.",
			"It missed its SLO on time to first token.",
		},
	},
	"it arrives during a long step": {
		play: func(s *scene) {
			long, r := s.queue("long", 8000, 0), s.start("r", 20, 100)
			s.step(0, 500, token(long, 8000))
			r.Queued(at(500))
			s.step(500, 510, token(r, 20), stop(r))
			r.End(at(510))
		},
		want: []string{
			"410 ms to the first token: it waited 400 ms for the running step to end, while the engine prefilled 8,000 tokens for request long.",
			"Took 410 ms for 1 token: 98% before it reached the scheduler.",
		},
	},
	"its prefill shares a step": {
		play: func(s *scene) {
			long, r := s.queue("long", 8000, 0), s.queue("r", 20, 0)
			s.step(0, 500, token(long, 8000), token(r, 20), stop(r))
			r.End(at(500))
		},
		want: []string{
			"500 ms to the first token: its prefill of 20 tokens took 500 ms in step 1, which also prefilled 8,000 tokens for request long.",
			"Took 500 ms for 1 token: 100% in prefill.",
		},
	},
	"its own prompt is long": {
		play: func(s *scene) {
			r, short := s.queue("r", 8000, 0), s.queue("short", 5, 0)
			s.step(0, 250, chunk(r, 4000), token(short, 5))
			s.step(250, 500, token(r, 4000), stop(r))
			r.End(at(500))
		},
		want: []string{
			"500 ms to the first token: its prefill of 8,000 tokens took 500 ms over 2 steps.",
			"Took 500 ms for 1 token: 100% in prefill.",
		},
	},
	"a stage is slow, and so is the client": {
		play: func(s *scene) {
			r := s.start("r", 20, 0)
			r.StartStage("tokenize", at(0)).End(at(300))
			r.Queued(at(300))
			s.step(300, 310, token(r, 20), stop(r))
			r.End(at(1000))
		},
		want: []string{
			"It stayed open for 690 ms after its last token.",
			"310 ms to the first token: tokenize took 300 ms.",
			"Took 1 s for 1 token: 99% outside the scheduler.",
		},
	},
	"it is preempted": {
		play: func(s *scene) {
			r, other := s.queue("r", 20, 0), s.queue("other", 9, 0)
			s.step(0, 10, token(r, 20))
			s.step(10, 20, evict(r))
			s.step(3010, 3060, token(r, 21), token(other, 9), stop(r))
			r.End(at(3060))
		},
		want: []string{
			"3.05 s gap at token 2: step 2 preempted it; it waited 3 s to resume, and took 50 ms to catch up.",
			"Took 3.06 s for 2 tokens (3.05 s each after the first): 98% preempted.",
			"10 ms to the first token: its prefill of 20 tokens took 10 ms.",
		},
	},
	"it is preempted before its first token": {
		play: func(s *scene) {
			r := s.queue("r", 200, 0)
			s.step(0, 10, chunk(r, 100))
			s.step(10, 20, evict(r))
			s.step(500, 520, token(r, 200), stop(r))
			r.End(at(520))
		},
		want: []string{
			"520 ms to the first token: its prefill took 520 ms, interrupted by a preemption.",
			"Preempted once, which cost 490 ms of waiting and 20 ms of recomputing.",
			"Took 520 ms for 1 token: 94% preempted.",
		},
	},
	"aborted while preempted": {
		play: func(s *scene) {
			r := s.queue("r", 20, 0)
			s.step(0, 10, token(r, 20))
			s.step(10, 20, evict(r))
			r.Abort(at(2000))
		},
		want: []string{
			"Aborted after 2 s and 1 token, while preempted.",
			"Preempted once, which cost 1.99 s of waiting.",
			"10 ms to the first token: its prefill of 20 tokens took 10 ms.",
		},
	},
	"aborted in the queue": {
		play: func(s *scene) {
			s.queue("other", 20, 0)
			s.queue("r", 20, 0).Abort(at(2000))
		},
		want: []string{
			"Aborted after 2 s, still in the queue.",
			"2 s without a token: it waited 2 s behind 1 waiting request.",
		},
	},
	"it fails after a silence": {
		play: func(s *scene) {
			r := s.queue("r", 20, 0)
			s.step(0, 10, token(r, 20))
			r.Fail("out_of_memory", at(5000))
		},
		want: []string{
			"Failed (out_of_memory) after 5 s and 1 token, with no output for the last 4.99 s.",
			"10 ms to the first token: its prefill of 20 tokens took 10 ms.",
		},
	},
	"rejected": {
		play: func(s *scene) { s.start("r", 20, 0).Reject("too_long", at(1)) },
		want: []string{"Rejected (too_long) after 1 ms."},
	},
	"it fails for no stated reason": {
		play: func(s *scene) { s.start("r", 20, 0).Fail("", at(1)) },
		want: []string{"Failed after 1 ms, before any output."},
	},
	"abandoned": {
		play: func(s *scene) { s.start("r", 20, 0).End(at(50)) },
		want: []string{"Abandoned after 50 ms, before any output: the engine never said how it ended."},
	},
	"a stream behind a proxy": {
		play: func(s *scene) {
			r := s.start("r", 20, 0)
			r.Output(1, at(700))
			r.Output(1, at(1000))
			r.Update(otelllm.Facts{Estimated: true})
			r.Finish(otelllm.Stop, at(1000))
			r.End(at(1000))
		},
		want: []string{
			"700 ms to the first token: the server did not say how much was queueing and how much prefill.",
			"300 ms gap at token 2: no step was reported, so the cause is not known.",
			"Took 1 s for 2 tokens (300 ms each after the first): 70% before its first token, 30% decoding.",
			"Some of these figures are estimates, not measurements.",
		},
	},
	"a whole reply behind a proxy": {
		play: func(s *scene) {
			r := s.start("r", 20, 0)
			r.Update(otelllm.Facts{OutputTokens: spans.Known(30)})
			r.Finish(otelllm.Stop, at(1000))
			r.End(at(1000))
		},
		want: []string{"Took 1 s for 30 tokens: the reply came in one piece, so its phases are not known."},
	},
	"an embedding": {
		play: func(s *scene) {
			r := s.queue("r", 20, 0)
			s.step(0, 10, chunk(r, 20), stop(r))
			r.End(at(10))
		},
		want: []string{"Took 10 ms: 100% in prefill.", "10 ms to finish: its prefill of 20 tokens took 10 ms."},
	},
}

func play(slo otelllm.SLO, story func(*scene)) *spans.Request {
	s := &scene{records: map[string]*spans.Request{}}
	s.engine = otelllm.NewEngine(otelllm.EngineInfo{Model: "m"},
		otelllm.WithSinks(s), otelllm.WithSLO(slo), otelllm.WithClock(func() time.Time { return epoch }))
	defer s.engine.Close()
	story(s)
	return s.records["r"]
}

// asLegacy leaves what the first release would have recorded.
func asLegacy(r *spans.Request) *spans.Request {
	r.Causes, r.CausesEstimated, r.EngineTime = nil, false, 0
	r.WorstGap.Cause, r.WorstGap.By = "", ""
	return r
}

func TestLegacySentences(t *testing.T) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(story.want, Sentences(&analysis.Run{Legacy: true}, asLegacy(play(story.slo, story.play)))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
