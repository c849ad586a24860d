package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// A standing is where a request stood during a step.
type standing uint8

const (
	// decoding is a member that is past its prefill.
	decoding standing = iota
	// leftOut is admitted but not a member, or queued after the step had started.
	leftOut
	// waiting was in the queue when the step started, and stayed there.
	waiting
	waitingWithAdapter
	// prefilling is a member that is not decoding. It has no running total.
	prefilling
	standings
)

// A turn is the time from the end of one step to the end of the next: a pause,
// and then the step. Time in which the engine had no work is in no turn.
type turn struct {
	from, start, end time.Duration
	// chosen is when the step chose its members. That is before start if it
	// overlapped the step before.
	chosen time.Duration
	// latency is how long the step took to pass through a pipeline. Without one, it
	// is from start to end.
	latency time.Duration
	// seen has the load, and the time that the model is to explain.
	seen     stepmodel.Step
	upcoming stepmodel.Chunk
	size     int
	members  []Member
	ordinary [standings]kind
	profiled bool
	evidence []sighted
	// throttle is the reason of any evidence that the engine was throttled.
	throttle spans.Reason
	// pieces are kept only for hindsight.
	pieces []firstPiece

	// The rest follows from dividing the turn. The step's time is its shares, the launch of
	// the next step's prefill, and the wait for a peer.
	pause, step  stepmodel.Shares
	launch, peer time.Duration
	// provisional is true of a first step that may be a cold start's. Then nobody is blamed.
	provisional bool
	// launched is the part of this step's prefill that passed in the turn before.
	// unpaid is the rest of what that turn put down to a launch.
	launched, unpaid time.Duration
	// prefills has the two members with the most prefill.
	prefills charges

	// sharers counts the requests outside the step that its contents held up, and
	// blocked those that could not have been in it. One that was there for part of
	// the step counts in proportion.
	sharers, blocked float64
}

// length is the time of the step, without its pause.
func (t *turn) length() time.Duration { return t.end - t.start }

// addPause adds to some times what the turn's pause was to a request of some standing.
func (t *turn) addPause(to *times, as standing) {
	to[t.ordinary[as]] += t.pause.Floor
	to.addExcess(&t.pause)
}

// addStep does the same for the turn's step. For a decoder, the cost of all the
// contexts is batch, until it takes its own back.
func (t *turn) addStep(to *times, as standing) {
	s, ordinary := &t.step, t.ordinary[as]
	decodeTo, prefillTo := ordinary, prefill
	if as == decoding && t.seen.Decoders > 1 || as == prefilling {
		decodeTo = batch
	} else if ordinary.blocks() {
		prefillTo = ordinary
	}
	if t.provisional && as == decoding {
		prefillTo = unknown
	}
	to[ordinary] += s.Floor
	to[decodeTo] += s.Decode + s.Context
	to[prefillTo] += s.Prefill + t.launch
	to[peer] += t.peer
	to.addExcess(s)
}

func (t *times) addExcess(s *stepmodel.Shares) {
	t[stall] += s.Stall
	t[slowdown] += s.Slowdown
	t[unknown] += s.Unexplained
}

// ownContext returns the cost of one decoder's context, as far as addStep calls it batch.
func (t *turn) ownContext(context int) time.Duration {
	if t.seen.Decoders < 2 {
		return 0
	}
	return scale(t.step.Context, time.Duration(context), time.Duration(t.seen.Context))
}

// count counts requests outside the step among those that it held up.
func (t *turn) count(as standing, requests float64) {
	if t.ordinary[as].blocks() {
		t.blocked += requests
	} else if as != decoding {
		t.sharers += requests
	}
}

// A piece is the part of a turn's pause or step that one request was there for.
type piece struct {
	period
	isPause bool
	as      standing
	// member is nil for a request that was not in the step.
	member *Member
}

// whole returns the period of the pause or step that a piece is of.
func (t *turn) whole(p *piece) period {
	if p.isPause {
		return period{t.from, t.start}
	}
	return period{t.start, t.end}
}

func (t *turn) times(p *piece) (passed times) {
	switch {
	case p.isPause:
		t.addPause(&passed, p.as)
	case p.member == nil:
		t.addStep(&passed, p.as)
	case p.member.Decodes:
		t.addStep(&passed, decoding)
		passed.move(t.ownContext(p.member.Context), own, batch)
	default:
		t.addStep(&passed, prefilling)
		mine := passed.move(scale(p.member.took, t.step.Prefill, t.step.Prefill+t.launched), own, prefill)
		if p.member.Recomputes {
			passed.move(t.step.Floor+mine, kv, own)
		}
	}
	if t.provisional {
		passed.move(passed[prefill], unknown, prefill)
	}
	passed.prorate(p.length(), t.whole(p).length())
	return passed
}
