package spans

import "slices"

// Clone returns a copy that shares nothing with r but its Engine, which never
// changes.
func (r *Request) Clone() *Request {
	c := *r
	c.Aliases = slices.Clone(r.Aliases)
	c.Causes = slices.Clone(r.Causes)
	c.Evictions = slices.Clone(r.Evictions)
	c.Stages = slices.Clone(r.Stages)
	c.Steps = slices.Clone(r.Steps)
	c.Verdict.Missed = slices.Clone(r.Verdict.Missed)
	c.Tally.Gaps = slices.Clone(r.Tally.Gaps)
	return &c
}

// Clone returns a copy that shares nothing with s but its Engine, which never
// changes.
func (s *Step) Clone() *Step {
	c := *s
	c.Phases = slices.Clone(s.Phases)
	c.Operators = slices.Clone(s.Operators)
	c.Speculation.AcceptedAt = slices.Clone(s.Speculation.AcceptedAt)
	c.Tally.Gaps = slices.Clone(s.Tally.Gaps)
	return &c
}
