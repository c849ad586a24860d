// Package heavy picks the heavy hitters among names that clients choose, in bounded
// memory, so that a limit on label values does not favour those that came first.
package heavy

import (
	"maps"
	"slices"
)

const (
	// A challenger must outweigh the lightest member by this factor, so that equals
	// do not take turns.
	margin = 1.25
	// challengersPerMember bounds the challengers that are counted.
	challengersPerMember = 4
)

// A Set has a limited number of members. Once it is full, a name becomes a member by
// outweighing the lightest. It is not safe for concurrent use.
type Set[K comparable] struct {
	limit   int
	members []entry[K]
	index   map[K]int
	// A challenger's weight is a lower bound, since light ones are forgotten.
	challengers map[K]float64
	// floor is at most the weight of the lightest member.
	floor float64
}

type entry[K comparable] struct {
	name   K
	weight float64
}

// New returns an empty set. The limit must be positive.
func New[K comparable](limit int) *Set[K] {
	return &Set[K]{limit: limit, index: map[K]int{}, challengers: map[K]float64{}}
}

// Len returns the number of members.
func (s *Set[K]) Len() int { return len(s.members) }

// Has reports whether name is a member.
func (s *Set[K]) Has(name K) bool {
	_, has := s.index[name]
	return has
}

// Challenge returns the weight of a name that is no member, or 0.
func (s *Set[K]) Challenge(name K) float64 { return s.challengers[name] }

// Add adds to a name's weight. If that makes it a member in place of another, it
// returns the other.
func (s *Set[K]) Add(name K, weight float64) (evicted K, ok bool) {
	i, isMember := s.index[name]
	switch {
	case isMember:
		s.members[i].weight += weight
		return evicted, false
	case len(s.members) < s.limit:
		s.index[name] = len(s.members)
		s.members = append(s.members, entry[K]{name, weight})
		return evicted, false
	}

	weight += s.challengers[name]
	if weight > margin*s.floor {
		i = s.lightest()
		s.floor = s.members[i].weight
	}
	if weight <= margin*s.floor {
		s.challengers[name] = weight
		s.forgetLightChallengers()
		return evicted, false
	}
	evicted = s.members[i].name
	delete(s.index, evicted)
	delete(s.challengers, name)
	s.index[name], s.members[i] = i, entry[K]{name, weight}
	return evicted, true
}

func (s *Set[K]) lightest() (least int) {
	for i := range s.members {
		if s.members[i].weight < s.members[least].weight {
			least = i
		}
	}
	return least
}

func (s *Set[K]) forgetLightChallengers() {
	if len(s.challengers) <= challengersPerMember*s.limit {
		return
	}
	weights := slices.Sorted(maps.Values(s.challengers))
	median := weights[len(weights)/2]
	maps.DeleteFunc(s.challengers, func(_ K, weight float64) bool { return weight <= median })
}
