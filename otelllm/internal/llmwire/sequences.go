package llmwire

import (
	"cmp"
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

// Sequences returns the choices as the n sequences that were asked for: at least one and at
// most n, with the reply's usage shared out among them. A request with several prompts has
// n choices for each; those with the same index modulo n make one sequence.
func (r *Reply) Sequences(n int) []Choice {
	sequences := make([]Choice, max(min(len(r.Choices), n), 1))
	for i, c := range r.Choices[copy(sequences, r.Choices):] {
		sequences[i%len(sequences)].merge(c)
	}
	// The tokens that were counted for all are shared out by chunks.
	tokensLeft, chunksLeft := r.Usage.Output, 0
	for _, s := range sequences {
		chunksLeft += max(s.Chunks, 1)
	}
	for i := range sequences {
		s := &sequences[i]
		share := int(int64(tokensLeft) * int64(max(s.Chunks, 1)) / int64(chunksLeft))
		tokensLeft, chunksLeft = tokensLeft-share, chunksLeft-max(s.Chunks, 1)
		// An only choice has all the reply's usage, which may have come after its timings.
		if own := s.Usage; own == (Usage{}) || len(r.Choices) == 1 {
			s.Estimated, s.Usage = share > 0 && len(sequences) > 1, Usage{
				// Unstreamed, llama.cpp reports on the first choice alone.
				Prompt:    max(own.Prompt, cmp.Or(r.Usage.Prompt, sequences[0].Usage.Prompt)),
				Cached:    cmp.Or(own.Cached, r.Usage.Cached),
				Output:    max(own.Output, share),
				Reasoning: max(own.Reasoning, r.Usage.Reasoning*share/max(r.Usage.Output, 1)),
			}
		}
		s.Timings = cmp.Or(s.Timings, r.Timings)
		// A stream that is cut short may have left a count from its start.
		if s.Chunks > s.Usage.Output && (s.Usage.Output == 0 || s.Finish == "") {
			s.Usage.Output, s.Estimated = s.Chunks, true
		}
		switch {
		case s.Chunks == 0, r.sawReasoning:
		case s.Usage.Reasoning > 0:
			// Each chunk held a token, be it of a summary or of reasoning sent as content.
			s.Hidden = max(min(s.Usage.Reasoning, s.Usage.Output-s.Chunks), 0)
		case r.reasoned:
			s.Hidden = s.Usage.Output
		}
	}
	return sequences
}

// byGravity has the ways in which a choice can end, the last being that it has not.
var byGravity = []spans.Outcome{spans.Stop, spans.Length, spans.Abort, spans.Error, ""}

// merge adds another prompt's choice to c.
func (c *Choice) merge(other Choice) {
	c.Chunks += other.Chunks
	c.Usage.Prompt += other.Usage.Prompt
	c.Usage.Cached.Value += other.Usage.Cached.Value
	c.Usage.Output += other.Usage.Output
	if slices.Index(byGravity, other.Finish) > slices.Index(byGravity, c.Finish) {
		c.Finish, c.Reason = other.Finish, other.Reason
	}
}
