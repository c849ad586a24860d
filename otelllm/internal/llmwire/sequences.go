package llmwire

import "cmp"

// A Sequence is what a reply says of one of the n sequences that were asked for.
type Sequence struct {
	Choice
	// Estimated is set if Usage.Output is inferred from the chunks.
	Estimated bool
	// Hidden is the part of Usage.Output that came before the first chunk, and was
	// never sent. It is all of it if the server does not say how much that was.
	Hidden int
}

// Sequences returns the reply's sequences, at least one and at most n, with the
// reply's usage shared out among them. A request with several prompts has n
// choices for each; those with the same index modulo n make one sequence.
func (r *Reply) Sequences(n int) []Sequence {
	sequences := make([]Sequence, max(min(len(r.Choices), n), 1))
	for i, c := range r.Choices {
		if s := &sequences[i%len(sequences)]; i < len(sequences) {
			s.Choice = c
		} else {
			s.merge(c)
		}
	}

	tokensLeft, weightLeft := r.Usage.Output, 0
	for _, s := range sequences {
		weightLeft += s.weight()
	}
	for i := range sequences {
		s := &sequences[i]
		share := int(int64(tokensLeft) * int64(s.weight()) / int64(weightLeft))
		tokensLeft, weightLeft = tokensLeft-share, weightLeft-s.weight()
		if s.Usage == (Usage{}) {
			s.Usage = r.Usage
			// Unstreamed, llama.cpp reports on the first choice alone.
			s.Usage.Prompt = cmp.Or(r.Usage.Prompt, sequences[0].Usage.Prompt)
			s.Usage.Output, s.Estimated = share, share > 0 && len(sequences) > 1
			s.Usage.Reasoning = r.Usage.Reasoning * share / max(r.Usage.Output, 1)
		}
		if len(r.Choices) == 1 {
			// The reply's usage is then this choice's, and may have come after its timings.
			s.Usage.Prompt, s.Usage.Output = max(s.Usage.Prompt, r.Usage.Prompt), max(s.Usage.Output, r.Usage.Output)
			s.Usage.Reasoning = max(s.Usage.Reasoning, r.Usage.Reasoning)
			if !s.Usage.CacheKnown {
				s.Usage.Cached, s.Usage.CacheKnown = r.Usage.Cached, r.Usage.CacheKnown
			}
		}
		s.Timings = cmp.Or(s.Timings, r.Timings)
		// A stream that is cut short may have left a count from its start.
		if s.Usage.Output == 0 && s.Chunks > 0 || s.Finish == Unfinished && s.Chunks > s.Usage.Output {
			s.Usage.Output, s.Estimated = s.Chunks, true
		}
		s.Hidden = r.hidden(s)
	}
	return sequences
}

func (r *Reply) hidden(s *Sequence) int {
	switch {
	case s.Chunks == 0, r.sawReasoning:
		return 0
	case s.Usage.Reasoning > 0:
		// Each chunk held a token, be it of a summary or of reasoning sent as content.
		return max(min(s.Usage.Reasoning, s.Usage.Output-s.Chunks), 0)
	case r.reasoned:
		return s.Usage.Output
	}
	return 0
}

// weight is the choice's claim on the tokens that were counted for all.
func (c *Choice) weight() int { return max(c.Chunks, 1) }

// merge adds another prompt's choice to c.
func (c *Choice) merge(other Choice) {
	c.Chunks += other.Chunks
	c.Usage.Prompt += other.Usage.Prompt
	c.Usage.Cached += other.Usage.Cached
	c.Usage.Output += other.Usage.Output
	if c.Finish == Unfinished || other.Finish == Unfinished {
		c.Finish, c.Reason = Unfinished, ""
	} else if other.Finish > c.Finish {
		c.Finish, c.Reason = other.Finish, other.Reason
	}
}
