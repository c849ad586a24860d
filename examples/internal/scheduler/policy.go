package scheduler

import "slices"

// A plan is what one step will do. Its slices are reused by the next.
type plan struct {
	batch     []work
	preempted []*Sequence
	outputs   []work
	budget    int // tokens left
}

// work is one sequence's part in a step.
type work struct {
	seq      *Sequence
	tokens   int
	decodes  bool // it computes one token, and puts out the next
	admitted bool // it was waiting until now
	cached   int  // if admitted, the tokens found in the prefix cache
}

// schedule plans the next step, first come first served. There is no prefill or
// decode phase: each sequence is given the tokens that it lacks, as far as the
// budget goes, which cuts a long prompt into chunks.
func (s *Scheduler) schedule() *plan {
	p := &s.plan
	*p = plan{batch: p.batch[:0], preempted: p.preempted[:0], outputs: p.outputs[:0], budget: s.config.MaxBatchTokens}
	s.continueRunning(p)
	if len(p.preempted) == 0 { // or a newcomer would take the room just made
		s.admitWaiting(p)
	}
	return p
}

func (s *Scheduler) continueRunning(p *plan) {
	for i := 0; i < len(s.running) && p.budget > 0; i++ {
		seq := s.running[i]
		tokens := min(seq.length()-seq.computed, p.budget)
		for !s.cache.grow(&seq.held, seq.computed+tokens) {
			if s.preemptYoungest(p) == seq {
				return
			}
		}
		p.add(work{seq: seq, tokens: tokens, decodes: seq.length()-seq.computed == 1})
	}
}

// preemptYoungest frees a sequence's blocks. It will have to compute them again.
func (s *Scheduler) preemptYoungest(p *plan) *Sequence {
	seq := s.running[len(s.running)-1]
	s.running = s.running[:len(s.running)-1]
	s.cache.release(&seq.held)
	seq.computed = 0
	s.waiting = slices.Insert(s.waiting, 0, seq)
	p.preempted = append(p.preempted, seq)
	return seq
}

func (s *Scheduler) admitWaiting(p *plan) {
	for len(s.waiting) > 0 && len(s.running) < s.config.MaxSequences && p.budget > 0 {
		seq := s.waiting[0]
		// The last token is computed even if it is cached: its logits give the next.
		reusable := min(len(seq.BlockHashes), (seq.length()-1)/s.config.BlockTokens)
		cached := s.cache.reuse(&seq.held, seq.BlockHashes[:reusable])
		// Room for the whole prompt, lest it be evicted for its own next chunk.
		if !s.cache.grow(&seq.held, seq.length()) {
			s.cache.release(&seq.held)
			return
		}
		seq.computed = cached
		s.waiting = s.waiting[1:]
		s.running = append(s.running, seq)
		p.add(work{seq: seq, tokens: min(seq.length()-cached, p.budget), admitted: true, cached: cached})
	}
}

func (p *plan) add(w work) {
	p.batch = append(p.batch, w)
	p.budget -= w.tokens
}

// advance records that p was computed, and returns the work that gained a token.
func (s *Scheduler) advance(p *plan) []work {
	for _, w := range p.batch {
		seq := w.seq
		seq.computed += w.tokens
		s.cache.publish(&seq.held, seq.BlockHashes, seq.computed)
		if seq.computed < seq.length() {
			continue // more of its prompt is to come
		}
		seq.generated++
		p.outputs = append(p.outputs, w)
		if seq.finished() {
			s.cache.release(&seq.held)
		}
	}
	return p.outputs
}

// retire forgets the sequences that have finished or been cancelled.
func (s *Scheduler) retire() {
	over := func(seq *Sequence) bool {
		if !seq.finished() && !seq.cancelled.Load() {
			return false
		}
		if !seq.finished() {
			seq.Request.Abort() // or the next steps would take it to decode on
		}
		s.cache.release(&seq.held)
		return true
	}
	s.running = slices.DeleteFunc(s.running, over)
	s.waiting = slices.DeleteFunc(s.waiting, over)
}
