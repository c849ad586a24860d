package otelllm

import "slices"

// A row is one request's part in a step. It is kept for the next step, which has
// mostly the same members, so that a call has only to find it and add to it.
type row struct {
	request           *Request
	scheduled, output int
	seat              uint32
	isScheduled       bool
}

func (r *row) schedule(tokens int) { r.scheduled, r.isScheduled = r.scheduled+tokens, true }

// isMember reports whether the step at hand has said anything of the request.
func (r *row) isMember() bool { return r.isScheduled || r.output > 0 }

func (r *row) empty() { r.scheduled, r.output, r.isScheduled = 0, 0, false }

// rows finds a request's row in constant time, whatever the order of the calls.
type rows struct {
	list []row
	// bySeat gives the place in the list of each seat's latest row. It is never
	// cleared: an entry counts only if the row that it points to points back.
	bySeat []uint32
	// unused lists, in order, the places of the rows left from an earlier step whose
	// requests are not in this one.
	unused []int
}

// find returns a request's row, or nil if bySeat does not lead to one.
func (t *rows) find(r *Request) *row {
	if int(r.seat) < len(t.bySeat) {
		if i := int(t.bySeat[r.seat]); i < len(t.list) && t.list[i].request == r {
			return &t.list[i]
		}
	}
	return nil
}

// of returns the row of a request that is about to be a member.
func (t *rows) of(r *Request) *row {
	if row := t.find(r); row != nil {
		return row
	}
	if missing := int(r.seat) + 1 - len(t.bySeat); missing > 0 {
		t.bySeat = append(t.bySeat, make([]uint32, missing)...)
	}
	// A step can hold both a request that has ended and the one that took its seat,
	// and then only one of them is in bySeat.
	if i := int(t.bySeat[r.seat]); i < len(t.list) && t.list[i].seat == r.seat && t.list[i].isMember() {
		if i := slices.IndexFunc(t.list, func(row row) bool { return row.request == r && row.isMember() }); i >= 0 {
			return &t.list[i]
		}
	}
	t.bySeat[r.seat] = uint32(len(t.list))
	t.list = append(t.list, row{request: r, seat: r.seat})
	return &t.list[len(t.list)-1]
}

// dropUnused removes those rows, and fills each hole with the last row.
func (t *rows) dropUnused() {
	for _, i := range slices.Backward(t.unused) {
		last := &t.list[len(t.list)-1]
		if hole := &t.list[i]; hole != last {
			*hole, t.bySeat[last.seat] = *last, uint32(i)
		}
		last.request = nil
		t.list = t.list[:len(t.list)-1]
	}
	t.unused = t.unused[:0]
}
