package spans

import "time"

// A Period is a stretch of time. An end that is zero is not known, and sets no limit.
type Period struct{ Start, End time.Time }

// Cover widens the period to take in another.
func (p *Period) Cover(start, end time.Time) {
	p.Start, p.End = Earlier(p.Start, start), Later(p.End, end)
}

// Overlaps reports whether the period has a moment in common with another.
func (p Period) Overlaps(start, end time.Time) bool {
	return !end.Before(p.Start) && (p.End.IsZero() || !start.After(p.End))
}

// Earlier returns the earlier of two moments, of which a zero one is not known.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two moments.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
