package otelllm

import "slices"

// A row is what a step was told of one request.
type row struct {
	request                   *Request
	scheduled, output         int
	isScheduled, isPassedOver bool
}

func (r *row) schedule(tokens int) { r.scheduled, r.isScheduled = r.scheduled+tokens, true }

// isNamed is false in a row that is left from an earlier step.
func (r *row) isNamed() bool { return r.isMember() || r.isPassedOver }

// isMember is false for a request that the step only passed over.
func (r *row) isMember() bool { return r.isScheduled || r.output > 0 }

// rows finds a request's row in constant time, whatever the order of the calls. It is
// a sparse set, keyed by seat. The next step has mostly the same members, so the rows
// are kept for it, and a call has only to find one and add to it.
type rows struct {
	list   []row
	bySeat []uint32
}

// atSeat returns r's row, if its seat leads there.
func (t *rows) atSeat(r *Request) *row {
	if int(r.seat) < len(t.bySeat) {
		if i := int(t.bySeat[r.seat]); i < len(t.list) && t.list[i].request == r {
			return &t.list[i]
		}
	}
	return nil
}

// find returns r's row, or nil.
func (t *rows) find(r *Request) *row {
	if found := t.atSeat(r); found != nil || int(r.seat) >= len(t.bySeat) {
		return found
	}
	// A step can hold both a request that has ended and the one that took its seat.
	if i := int(t.bySeat[r.seat]); i < len(t.list) && t.list[i].isNamed() && t.list[i].request.seat == r.seat {
		if i := slices.IndexFunc(t.list, func(row row) bool { return row.request == r && row.isNamed() }); i >= 0 {
			return &t.list[i]
		}
	}
	return nil
}

// of returns r's row, which it adds if there is none.
func (t *rows) of(r *Request) *row {
	if found := t.find(r); found != nil {
		return found
	}
	for int(r.seat) >= len(t.bySeat) {
		t.bySeat = append(t.bySeat, 0)
	}
	t.bySeat[r.seat] = uint32(len(t.list))
	t.list = append(t.list, row{request: r})
	return &t.list[len(t.list)-1]
}

// remove puts the last row in the place of another.
func (t *rows) remove(i int) {
	last := len(t.list) - 1
	if seat := t.list[last].request.seat; int(t.bySeat[seat]) == last {
		t.bySeat[seat] = uint32(i)
	}
	t.list[i], t.list[last] = t.list[last], row{}
	t.list = t.list[:last]
}

// empty readies the rows for another step.
func (t *rows) empty() {
	list := t.list
	for i := range list {
		row := &list[i]
		row.scheduled, row.output, row.isScheduled, row.isPassedOver = 0, 0, false, false
	}
}
