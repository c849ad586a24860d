package cause_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// This file simulates an engine through the public API. Its times are in the seconds
// of a device at speed 1.

// A load is what a step computes.
type load struct{ decode, prefill, context, attention float64 }

// A device is none that the step model has the form of.
type device struct {
	name         string
	speed, noise float64
	time         func(load) float64
}

func linear(l load) float64 {
	return 0.0085 + 6e-5*l.decode + 3e-5*l.prefill + 4.5e-8*l.context + 1e-9*l.attention
}

func roofline(l load) float64 {
	return max(0.011, 0.003+3.2e-5*(l.decode+l.prefill)) + 5e-8*l.context + 1.5e-9*l.attention
}

func experts(l load) float64 {
	tokens := l.decode + l.prefill
	return 0.004 + 0.014*(1-math.Pow(0.9, tokens)) + 1.5e-5*tokens + 3e-8*l.context + 1e-9*l.attention
}

// cliff leaves its CUDA graphs beyond 24 tokens.
func cliff(l load) float64 {
	if l.decode+l.prefill > 24 {
		return linear(l) + 0.012
	}
	return linear(l)
}

var devices = []device{
	{"linear", 1, 0.03, linear}, {"fast", 3, 0.05, roofline}, {"slow", 0.1, 0.05, linear},
	{"noisy", 1, 0.15, roofline}, {"experts", 1, 0.04, experts}, {"cliff", 1, 0.04, cliff},
}

// A site is a healthy engine with its traffic.
type site struct {
	device
	// rate is in requests a second. The scheduler is chunked, prefill-first, overlapping,
	// speculating or lockstep.
	rate      float64
	scheduler string
	seed      uint64
}

func (s site) String() string { return fmt.Sprint(s.name, ",", s.rate, ",", s.scheduler, ",", s.seed) }

type sequence struct {
	id                                     string
	number, prompt, outputs                int
	arrives                                float64
	cached, computed, generated, scheduled int
	handle                                 *otelllm.Request
	// hit is the time that the fault took while the request was open, and alone what it
	// would have taken by itself.
	hit, alone float64
}

// A moment is a step that is about to run, as a fault sees it.
type moment struct {
	load
	now, took          float64
	number             int
	admitted, decoders []*sequence
	random             *rand.Rand
	// lost lists what the fault does to the step.
	lost []loss
}

type loss struct {
	seconds float64
	reason  spans.Reason
	by      *sequence
}

func (m *moment) lose(seconds float64, reason spans.Reason, by *sequence) {
	m.lost = append(m.lost, loss{seconds, reason, by})
}

// throttles are known only to have been there, and not what they cost.
var throttles = []spans.Reason{spans.ReasonCPU, spans.ReasonDeviceThrottle}

type outcome struct {
	records   map[string]*spans.Request
	sequences []*sequence
}

func (o *outcome) Request(r *spans.Request) { o.records[r.ID] = r.Clone() }
func (*outcome) Step(*spans.Step)           {}

const lasts, stepTokens, slots = 24, 8192, 256

func (s site) traffic(extra *sequence) (all []*sequence) {
	random := rand.New(rand.NewPCG(s.seed, 0))
	size := func(median, spread float64) int { return int(median * math.Exp(spread*random.NormFloat64())) }
	for at := 0.2; at < lasts; at += random.ExpFloat64() / s.rate {
		n := len(all)
		all = append(all, &sequence{id: fmt.Sprint("r", n), number: n, arrives: at, prompt: 8 + min(size(350, 0.8), 5000), outputs: 4 + min(size(80, 0.6), 500)})
	}
	if extra != nil {
		all = append(all, new(*extra))
		slices.SortStableFunc(all, func(a, b *sequence) int { return cmp.Compare(a.arrives, b.arrives) })
	}
	return all
}

// schedule fills a step with the open requests that had come by its start.
func (s site) schedule(m *moment, open []*sequence, start float64) {
	open = open[:min(len(open), slots)]
	left, each := stepTokens, 1
	if s.scheduler == "speculating" {
		each = 4
	}
	prefills := slices.ContainsFunc(open, func(q *sequence) bool { return q.generated == 0 })
	for _, q := range open {
		var its load
		switch q.scheduled = 0; {
		case q.arrives > start || left <= 0:
		case q.generated == 0:
			q.scheduled = min(q.prompt-q.computed, left)
			its = load{prefill: float64(q.scheduled), attention: float64(q.scheduled * (q.computed + q.scheduled/2))}
			if q.computed == q.cached {
				m.admitted = append(m.admitted, q)
			}
		case !prefills || s.scheduler != "prefill-first":
			q.scheduled, m.decoders = each, append(m.decoders, q)
			its = load{decode: float64(each), context: float64(q.prompt + q.generated)}
		}
		if q.scheduled > 0 {
			q.alone += s.time(its)
			m.load = load{m.decode + its.decode, m.prefill + its.prefill, m.context + its.context, m.attention + its.attention}
		}
		left -= q.scheduled
	}
}

