package cause

import (
	"slices"
	"time"
)

// This file finds, among a server's other requests, those that held one up. It
// needs the server's lock, and its moments are the server's.

const (
	// A prompt of fewer uncached tokens is itself held up by whatever made a gap.
	leastTokens = 32
	// maxSuspects bounds the open requests that are searched.
	maxSuspects = 4096
)

// prefill is when the request was, or until now may have been, at work on its prompt.
func (v *Visit) prefill(now time.Duration) period {
	switch {
	case v.spoke:
		return period{v.began, v.firstToken}
	case v.left:
		return period{v.began, v.stay.to}
	}
	return period{v.began, now}
}

// culprit returns the other request with the largest prompt, of those whose prefill
// took at least so much of a period, or nil.
func (t *trial) culprit(during period, least time.Duration) (largest *Visit) {
	if t.suspects == nil {
		// On a server that runs one request at a time, those without an output are queued.
		othersRun := t.queueing != OneSlotByDefault || t.model.peak > 1
		others := slices.Concat(t.server.prefills, t.server.open[:min(len(t.server.open), maxSuspects)])
		t.suspects = slices.DeleteFunc(others, func(s *Visit) bool {
			ran := s.spoke || s.running && othersRun
			return s == t.Visit || s.model != t.model || !ran || s.size < leastTokens || s.prefill(t.now).to <= t.stay.from
		})
	}
	for _, s := range t.suspects {
		if s.prefill(t.now).overlap(during) >= least && (largest == nil || s.size > largest.size) {
			largest = s
		}
	}
	return largest
}

// predecessor returns the request that ended last before a moment, of those that
// the visit can have waited behind, or nil.
func (v *Visit) predecessor(before time.Duration) (last *Visit) {
	for _, s := range v.server.ended {
		// Requests that are sent together reach the server in any order.
		ahead := s.model == v.model && s.stay.from < v.stay.from+UnusualExcess
		if ahead && v.stay.from < s.stay.to && s.stay.to <= before && (last == nil || s.stay.to > last.stay.to) {
			last = s
		}
	}
	return last
}

// slotWait returns how long the visit waited for a slot, and whose slot it got. The
// sign of such a wait is that it ended when another request did.
func (t *trial) slotWait() charge {
	v, now := t.Visit, t.now
	crowded := max(v.ahead, 1) >= v.model.peak
	switch {
	case v.queueing == SpareSlots:
	case t.split:
		wait := v.began - v.stay.from
		if wait < UnusualExcess/2 || v.queueing == AnyQueueing && !crowded {
			break
		}
		// The server's durations leave out some of its time, so they place the start roughly.
		slack := max(UnusualExcess, wait/5)
		if s := v.predecessor(v.began + UnusualExcess); s != nil && s.stay.to >= v.began-slack {
			return charge{s.Suspect, wait}
		}
	case v.spoke:
		first := v.firstToken
		if !crowded || first-v.stay.from < UnusualExcess/2 || v.queueing != OneSlotByDefault && v.model.peak > 1 {
			break
		}
		// The next request's output may overtake the last bytes of the one before.
		s := v.predecessor(first + UnusualExcess/5)
		if s != nil && (v.queueing == OneSlotByDefault || first-s.stay.to <= (first-v.stay.from)/4) {
			return charge{s.Suspect, min(s.stay.to, first) - v.stay.from}
		}
	case v.queueing == OneSlotByDefault && t.tokens > 0:
		return v.unstreamedSlotWait(t.tokens, now)
	case v.queueing == OneSlotByDefault && v.model.peak <= 1 && now-v.stay.from >= UnusualExcess:
		// It has ended with nothing, while an earlier one still has the slot.
		for _, other := range v.server.open {
			if other.model == v.model && other.stay.from < v.stay.from && (other.streaming || v.model.oneByOne) {
				return charge{other.Suspect, now - v.stay.from}
			}
		}
	}
	return charge{}
}

// unstreamedSlotWait is slotWait for a reply that shows only its end and its tokens.
func (v *Visit) unstreamedSlotWait(tokens int, now time.Duration) charge {
	m := v.model
	overtaken := func(other *Visit) bool { return other.model == m && other.stay.from < v.stay.from-UnusualExcess }
	if now-v.stay.from > UnusualExcess && slices.ContainsFunc(v.server.open, overtaken) {
		m.ranAtOnce(2, now)
	}
	s := v.predecessor(now)
	if s == nil {
		m.notePace(now-v.stay.from, tokens)
		return charge{}
	}
	wait, turn := s.stay.to-v.stay.from, now-s.stay.to
	needed := time.Duration(tokens) * m.pace
	// Beside its predecessor, it would have taken about as long for each token.
	excess := now - v.stay.from - time.Duration(tokens)*s.perToken
	switch {
	case m.peak > 1:
		return charge{}
	case s.perToken > 0 && 2*excess >= max(min(wait, turn), UnusualExcess) && 8*turn >= needed:
		m.notePace(turn, tokens) // until now it may have included the model's load
	case !m.oneByOne || 2*turn < needed:
		m.oneByOne = false
		return charge{}
	}
	return charge{s.Suspect, wait}
}

func (m *model) notePace(took time.Duration, tokens int) {
	if pace := took / time.Duration(max(tokens, 1)); tokens > 2 && pace > 0 && (m.pace == 0 || pace < m.pace) {
		m.pace = pace
	}
}
