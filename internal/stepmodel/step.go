package stepmodel

import "time"

// A Chunk is some prefill: its tokens, and those times the mean context that they
// attend to.
type Chunk struct {
	Tokens, Attention int
}

// A Load is what a step contains.
type Load struct {
	// DecodeTokens counts the decoders' tokens, with their drafts, and Context sums
	// their contexts. Decoders may be left at zero if each has one token.
	Decoders, DecodeTokens, Context int
	Prefill                         Chunk
	// Continues is true if the largest chunk is not the first of its prompt.
	Continues bool
}

// Tokens is the size of the step.
func (l *Load) Tokens() int { return l.DecodeTokens + l.Prefill.Tokens }

func (l *Load) prefills() bool { return l.Prefill.Tokens > 0 }

// kind is 1 for a step with prefill, and 0 for one without.
func (l *Load) kind() int { return min(l.Prefill.Tokens, 1) }

// pairs counts the pairs of tokens that all of the step's attention relates.
func (l *Load) pairs() int { return l.Context + l.Prefill.Attention }

// A Step is a load and its time.
type Step struct {
	Load
	// Took runs to the step's end, from its start or from the end of the step before
	// it, whichever is later. Pause is the time before that in which the engine had
	// work but ran no step.
	Pause, Took time.Duration
	// Disturbed is true if something else than the load is known to have taken time.
	Disturbed bool

	// number is how many steps the model had seen with it.
	number int
}

func (s *Step) time() float64 { return float64(s.Pause + s.Took) }

// Shares divide a step's time, with its pause, and add up to it.
type Shares struct {
	// Floor is what a step of one decoder takes, apart from its context. Decode is
	// what the other decoders add.
	Floor, Decode, Context, Prefill time.Duration
	// These are the excess over what the load explains. It is Unexplained until the
	// model is ready.
	Stall, Slowdown, Unexplained time.Duration
}

// Work is the time that the load explains.
func (s *Shares) Work() time.Duration { return s.Floor + s.Decode + s.Context + s.Prefill }

// Excess is the rest.
func (s *Shares) Excess() time.Duration { return s.Stall + s.Slowdown + s.Unexplained }

// Cut moves a pause out of the shares. An ordinary pause is part of the floor, and a
// longer one is first of all the excess.
func (s *Shares) Cut(pause time.Duration, into *Shares) {
	*into = Shares{}
	take := func(share *time.Duration) time.Duration {
		taken := min(*share, pause)
		*share, pause = *share-taken, pause-taken
		return taken
	}
	if pause > s.Floor {
		into.Stall, into.Slowdown, into.Unexplained = take(&s.Stall), take(&s.Slowdown), take(&s.Unexplained)
	}
	into.Floor = take(&s.Floor) + take(&s.Decode) + take(&s.Context) + take(&s.Prefill)
}

// Shrink takes some time out of the work, in proportion, and only then out of the excess.
func (s *Shares) Shrink(by time.Duration) {
	work := s.Work()
	s.setWork(max(work-by, 0))
	s.Cut(max(by-work, 0), new(Shares))
}

// total and base are the work in nanoseconds, with the prefill and without.
func (s *Shares) total() float64 { return float64(s.Work()) }
func (s *Shares) base() float64  { return float64(s.Work() - s.Prefill) }

// setWork changes the work, and keeps its proportions.
func (s *Shares) setWork(work time.Duration) {
	scale := float64(work) / max(s.total(), 1)
	s.Prefill = min(duration(float64(s.Prefill)*scale), work)
	s.Decode = min(duration(float64(s.Decode)*scale), work-s.Prefill)
	s.Context = min(duration(float64(s.Context)*scale), work-s.Prefill-s.Decode)
	s.Floor = work - s.Prefill - s.Decode - s.Context
}

// duration converts a time that may be an absurd load's, so that a few can still be added up.
func duration(nanoseconds float64) time.Duration {
	if nanoseconds > 1<<60 {
		return 1 << 60
	}
	return time.Duration(nanoseconds)
}
