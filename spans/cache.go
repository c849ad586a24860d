package spans

import "strconv"

// Cache is what a prompt's fingerprint says of the prefix cache. It holds no hash.
type Cache struct {
	// MissedTokens could have been found in a cache, and were not. It is unknown
	// without a fingerprint, or without the engine's count of cached tokens.
	MissedTokens Optional[int]
	// Reason is that of most of them: [ReasonEvicted], [ReasonChanged] or [ReasonOtherReplica].
	Reason Reason
	// AtToken is about where a changed prompt differs, and Part names the message or the like.
	AtToken Optional[int]
	Part    string
	// Replica is the other engine that had computed the tokens.
	Replica string
	// Estimated is true if the tokens were reckoned from text, or from a session's turns.
	Estimated bool

	// SharedWith is the latest of the earlier requests that have the longest prefix in common
	// with this one. SharedTokens is its length, in whole pieces.
	SharedWith   string
	SharedTokens int
}

// Place follows the phrase of the reason, as " in the system message" does. It may be empty.
func (c *Cache) Place() string {
	switch {
	case c.Part != "":
		return " in " + c.Part
	case c.AtToken.Known:
		return " at about token " + strconv.Itoa(c.AtToken.Value)
	case c.Replica != "":
		return " (engine " + c.Replica + ")"
	}
	return ""
}

// SessionID returns the request's session, or else the id of its caller's trace, or else "".
func (r *Request) SessionID() string {
	if r.Session == "" && r.InCallersTrace {
		return r.Span.TraceID.String()
	}
	return r.Session
}
