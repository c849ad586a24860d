package events

import (
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

func (i *Instant) check(c *checker) { c.ownTime("t", i.T) }

func (a *About) check(c *checker) {
	a.Instant.check(c)
	c.require("id", a.ID != "")
}

func (e *Engine) check(c *checker) {
	if e.Format < 1 || e.Format > Format {
		c.note("unknown format version %d: this release reads versions 1 to %d", e.Format, Format)
		c.ruined = true
	}
	c.format = e.Format
	dropIfFormat1(c, &e.Engine2)
	c.require("model", e.Model != "")
	switch e.Role {
	case "", RoleScheduler:
	case RoleFrontend, RoleWorker:
		c.require("group", e.Group != "")
	default:
		c.note(`field "role" is %.40q, not %q, %q or %q`, e.Role, RoleScheduler, RoleFrontend, RoleWorker)
		c.ruined = true
	}
	if !c.validTime("t", e.T) {
		e.T = 0
	}
	if e.WallOrigin != nil && !c.validTime("wall_origin", *e.WallOrigin) {
		e.WallOrigin = nil
	}
	c.count("max_model_len", &e.MaxModelLen)
	c.count("block_size", &e.BlockSize)
	c.count("num_blocks", &e.NumBlocks)
	c.count("max_num_seqs", &e.MaxNumSeqs)
	c.count("max_num_batched_tokens", &e.MaxNumBatchedTokens)
	c.count("max_loras", &e.MaxLoRAs)
	c.count("num_spec_tokens", &e.NumSpecTokens)
	c.optionalCount("rank", &e.Rank)
}

func (s *Status) check(c *checker) {
	s.Instant.check(c)
	c.share("kv_usage", &s.KVUsage)
}

func (l *Lost) check(c *checker) {
	l.Instant.check(c)
	c.count("lines", &l.Lines)
}

func (r *Recap) check(c *checker) {
	c.count("lines", &r.Lines)
	c.count("missing", &r.Missing)
}

func (s *Sequence) check(c *checker) {
	dropIfFormat1(c, &s.Sequence2)
	c.require("id", s.ID != "")
	c.optionalCount("prompt_tokens", &s.PromptTokens)
	c.count("max_tokens", &s.MaxTokens)
	c.count("n", &s.N)
	c.count("prior_tokens", &s.PriorTokens)
	c.count("body_bytes", &s.BodyBytes)
}

func (a *Arrive) check(c *checker) {
	a.Instant.check(c)
	a.Sequence.check(c)
}

func (w *Waiting) check(c *checker) {
	w.About.check(c)
	checkCause(c, &w.Cause)
}

func checkCause(c *checker, cause *string) {
	given := spans.Cause(*cause)
	measured := given == spans.CauseOwn || given == spans.CauseStall || given == spans.CauseFrontend
	if given != "" && (measured || !slices.Contains(spans.Causes(), given)) {
		c.note(`field "cause" is %.40q, which is not a reason to wait`, *cause)
		*cause = ""
	}
}

func (o *Output) check(c *checker) {
	o.About.check(c)
	c.optionalCount("new", &o.New)
}

func (s *Stage) check(c *checker) {
	c.require("id", s.ID != "")
	c.require("name", s.Name != "")
	c.interval(s.Start, s.End)
}

func (u *Update) check(c *checker) {
	u.About.check(c)
	c.count("prompt_tokens", &u.PromptTokens)
	c.optionalCount("cached", &u.Cached)
	c.optionalCount("output_tokens", &u.OutputTokens)
	c.count("missed_tokens", &u.MissedTokens)
	c.count("hidden_tokens", &u.HiddenTokens)
	c.near("t_queued", &u.Queued, u.T, maxPast)
	c.near("t_scheduled", &u.Scheduled, u.T, maxPast)
	c.near("t_first_token", &u.FirstToken, u.T, maxPast)
	c.near("t_last_token", &u.LastToken, u.T, maxPast)
	c.duration("model_load", &u.ModelLoad)
}

func (e *End) check(c *checker) {
	dropIfFormat1(c, &e.End2)
	e.About.check(c)
	if !c.finish(&e.Finish) && e.Type == TypeFinish {
		e.Type = TypeEnd // it has ended, and how is not known
	}
	c.near("t_finish", &e.Finished, e.T, maxPast)
	c.optionalCount("output_tokens", &e.OutputTokens)
}

func (r *Restate) check(c *checker) {
	c.require("requests", r.Requests != nil)
	r.Instant.check(c)
	if !r.ByIngest { // ingest splits a long list in a stream of any format
		dropIfFormat1(c, &r.Restate2)
	}
	sift(c, "requests", &r.Requests, func(s *OpenSequence, c *checker) {
		dropIfFormat1(c, &s.OpenSequence2)
		s.check(c)
		c.near("t_arrive", &s.Arrived, r.T, maxPast)
		c.near("t_queued", &s.Queued, r.T, maxPast)
		c.near("t_scheduled", &s.Scheduled, r.T, maxPast)
		c.count("generated", &s.Generated)
		checkCause(c, &s.Cause)
	})
}

func (s *Step) check(c *checker) {
	dropIfFormat1(c, &s.Step2)
	c.interval(s.Start, s.End)
	c.optionalCount("running", &s.Running)
	c.optionalCount("waiting", &s.Waiting)
	c.share("kv_usage", &s.KVUsage)
	c.lookups("prefix_queries", "prefix_hits", &s.PrefixQueries, &s.PrefixHits)
	c.count("decoding", &s.Decoding)
	c.lookups("external_queries", "external_hits", &s.ExternalQueries, &s.ExternalHits)
	c.lookups("mm_queries", "mm_hits", &s.MediaQueries, &s.MediaHits)
	c.optionalCount("swapped", &s.Swapped)
	c.share("swap_usage", &s.SwapUsage)
	sift(c, "requests", &s.Requests, (*Row).check)
	s.checkWithin(c, s.End, s.End-s.Start+maxAhead)
}

func (r *Row) check(c *checker) {
	// A negative count sets the high bits too. This spares most rows the calls below.
	if r.ID != "" && r.Cached == nil && r.Finish == "" && r.Row2 == (Row2{}) && uint(r.Scheduled|r.New|r.Draft|r.Accepted) <= maxCount {
		return
	}
	dropIfFormat1(c, &r.Row2)
	c.require("id", r.ID != "")
	c.finish(&r.Finish)
	c.count("scheduled", &r.Scheduled)
	c.optionalCount("cached", &r.Cached)
	c.count("new", &r.New)
	if !c.count("draft", &r.Draft) || !c.count("accepted", &r.Accepted) {
		r.Draft, r.Accepted = 0, 0
	}
	c.optionalCount("transferred", &r.Transferred)
}

// checkWithin checks what happened in the given length of time before end.
func (in *Inside) checkWithin(c *checker, end, length Seconds) {
	if len(in.Phases)+len(in.Operators) == 0 {
		return
	}
	sift(c, "phases", &in.Phases, func(p *Phase, c *checker) {
		c.near("t_start", &p.Start, end, length)
		c.near("t_end", &p.End, end, length)
		c.require("name", p.Name != "")
		c.require("t_start", p.Start != nil)
		c.require("t_end", p.End != nil)
		c.optionalCount("rank", &p.Rank)
	})
	sift(c, "operators", &in.Operators, func(o *Operator, c *checker) {
		c.require("name", o.Name != "")
		c.require("seconds", o.Seconds != nil && c.duration("seconds", o.Seconds))
	})
}

func (w *Work) check(c *checker) {
	w.Instant.check(c)
	c.require("step", w.Step != nil)
	w.checkWithin(c, w.T, maxPast)
}
