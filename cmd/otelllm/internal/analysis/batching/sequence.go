package batching

// A Request is what the scheduler needs to know of one.
type Request struct {
	// Prompt counts tokens, of which Cached are found whatever the prefix cache holds.
	Prompt, Cached int
	// Leaf is its place in the tree of prompts. If that is not known, Shared of the cached
	// tokens are taken to be in blocks that others hold too, and so take no more room.
	Leaf   *Node
	Shared int
	// The reply has Tokens, in Outputs steps; both are at least 1. Only speculation
	// makes them differ. MaxTokens is the longest reply allowed, or 0.
	Tokens, Outputs, MaxTokens int
}

func (r *Request) longest() int { return r.Prompt + max(r.Tokens, r.MaxTokens) }

// A Sequence is a request on its way through one [Engine].
type Sequence struct {
	Request
	// These are in the units of [Engine.Complete].
	FirstToken, LastToken, WorstGap float64
	// Found counts the prompt's tokens that were cached when it was first admitted.
	Found int

	// Of its length in tokens, computed are in the KV cache.
	length, computed int
	outputs          int
	decoding         bool
	// leaf is its last node in the cache, and room the tokens that fit in its blocks.
	leaf *nodeCopy
	room int
}

func (s *Sequence) finished() bool { return s.outputs == s.Outputs }

func (s *Sequence) output(at float64) {
	if s.outputs == 0 {
		s.FirstToken = at
	} else if gap := at - s.LastToken; gap > s.WorstGap {
		s.WorstGap = gap
	}
	s.LastToken, s.decoding = at, true
	s.outputs++
	s.length++
	if s.Tokens != s.Outputs {
		// The accepted drafts are spread evenly over the steps.
		s.length = s.Prompt + s.outputs*s.Tokens/s.Outputs
		s.computed = s.length - 1
	}
}
