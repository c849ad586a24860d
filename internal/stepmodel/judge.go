package stepmodel

import "time"

const (
	// A step is slow if it took slowFactor times as long as it may, and more on a
	// noisy device. The engine is slowed while its steps do so on average.
	slowFactor = 1.25
	// A step without prefill has stalled if it took stallFactor times as long as it
	// may. The same room in seconds serves one with prefill. Below stallFloor lie the
	// operating system's own hiccups.
	stallFactor = 3
	stallFloor  = float64(20 * time.Millisecond)
	// Until a smaller step has been seen, the floor is taken to cost no more than
	// floorTokens of prefill, as on a large GPU.
	floorTokens = 256
)

// A verdict is what the model makes of one step.
type verdict struct {
	// Shares are the fitted ones.
	Shares
	// took includes the pause, and most is the longest that the load may rightly take.
	took, most float64
	// tolerance is the factor within which noise explains a time.
	tolerance               float64
	familiar, slow, stalled bool
	// wary is true if the step got no benefit of the doubt.
	wary bool
}

// warning is how wary the step makes the model. The steps after a stall are the largest
// yet, and may well be held up as it was: by a compiler, or a cold cache.
func (v *verdict) warning() float64 {
	if !v.stalled || v.wary {
		return 0
	}
	return 2 * (v.took - v.total())
}

// judge is the one rule for an excess.
func (m *Model) judge(s *Step, v *verdict) {
	*v = verdict{}
	v.took, v.tolerance = s.time(), slowFactor+3*m.noise[s.kind()]
	fitted := m.fit.shares(&s.Load, &v.Shares).total()
	if fitted == 0 {
		v.most = v.took
		return
	}
	v.most, v.familiar = m.fit.most(&s.Load, fitted)
	if !m.Ready() && m.fit.octaves&octave(s.Tokens()) == 0 {
		// A few steps say little of the sizes between them.
		v.most, v.familiar = max(v.most, 2*fitted), false
	}
	if s.Continues && v.took > v.tolerance*v.most {
		// Some engines use a slower kernel for a long prompt's small last chunk.
		v.most, v.familiar = max(v.most, 2*m.lastPrefill), false
	}
	if !v.familiar {
		// However new the load, it does not explain the pause before it.
		v.most = max(min(v.most, float64(s.Took)+v.base()), fitted)
	}
	if s.prefills() && v.took-fitted < m.wary && m.wary > stallFloor && v.took <= v.tolerance*v.most {
		v.most, v.wary = fitted, true
	}

	// In a slowdown, a stall must stand out from the pace.
	pace := 1.0
	if m.pace.slowed {
		pace = m.pace.ratio
	}
	v.slow = v.took > v.tolerance*v.most
	v.stalled = v.slow && v.took > pace*(v.tolerance*v.most+(stallFactor-slowFactor)*v.base()) && v.took > pace*fitted+stallFloor
}

// divide books a step by its verdict.
func (m *Model) divide(s *Step, v *verdict, into *Shares) {
	*into = v.Shares
	whole, fitted := s.Pause+s.Took, v.total()
	isGuess := s.prefills() && !v.familiar && !m.pace.slowed
	if !v.stalled && !m.pace.slowed {
		if isGuess {
			// The prefill gets what the decoding does not explain.
			into.Prefill = duration(max(v.took-v.base(), 0))
		}
		if s.prefills() && m.fit.octaves&(octave(floorTokens)-1) == 0 {
			// If the engine starts on a long prompt, the fit takes its even chunks for the floor.
			floor := min(v.Floor, duration(into.total()*floorTokens/float64(s.Tokens())))
			into.Floor, into.Prefill = floor, into.Prefill+v.Floor-floor
		}
		into.setWork(whole)
		return
	}
	if isGuess {
		// Either only the pause was long, or the guess gets a margin.
		took := float64(s.Took)
		if took > v.tolerance*v.most {
			took = min(v.most, (1+surprise)*fitted)
		}
		into.Prefill = max(v.Prefill, duration(took-v.base()))
	}
	into.setWork(min(into.Work(), whole))
	switch excess := whole - into.Work(); {
	case !m.Ready():
		into.Unexplained = excess
	case !v.stalled:
		into.Slowdown = excess
	case m.pace.slowed:
		into.Slowdown = min(duration(fitted*(m.pace.ratio-1)), excess)
		into.Stall = excess - into.Slowdown
	default:
		into.Stall = excess
	}
}

// Judge divides a step's time as [Model.Observe] does, but learns nothing. It is for
// a profiled step, and for the first steps in hindsight.
func (m *Model) Judge(s *Step, into *Shares) {
	var v verdict
	m.judge(s, &v)
	m.divide(s, &v, into)
}

// settle returns how much of a step's time was the work of the next, which was
// launched before the first was collected. An engine that is slow to launch a
// prefill shows that time in the step before it.
func (m *Model) settle(first, next Step) time.Duration {
	var v verdict
	m.judge(&first, &v)
	pace := max(m.pace.ratio, 1)
	over := min(duration(v.took-pace*v.most), first.Took)
	if over <= 0 || !next.prefills() {
		return 0
	}
	next.Took += over
	m.judge(&next, &v)
	if v.stalled {
		// Something else held up the two, and the next is owed only what it lacks.
		return max(over-duration(v.took-pace*v.total()), 0)
	}
	return over
}

// NewNormalAfter is how long an engine must work at a lower speed before that
// counts as its normal one.
const NewNormalAfter = 30 * time.Minute

// paceSteps is about how many of the latest steps the pace follows.
const paceSteps = 16

// A pace is how fast an engine runs against its normal.
type pace struct {
	// ratio is how many times as long as normal the latest steps took.
	ratio float64
	// slowed is true from when the ratio passes a limit until it is half-way back.
	// While it is past half-way the engine is lagging, and has been for lagged.
	slowed, lagging bool
	lagged          time.Duration
}

// follow takes a step's ratio and time. No one step can double the pace's view of it,
// so that a single stall is no slowdown.
func (p *pace) follow(ratio, limit float64, took time.Duration) {
	p.ratio += (min(ratio, 2*max(p.ratio, 1)) - p.ratio) / paceSteps
	p.lagging = p.ratio > (1+limit)/2
	p.slowed = p.ratio > limit || p.slowed && p.lagging
	if p.lagging {
		p.lagged += took
	} else {
		p.lagged = 0
	}
}

// slowPace is the ratio from which an engine is slowed.
func (m *Model) slowPace() float64 { return slowFactor + m.noise[anyKind] }

// Speed returns the engine's speed of late against its normal: 0.5 if steps take
// twice as long as they did for the same load. It is 1 until the model is ready.
func (m *Model) Speed() float64 {
	if !m.Ready() {
		return 1
	}
	return 1 / max(m.pace.ratio, 1e-3)
}

// Slowed reports whether the engine is in a slowdown.
func (m *Model) Slowed() bool { return m.pace.slowed }
