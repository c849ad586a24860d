package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Suspect is a request that may have had a hand in another's delay.
type Suspect struct {
	ID, Tenant string
}

// A charge is the time that one suspect took.
type charge struct {
	Suspect
	took time.Duration
}

// charges find the suspect that took the most, in constant space: they
// keep the leader and the latest other suspect. So the chunks of one long prompt add
// up, even if each is smaller than an earlier prompt.
type charges struct {
	worst, runnerUp charge
}

func (b *charges) add(c charge) {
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

// A blame is what lay behind one kind of a request's time.
type blame struct {
	kind kind
	charges
	reason spans.Reason
	where  string
}

// blameFor returns the account's blame for a kind. It is valid until the next call.
func (a *Account) blameFor(k kind) *blame {
	for i := range a.blames {
		if a.blames[i].kind == k {
			return &a.blames[i]
		}
	}
	a.blames = append(a.blames, blame{kind: k})
	return &a.blames[len(a.blames)-1]
}

// blameSpell finds who took the given time, of a kind, since the moment reached.
func (a *Account) blameSpell(k kind, took time.Duration) { a.blameSince(a.reached, k, took) }

func (a *Account) blameSince(from time.Duration, k kind, took time.Duration) {
	if s := &a.ledger.spells[k]; took > 0 && len(s.stack) > 0 {
		found := s.largest(from, a.self.ID)
		a.blameFor(k).add(charge{found.Suspect, min(found.took, took)})
	}
}

// blamePiece blames the prefill in a piece on the heaviest other member.
func (a *Account) blamePiece(t *turn, p *piece, took time.Duration) {
	other := t.prefills.worst
	if other.ID == a.self.ID {
		other = t.prefills.runnerUp
	}
	if took > 0 && !p.isPause {
		a.blameFor(prefill).add(charge{other.Suspect, min(scale(other.took, p.length(), t.length()), took)})
	}
}

// A spell is a charge that was spread over a period.
type spell struct {
	charge
	period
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
		spell := &s.stack[i]
		c := charge{spell.Suspect, scale(spell.took, spell.to-since, spell.length())}
		if c.took > most.took && c.ID != self {
			most = c
		}
	}
	return most
}
