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

// blame finds the suspect that took the most from one request, in constant space: it
// keeps the leader and the latest other suspect. So the chunks of one long prompt add
// up, even if each is smaller than an earlier prompt.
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

// A spell is a charge that was spread over a period.
type spell struct {
	charge
	period
}

// since returns the part of the charge that fell after a moment.
func (s *spell) since(at time.Duration) charge {
	return charge{s.Suspect, scale(s.took, max(s.to-at, 0), s.length())}
}

// maxSpells bounds a stack of spells. In random traffic its depth is about the
// logarithm of the number that were added.
const maxSpells = 64

// spells is a monotonic stack: each spell is larger than all later ones. So the
// largest spell since any moment is on it.
type spells struct {
	stack []spell
	// current is the spell that extend adds to.
	current spell
}

// add adds a spell, or the same spell again once it has grown.
func (s *spells) add(latest spell) {
	n := min(len(s.stack), maxSpells-1)
	for n > 0 && s.stack[n-1].took <= latest.took {
		n--
	}
	s.stack = append(s.stack[:n], latest)
}

// extend adds a spell to the one before it, if it is the same one.
func (s *spells) extend(latest spell, same bool) {
	if same {
		latest.from, latest.took = s.current.from, s.current.took+latest.took
	}
	s.current = latest
	s.add(latest)
}

// largest returns the largest charge since a moment, other than a request's own.
func (s *spells) largest(since time.Duration, self string) (most charge) {
	for i := len(s.stack) - 1; i >= 0 && s.stack[i].to > since; i-- {
		c := s.stack[i].since(since)
		if c.took > most.took && c.ID != self {
			most = c
		}
	}
	return most
}