// peerTime draws the time of another rank's step, under the same kind of traffic.
func (s site) peerTime(m *moment) float64 {
	decoders := s.rate * (1 + 0.5*math.Sin(m.now))
	peer := load{decode: decoders, context: 500 * decoders}
	if m.random.Float64() < s.rate*0.015 {
		peer.prefill = min(350*math.Exp(0.8*m.random.NormFloat64()), 5000)
	}
	return s.time(peer)
}

// run plays the traffic with an incident, which the engine may tell of.
func (s site) run(t *testing.T, in incident, told bool) *outcome {
	o := &outcome{records: map[string]*spans.Request{}, sequences: s.traffic(in.extra)}
	info := otelllm.EngineInfo{Model: "m", MaxSequences: slots, MaxStepTokens: stepTokens, Lockstep: s.scheduler == "lockstep"}
	g := rig.NewEngine(t, info, setup.WithSinks(o), setup.WithSampleRatio(0))
	at := func(seconds float64) otelllm.CallOption { return g.At(seconds / s.speed) }
	tell := func(from, to float64, reason spans.Reason, by *sequence) {
		evidence := otelllm.Evidence{Start: rig.Time(from / s.speed), End: rig.Time(to / s.speed), Reason: reason}
		if by != nil {
			evidence.Request = by.handle
		}
		if told {
			g.Engine.Evidence(evidence)
		}
	}
	var strike func(*moment)
	if in.fault != nil {
		strike = in.fault()
	}
	if in.allDay != "" {
		tell(0, 100*lasts, in.allDay, nil)
	}
	var open []*sequence
	coming, before, m := o.sequences, 0.0, moment{random: rand.New(rand.NewPCG(s.seed, 1))}
	for len(coming)+len(open) > 0 {
		if len(open) == 0 {
			m.now = max(m.now, coming[0].arrives)
			before = m.now
		}
		for ; len(coming) > 0 && coming[0].arrives <= m.now; coming = coming[1:] {
			q := coming[0]
			_, q.handle = g.Engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: q.id, PromptTokens: q.prompt}, at(q.arrives))
			if s.scheduler == "overlapping" {
				q.handle.Queued()
			} else {
				q.handle.Queued(at(m.now))
			}
			open = append(open, q)
		}
		start := m.now
		if s.scheduler == "overlapping" {
			start = max(before, open[0].arrives)
		}
		m = moment{now: m.now, number: m.number + 1, random: m.random, admitted: m.admitted[:0], decoders: m.decoders[:0]}
		s.schedule(&m, open, start)
		step := g.Engine.StartStep(at(start))
		m.took = s.time(m.load) * math.Exp(s.noise*m.random.NormFloat64())
		if strike != nil {
			strike(&m)
		}
		end, healthy := m.now, m.now+m.took
		for _, l := range m.lost {
			if slices.Contains(throttles, l.reason) {
				tell(m.now, end+l.seconds+m.took, l.reason, nil)
			} else if l.reason != "" {
				tell(end, end+l.seconds, l.reason, l.by)
			}
			end += l.seconds
		}
		if m.number%100 == 1 {
			tell(end, end+0.0003, spans.ReasonGC, nil) // This is true, and beside the point.
		}
		end += m.took
		if info.Lockstep {
			peer := s.peerTime(&m)
			healthy, end = max(healthy, m.now+peer), max(end, m.now+peer*cmp.Or(in.slowPeer(m.now), 1))
		}
		for _, q := range coming {
			if q.arrives < end {
				q.hit += min(end-healthy, end-q.arrives)
			}
		}
		for _, q := range open {
			q.hit += end - healthy
			q.report(step)
		}
		step.End(at(end))
		open = slices.DeleteFunc(open, func(q *sequence) bool {
			if q.generated >= q.outputs {
				q.handle.End()
			}
			return q.generated >= q.outputs
		})
		before, m.now = m.now, end
		if s.scheduler != "overlapping" {
			m.now += 5e-5
		}
	}
	return o
}

func (q *sequence) report(step otelllm.Step) {
	if q.scheduled == 0 {
		return
	}
	step.Schedule(q.handle, q.scheduled)
	tokens := 1
	if q.generated > 0 {
		tokens += (q.generated + q.prompt) % q.scheduled
	} else {
		if q.computed == q.cached {
			step.Cached(q.handle, q.cached)
		}
		q.computed += q.scheduled
	}
	if q.computed < q.prompt {
		return
	}
	step.Output(q.handle, tokens)
	q.generated += tokens
	if q.generated >= q.outputs {
		step.Finish(q.handle, otelllm.Length)
	}
	q.scheduled = 0
}
