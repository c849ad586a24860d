package otelllm

import (
	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/spans"
)

// A batch is what a step's rows add up to. It is worked out at the step's end.
type batch struct {
	// others lists the members that are not in the streak.
	others []member
	// scheduled sums the tokens of all the members.
	scheduled int
	// prefills is true if any member prefills or recomputes, even with no tokens.
	prefills bool
	// heaviest is the member with the most such tokens in this step.
	heaviest *Request
	// view is the step as the causes see it.
	view cause.Step
}

type member struct {
	request           *Request
	scheduled, output int
	service           cause.Service
}

// measure sums up the step, once the streak has sifted its members.
func (s *step) measure(k *streak) {
	b, rec := &s.batch, &s.rec
	b.prefills, b.heaviest = false, nil
	b.view = cause.Step{}
	view, inStreak := &b.view, len(k.members)
	view.Members, view.OpenMembers, view.Decoders, view.OpenDecoders = len(s.rows.list), inStreak, inStreak, inStreak
	rec.ContextTokens, rec.Outputs = k.context, inStreak

	for i := range b.others {
		m := &b.others[i]
		r, open := m.request, 0
		if !r.life.Done() {
			open = 1
		}
		view.OpenMembers += open
		if m.output > 0 {
			rec.Outputs++
		}
		if r.budget.Work() != spans.PartDecode {
			s.addPrefill(m)
			continue
		}
		m.service.Decodes, m.service.Context = true, r.context()
		rec.ContextTokens += m.service.Context
		view.Decoders++
		view.OpenDecoders += open
		view.OtherContext += open * m.service.Context
	}
	rec.BatchSize, rec.DecodeTokens = view.Members, b.scheduled-rec.PrefillTokens
	rec.Heaviest = shareOf(&view.Heaviest)
	view.Load.DecodeTokens, view.Load.Context = max(rec.DecodeTokens, view.Decoders), rec.ContextTokens
	view.Load.Prefill = stepmodel.Chunk{Tokens: rec.PrefillTokens, Attention: rec.PrefillAttention}
}

// context returns the length of a request's context, without the tokens that it has
// yet to collect from the streak.
func (r *Request) context() int {
	log := &r.outputs
	prompt := log.Prompt()
	if prompt == 0 {
		prompt = log.Reused() + r.steps.PrefillTokens()
	}
	return prompt + log.Prior() + log.Tokens()
}

// maxAttention keeps the sum over a step's chunks within an int, whatever their sizes.
const maxAttention = 1 << 48

// addPrefill counts a member's chunk of prefill or recompute.
func (s *step) addPrefill(m *member) {
	b, rec, r, tokens := &s.batch, &s.rec, m.request, m.scheduled
	recomputes := r.budget.Work() == spans.PartRecompute
	before := max(r.outputs.Reused(), r.steps.Recovered()) + r.steps.Computed()
	attention := int(min(float64(tokens)*float64(before+tokens/2), maxAttention))
	chunk := cause.Prefiller{Suspect: r.about.Suspect, Chunk: stepmodel.Chunk{Tokens: tokens, Attention: attention}}
	m.service.Prefill, m.service.Recomputes = chunk, recomputes

	b.prefills = true
	rec.PrefillTokens += tokens
	rec.PrefillAttention += attention
	if recomputes {
		rec.RecomputeTokens += tokens
	}
	if view := &b.view; tokens > view.Heaviest.Chunk.Tokens {
		view.Heaviest, view.Second, b.heaviest = chunk, view.Heaviest, r
		view.Load.Continues = r.steps.Computed() > 0
	} else if tokens > view.Second.Chunk.Tokens {
		view.Second = chunk
	}
	r.steps.Compute(tokens)
	if r.life.Done() {
		return
	}
	if !recomputes {
		r.steps.CountPrefill(tokens, 0)
	}
	if r.outputs.Outputs() == 0 {
		r.steps.CountPrefill(0, 1)
	}
}

func shareOf(p *cause.Prefiller) spans.Share { return spans.Share{ID: p.ID, Tokens: p.Chunk.Tokens} }

// keyStep describes the step as a member saw it, with the heaviest of the others.
func (s *step) keyStep(r *Request) spans.KeyStep {
	key := spans.KeyStep{
		Number:        s.rec.Number,
		Duration:      s.end - s.start,
		BatchSize:     s.rec.BatchSize,
		PrefillTokens: s.rec.PrefillTokens,
		Heaviest:      s.rec.Heaviest,
	}
	if r == s.batch.heaviest {
		key.Heaviest = shareOf(&s.batch.view.Second)
	}
	if s.rec.Exported {
		key.Span = s.rec.Span
	}
	return key
}

// holders finds who holds the most of what waiting requests lack. That takes a pass
// over a step's members, so the larger the batch, the longer an answer is kept.
type holders struct {
	slots, kv cause.Suspect
	// dueAt is the number of the step that looks again.
	dueAt    int64
	byTenant map[string]int
}

// membersPerStep is how many members a step looks at, on average.
const membersPerStep = 8

// find returns the oldest member of the tenant with the most members, and the member
// with the longest context.
func (h *holders) find(s *step) (slots, kv cause.Suspect) {
	members := s.rows.list
	if s.rec.Number < h.dueAt || len(members) == 0 {
		return h.slots, h.kv
	}
	h.dueAt = s.rec.Number + int64(len(members)/membersPerStep)
	if clear(h.byTenant); h.byTenant == nil {
		h.byTenant = map[string]int{}
	}
	largest, largestContext, tenant := members[0].request, 0, h.slots.Tenant
	for i := range members {
		r := members[i].request
		if context := r.context() + r.engine.streak.tokensOf(r); context > largestContext {
			largest, largestContext = r, context
		}
		if h.byTenant[r.about.Tenant]++; h.byTenant[r.about.Tenant] > h.byTenant[tenant] {
			tenant = r.about.Tenant
		}
	}
	var oldest *Request
	for i := range members {
		if r := members[i].request; r.about.Tenant == tenant && (oldest == nil || r.times.Arrived() < oldest.times.Arrived()) {
			oldest = r
		}
	}
	h.slots, h.kv = oldest.about.Suspect, largest.about.Suspect
	return h.slots, h.kv
}
