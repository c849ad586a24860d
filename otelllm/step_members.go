package otelllm

import (
	"cmp"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/spans"
)

// This file works out, at a step's end, who was in it and what load that made.

// members is a step's members: those of the streak, and the others.
type members struct {
	others []*Request
	// scheduled sums the tokens computed for all, and streakTokens those that the streak put out.
	scheduled, streakTokens int
	// decodePart is the part of the budget that the step is to those that decode in it.
	decodePart spans.Part
	// heaviest and second have the most tokens of prefill or recompute.
	heaviest, second *Request
}

// A row is what a step was told of one request. Steps end one at a time, so the request holds it.
type row struct {
	step              int64
	scheduled, output int
}

func (s *step) names(r *Request) bool { return r.row.step == s.rec.Number }

// enrol makes a request a member, unless the step has named it before, and returns its row.
func (s *step) enrol(r *Request) *row {
	if !s.names(r) {
		r.row = row{step: s.rec.Number}
		if !r.inStreak {
			s.members.others = append(s.members.others, r)
		}
	}
	return &r.row
}

// sortMembers leaves in the streak only those that the step gives an output, and
// lists its other members.
func (s *step) sortMembers() {
	k, m := &s.engine.streak, &s.members
	if s.rec.Number != k.lastStep+1 || s.end < k.end() {
		// Steps have ended out of order, so the members' gaps need not be alike.
		k.keep(0, func(*Request) bool { return false })
	}
	// named counts the members of the streak that the step gives an output, and tokens theirs.
	named, tokens, scheduled := 0, 0, 0
	for _, c := range s.schedules.close() {
		s.enrol(c.request).scheduled += c.tokens
		scheduled += c.tokens
	}
	for _, c := range s.outputs.close() {
		row := s.enrol(c.request)
		if c.request.inStreak {
			if row.output == 0 {
				named++
			}
			tokens += c.tokens
		}
		row.output += c.tokens
	}
	if named < k.members.size {
		for _, c := range s.schedules.list {
			if r := c.request; r.inStreak && r.row.output == 0 {
				r.leaveStreak()
				m.others = append(m.others, r)
			}
		}
	}
	for _, r := range s.passedOver {
		if !s.names(r) {
			r.row = row{step: s.rec.Number}
			r.unpack()
			r.leaveStreak()
			r.hear(s.end)
		}
	}
	if s.decodesRest {
		scheduled += s.addRest()
	} else {
		k.keep(named, s.names)
	}
	unnamed := k.members.size - named
	m.scheduled, m.streakTokens, m.decodePart = scheduled+unnamed, tokens+unnamed, spans.PartDecode
}

// addRest adds those outside the streak that were running when the step started, and
// that it has not named. It returns how many.
func (s *step) addRest() (added int) {
	add := func(r *Request) {
		if !r.inStreak && !s.names(r) {
			row := s.enrol(r)
			row.scheduled, row.output = 1, 1
			added++
		}
	}
	for r := s.engine.roster.lists[running].first; r != nil; r = r.next {
		if r.admittedBefore(s.rec.Number) {
			add(r)
		}
	}
	for _, r := range s.departed {
		add(r)
	}
	return added
}

// measure sums up the step's work, for its record and for the causes.
func (s *step) measure() {
	k, m, rec, work := &s.engine.streak, &s.members, &s.rec, &s.work
	work.Start, work.End, work.Profiled = s.start, s.end, rec.Profiled
	load := &work.Load
	*load, rec.Outputs = stepmodel.Load{Decoders: k.members.size, Context: k.context}, k.members.size
	for _, r := range m.others {
		r.unpack()
		part := cause.Member{Account: &r.causes, Until: s.until(r), Decodes: r.work == spans.PartDecode}
		if part.Decodes {
			part.Context = r.context()
			load.Decoders++
			load.Context += part.Context
		} else {
			part.Chunk = s.measureChunk(r)
			part.Recomputes, part.Continues = r.work == spans.PartRecompute, r.computed > 0
		}
		if r.row.output > 0 {
			rec.Outputs++
		}
		work.Others = append(work.Others, part)
	}
	rec.BatchSize, rec.DecodeTokens, rec.ContextTokens = k.members.size+len(m.others), m.scheduled-rec.PrefillTokens, load.Context
	work.Size, rec.Heaviest = rec.BatchSize, m.heaviest.share()
	load.DecodeTokens = max(rec.DecodeTokens, load.Decoders)
	load.Prefill = stepmodel.Chunk{Tokens: rec.PrefillTokens, Attention: rec.PrefillAttention}
}

// measureChunk counts a member's chunk of prefill or recompute.
func (s *step) measureChunk(r *Request) stepmodel.Chunk {
	m, rec := &s.members, &s.rec
	chunk := r.nextChunk(r.row.scheduled)
	m.decodePart = spans.PartDecodeShared
	rec.PrefillTokens += chunk.Tokens
	rec.PrefillAttention += chunk.Attention
	if r.work == spans.PartRecompute {
		rec.RecomputeTokens += chunk.Tokens
	}
	if r.outweighs(m.heaviest) {
		m.heaviest, m.second = r, m.heaviest
		s.work.Load.Continues = r.computed > 0
	} else if r.outweighs(m.second) {
		m.second = r
	}
	return chunk
}

// outweighs breaks a tie by arrival, so that the order of the calls makes no difference.
func (r *Request) outweighs(other *Request) bool {
	tokens, others := r.row.scheduled, other.share().Tokens
	return tokens > others || tokens == others && other != nil && r.arrived < other.arrived
}

// maxAttention keeps the sum over a step's chunks within an int, whatever their sizes.
const maxAttention = 1 << 48

// nextChunk returns the work of prefilling the request's next tokens.
func (r *Request) nextChunk(tokens int) stepmodel.Chunk {
	attention := float64(tokens) * float64(r.prefilled()+tokens/2)
	return stepmodel.Chunk{Tokens: tokens, Attention: int(min(attention, maxAttention))}
}

// prefilled returns how much of its context a request that prefills has in the KV cache.
func (r *Request) prefilled() int {
	return max(r.reused(), r.recovered) + r.computed
}

// context returns the length of a request's context.
func (r *Request) context() int {
	rec := &r.rec
	output := rec.PriorTokens + rec.OutputTokens.Value
	if r.inStreak {
		output += r.engine.streak.steps - r.mark.steps
	}
	return cmp.Or(r.lastContext, cmp.Or(rec.PromptTokens.Value, r.reused()+rec.PrefillTokens)+output)
}

func (r *Request) share() spans.Share {
	if r == nil {
		return spans.Share{}
	}
	return spans.Share{ID: r.self.ID, Tokens: r.row.scheduled}
}

// keyStep describes the step as a member saw it, with the heaviest of the others.
func (s *step) keyStep(r *Request) spans.KeyStep {
	key := spans.KeyStep{
		Number:        s.rec.Number,
		Duration:      s.end - s.start,
		BatchSize:     s.rec.BatchSize,
		PrefillTokens: s.rec.PrefillTokens,
		Heaviest:      s.rec.Heaviest,
	}
	if r == s.members.heaviest {
		key.Heaviest = s.members.second.share()
	}
	if s.rec.Exported {
		key.Span = s.rec.Span
	}
	return key
}
