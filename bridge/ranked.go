package bridge

import (
	"slices"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/internal/text/heavy"
)

// labels are values, in the order of a metric's labels. The gen_ai metrics have
// the most: the provider, the operation and the error type.
type labels [3]string

// A ranked holds something for each set of labels, up to a limit. Past that the most used have
// their own, and the rest share an overflow. That takes over the counts of one that is
// displaced, so that totals stay exact.
type ranked[V any] struct {
	limit    int
	fresh    func(labels) V
	overflow func(labels) labels
	absorb   func(into, from V)

	members []*member[V]
	index   map[labels]*member[V]
	// latest saves most calls the hashing of their labels.
	latest *member[V]
	// ranking is nil until a set of labels finds no room.
	ranking *heavy.Set[labels]
}

type member[V any] struct {
	labels labels
	value  V
	weight float64
}

// admit notes a use of some labels, and returns what they count under.
func (r *ranked[V]) admit(l labels, weight float64) V {
	m := r.find(l)
	if m == nil || r.ranking != nil {
		m = r.findOrMake(r.rank(l, weight))
	}
	m.weight += weight
	return m.value
}

func (r *ranked[V]) find(l labels) *member[V] {
	if m := r.latest; m == nil || m.labels[0] != l[0] || m.labels[1] != l[1] || m.labels[2] != l[2] {
		r.latest = r.index[l]
	}
	return r.latest
}

// rank returns the labels, or their overflow.
func (r *ranked[V]) rank(l labels, weight float64) labels {
	for i := range l {
		l[i] = bounded.Text(l[i])
	}
	if r.ranking == nil && r.find(l) == nil && len(r.members) >= r.limit && len(r.own()) >= r.limit {
		r.ranking = heavy.New[labels](r.limit)
		for _, m := range r.own() {
			r.ranking.Add(m.labels, m.weight)
		}
	}
	ranking := r.ranking
	if ranking == nil || l == r.overflow(l) {
		return l
	}
	if displaced, ok := ranking.Add(l, weight); ok {
		r.absorb(r.findOrMake(r.overflow(displaced)).value, r.index[displaced].value)
		r.remove(func(l labels, _ V) bool { return l == displaced })
		r.ranking = ranking
	}
	if !ranking.Has(l) {
		return r.overflow(l)
	}
	return l
}

// own returns the members that count towards the limit.
func (r *ranked[V]) own() []*member[V] {
	return slices.DeleteFunc(slices.Clone(r.members), func(m *member[V]) bool { return m.labels == r.overflow(m.labels) })
}

func (r *ranked[V]) findOrMake(l labels) *member[V] {
	if r.index == nil {
		r.index = make(map[labels]*member[V])
	}
	if r.index[l] == nil {
		r.index[l] = &member[V]{labels: l, value: r.fresh(l)}
		r.members = append(r.members, r.index[l])
	}
	return r.index[l]
}

func (r *ranked[V]) remove(unwanted func(labels, V) bool) {
	r.members = slices.DeleteFunc(r.members, func(m *member[V]) bool {
		if !unwanted(m.labels, m.value) {
			return false
		}
		delete(r.index, m.labels)
		r.latest, r.ranking = nil, nil
		return true
	})
}
