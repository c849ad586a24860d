package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
)

// A meter splits each step's time among its members, so that their engine times
// add up to the engine's busy time. All members share the floor and any stall
// evenly, decoders share the decoding evenly and the cost of context by their own,
// and each pays for its own prefill.
//
// For the streak it keeps running sums. A member's context there is an offset of
// its own plus the count of steps, since each step adds a token to it.
type meter struct {
	// These are for the step at hand, in nanoseconds.
	perMember, perDecoder, perContextToken float64

	sums meterSums
	// members counts the streak, and offsets sums its members' offsets.
	members, offsets int
}

type meterSums struct {
	steps int
	// even sums what each member pays alike, perOffset what it pays for each token
	// of its offset, and grown what it pays for the tokens that the steps added.
	even, perOffset, grown float64
}

func (m *meter) begin(s *Step, shares *stepmodel.Shares) {
	common, decode, context := shares.Floor+shares.Stall+shares.Unexplained, shares.Decode, shares.Context
	tokens := s.OtherContext + m.offsets + m.members*m.sums.steps
	if tokens == 0 {
		decode, context = decode+context, 0
	}
	if s.OpenDecoders == 0 {
		common, decode = common+decode, 0
	}
	m.perMember = float64(common) / float64(max(s.OpenMembers, 1))
	m.perDecoder = float64(decode) / float64(max(s.OpenDecoders, 1))
	m.perContextToken = float64(context) / float64(max(tokens, 1))
}

func (m *meter) commit() {
	if m.members == 0 {
		// Small sums keep their precision.
		m.sums = meterSums{}
		return
	}
	m.sums.even += m.perMember + m.perDecoder
	m.sums.perOffset += m.perContextToken
	m.sums.grown += m.perContextToken * float64(m.sums.steps)
	m.sums.steps++
}

// A Ticket is what the clocks read when a request joined the streak.
type Ticket struct {
	clock  clock
	sums   meterSums
	offset int
}

// CanJoinStreak reports whether the account has nothing to book but coming steps.
func (a *Account) CanJoinStreak(c *Clocks) bool { return a.reached == c.now && a.reason == NoReason }

// JoinStreak says that the request, which the last step served, is now booked
// with the streak. Nothing may be called on the account until LeaveStreak.
func (a *Account) JoinStreak(c *Clocks, context int, ticket *Ticket) {
	a.stopReading(c)
	m := &c.meter
	*ticket = Ticket{clock: c.running[decoding], sums: m.sums, offset: context - m.sums.steps}
	m.members++
	m.offsets += ticket.offset
	c.readers[decoding]++
}

// LeaveStreak collects the request's share of the steps since it joined.
func (a *Account) LeaveStreak(c *Clocks, ticket *Ticket) {
	m := &c.meter
	m.members--
	m.offsets -= ticket.offset
	c.readers[decoding]--
	now, then := &m.sums, &ticket.sums
	a.engineTime += time.Duration(max(now.even-then.even+float64(ticket.offset)*(now.perOffset-then.perOffset)+now.grown-then.grown, 0))

	passed := c.running[decoding].since(&ticket.clock)
	a.collect(c, &passed, c.now)
	a.atLastOutput = a.spent
	a.read(c)
}
