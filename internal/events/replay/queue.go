package replay

import (
	"cmp"
	"time"
)

// A heldLine waits until it is due. It has a log if it is a frontend's, about one sequence.
type heldLine struct {
	line
	due   time.Duration
	order int
	log   *frontendLog
}

// A queue is a heap of held lines.
type queue []heldLine

func (h heldLine) compare(other heldLine) int {
	return cmp.Or(cmp.Compare(h.due, other.due), cmp.Compare(h.order, other.order))
}

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].compare(q[j]) < 0 }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(h any)        { *q = append(*q, h.(heldLine)) }

func (q *queue) Pop() any {
	last := len(*q) - 1
	h := (*q)[last]
	(*q)[last], *q = heldLine{}, (*q)[:last]
	return h
}
