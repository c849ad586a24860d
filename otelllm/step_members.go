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
	others []row
	// scheduled sums the tokens computed for all, and streakTokens those that the streak put out.
	scheduled, streakTokens int
	// decodePart is the part of the budget that the step is to those that decode in it.
	decodePart spans.Part
	// heaviest and second have the most tokens of prefill or recompute.
	heaviest, second row
}

// sortMembers leaves in the streak only those that the step gives an output, and
// lists its other members.
func (s *step) sortMembers() {
	k, m := &s.engine.streak, &s.members
	m.scheduled, m.decodePart = 0, spans.PartDecode
	if s.rec.Number != k.lastStep+1 || s.end < k.end() {
		// Steps have ended out of order, so the members' gaps need not be alike.
		k.keep(0, func(*Request) bool { return false })
	}
	named, scheduled, tokens := 0, 0, 0
	for i := 0; i < len(s.rows.list); i++ {
		switch row := &s.rows.list[i]; {
		case row.output > 0 && row.request.inStreak:
			named, scheduled, tokens = named+1, scheduled+row.scheduled, tokens+row.output
		case row.isMember():
			row.request.leaveStreak()
			m.add(*row)
		case row.isPassedOver:
			row.request.unpack()
			row.request.leaveStreak()
			row.request.hear(s.end)
		default:
			s.rows.remove(i)
			i--
		}
	}
	if s.decodesRest {
		s.addRest()
	} else if named < k.members.size {
		k.keep(named, func(r *Request) bool { return s.rows.find(r) != nil })
	}
	unnamed := k.members.size - named
	m.scheduled += scheduled + unnamed
	m.streakTokens = tokens + unnamed
}

func (m *members) add(member row) {
	member.request.unpack()
	m.others = append(m.others, member)
	m.scheduled += member.scheduled
}

// addRest adds those outside the streak that were running when the step started, and
// that it has not named.
func (s *step) addRest() {
	add := func(r *Request) {
		if !r.inStreak && s.rows.find(r) == nil {
			// With a row, one that has departed and come back is added only once.
			member := s.rows.of(r)
			member.schedule(1)
			member.output = 1
			s.members.add(*member)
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
}

// measure sums up the step's work, for its record and for the causes.
func (s *step) measure() {
	k, m, rec, work := &s.engine.streak, &s.members, &s.rec, &s.work
	work.Start, work.End, work.Profiled = s.start, s.end, rec.Profiled
	load := &work.Load
	*load, rec.Outputs = stepmodel.Load{Decoders: k.members.size, Context: k.context}, k.members.size
	for i := range m.others {
		member := &m.others[i]
		r := member.request
		part := cause.Member{Account: &r.causes, Until: s.until(member), Decodes: r.work == spans.PartDecode}
		if part.Decodes {
			part.Context = r.context()
			load.Decoders++
			load.Context += part.Context
		} else {
			part.Chunk = s.measureChunk(member)
			part.Recomputes, part.Continues = r.work == spans.PartRecompute, r.computed > 0
		}
		if member.output > 0 {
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
func (s *step) measureChunk(member *row) stepmodel.Chunk {
	m, rec, r := &s.members, &s.rec, member.request
	chunk := r.nextChunk(member.scheduled)
	m.decodePart = spans.PartDecodeShared
	rec.PrefillTokens += chunk.Tokens
	rec.PrefillAttention += chunk.Attention
	if r.work == spans.PartRecompute {
		rec.RecomputeTokens += chunk.Tokens
	}
	if member.outweighs(&m.heaviest) {
		m.heaviest, m.second = *member, m.heaviest
		s.work.Load.Continues = r.computed > 0
	} else if member.outweighs(&m.second) {
		m.second = *member
	}
	return chunk
}

// outweighs breaks a tie by arrival, so that the order of the calls makes no difference.
func (r *row) outweighs(other *row) bool {
	tied := r.scheduled == other.scheduled && other.request != nil
	return r.scheduled > other.scheduled || tied && r.request.arrived < other.request.arrived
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

func (r *row) share() spans.Share {
	if r.request == nil {
		return spans.Share{}
	}
	return spans.Share{ID: r.request.self.ID, Tokens: r.scheduled}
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
	if r == s.members.heaviest.request {
		key.Heaviest = s.members.second.share()
	}
	if s.rec.Exported {
		key.Span = s.rec.Span
	}
	return key
}
