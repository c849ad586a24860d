package findings

import "cmp"

// A tally sums an amount for each key.
type tally[K cmp.Ordered] map[K]float64

// largest returns the key with the most, and its share of all.
func (t tally[K]) largest() (key K, share float64) {
	var most, all float64
	for k, amount := range t {
		all += amount
		if amount > most || amount == most && k < key {
			key, most = k, amount
		}
	}
	return key, most / max(all, 1e-9)
}
