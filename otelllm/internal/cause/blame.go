package cause

import "time"

// A Suspect is a request that may have had a hand in another's delay.
type Suspect struct {
	ID, Tenant string
}

// A charge is the time that one suspect took.
type charge struct {
	Suspect
	took time.Duration
}

// blame finds the suspect that took the most from one request, in constant space.
// The runner-up is the latest other suspect, so that the chunks of one long prompt
// add up even if each is smaller than an earlier prompt.
type blame struct {
	worst, runnerUp charge
}

func (b *blame) add(c charge) {
	switch {
	case c.took <= 0 || c.ID == "":
	case c.Suspect == b.worst.Suspect:
		b.worst.took += c.took
	case c.Suspect == b.runnerUp.Suspect:
		b.runnerUp.took += c.took
	default:
		b.runnerUp = c
	}
	if b.runnerUp.took > b.worst.took {
		b.worst, b.runnerUp = b.runnerUp, b.worst
	}
}

// A spell is a charge that was spread over the time between two moments.
type spell struct {
	charge
	from, to time.Duration
}

// maxSpells bounds a list of spells. In random traffic it holds about the
// logarithm of the number that were added.
const maxSpells = 64

// spells holds each spell that no later one has matched, oldest first. However
// long ago a moment was, the largest spell since then is among them.
type spells []spell

// add adds a spell, or the same spell again once it has grown.
func (s *spells) add(latest spell) {
	n := min(len(*s), maxSpells-1)
	for n > 0 && (*s)[n-1].took <= latest.took {
		n--
	}
	*s = append((*s)[:n], latest)
}

// largest returns the largest charge since a moment, other than a request's own.
// A spell that began earlier counts in proportion.
func (s spells) largest(since time.Duration, self string) (most charge) {
	for i := len(s) - 1; i >= 0 && s[i].to > since; i-- {
		c := s[i].charge
		if s[i].from < since {
			c.took = scale(c.took, s[i].to-since, s[i].to-s[i].from)
		}
		if c.took > most.took && c.ID != self {
			most = c
		}
	}
	return most
}

// holders is the history of who held the most of something.
type holders struct {
	spells
	current spell
}

// hold notes who held the most between two moments. same says whether that goes
// on with the spell before.
func (h *holders) hold(who Suspect, same bool, from, to time.Duration) {
	if !same || h.current.to != from {
		h.current = spell{from: from}
	}
	h.current.Suspect, h.current.to, h.current.took = who, to, to-h.current.from
	h.add(h.current)
}

// scale returns d times part over whole, for a part no larger than the whole.
func scale(d, part, whole time.Duration) time.Duration {
	return min(time.Duration(float64(d)*float64(part)/float64(whole)), d)
}
