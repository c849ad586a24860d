package stepmodel

import "time"

// pauses is what the model knows of the time between steps, while there is work.
type pauses struct {
	usual float64
	// long goes up at a long pause, and down at an ordinary one.
	long int
}

// ObservePause divides a pause with work at hand, into Floor and any excess, and
// learns from it.
func (m *Model) ObservePause(took time.Duration) Shares {
	p, shares := &m.pause, m.DividePause(took)
	if shares.Floor == took {
		p.long = max(p.long-1, 0)
		p.usual += paceRate * (float64(took) - p.usual)
	} else if p.long++; p.long >= stallsUntilNormal {
		p.long, p.usual = 0, float64(took)
	}
	return shares
}

// DividePause is ObservePause without the learning.
func (m *Model) DividePause(took time.Duration) Shares {
	// A pause is judged as if it were part of the smallest step.
	usual := m.pause.usual
	smallest := (m.costs[termFloor] + m.costs[termDecode]) * m.decodeOnly.pace()
	if y := float64(took); y <= usual+stallFloor || y+smallest <= stallFactor*(usual+smallest) {
		return Shares{Floor: took}
	}
	shares := Shares{Floor: time.Duration(usual)}
	if m.Ready() {
		shares.Stall = took - shares.Floor
	} else {
		shares.Unexplained = took - shares.Floor
	}
	return shares
}
