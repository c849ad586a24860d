package events

// A plain line or row is right at a glance, and is spared the checker, whose reflection
// would take a twentieth of ingest's time. A negative count sets the high bits too.
type plain interface{ isPlain() bool }

func (q *Queued) isPlain() bool { return q.ID != "" }

func (a *Arrive) isPlain() bool {
	return a.ID != "" && uint(a.PromptTokens|a.MaxTokens|a.N|a.Index|a.PriorTokens|a.BodyBytes) <= maxCount
}

func (s *Step) isPlain() bool {
	for i := range s.Requests {
		if !s.Requests[i].isPlain() {
			return false
		}
	}
	counts := s.Decoding | bitsOf(s.PrefixQueries, s.PrefixHits, s.ExternalQueries, s.ExternalHits, s.MediaQueries, s.MediaHits, s.Swapped)
	usual := s.Limit == "" && s.SwapUsage == nil && s.Phases == nil && s.Operators == nil
	return usual && uint(counts) <= maxCount && (s.KVUsage == nil || *s.KVUsage >= 0 && *s.KVUsage <= 1)
}

func (r *Row) isPlain() bool {
	counts := r.Scheduled | r.New | r.Draft | r.Accepted | bitsOf(r.Cached)
	return r.ID != "" && r.Transferred == nil && uint(counts) <= maxCount && (r.Finish == "" || r.Finish == FinishStop || r.Finish == FinishLength)
}

func bitsOf(counts ...*int) (bits int) {
	for _, count := range counts {
		if count != nil {
			bits |= *count
		}
	}
	return bits
}
