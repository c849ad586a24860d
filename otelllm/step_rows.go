package otelllm

import "slices"

// A row is what a step was told of one request.
type row struct {
	request           *Request
	scheduled, output int
	isScheduled       bool
}

func (r *row) schedule(tokens int) { r.scheduled, r.isScheduled = r.scheduled+tokens, true }

// isMember is false for a request that the step only passed over.
func (r *row) isMember() bool { return r.isScheduled || r.output > 0 }

// rows finds a request's row in constant time, whatever the order of the calls. It
// is a sparse set, keyed by seat, and so is emptied without clearing its index.
type rows struct {
	list   []row
	bySeat []uint32
}

// atSeat returns the row that r's seat leads to, or nil. It may be another request's.
func (t *rows) atSeat(r *Request) *row {
	if int(r.seat) < len(t.bySeat) && int(t.bySeat[r.seat]) < len(t.list) {
		return &t.list[t.bySeat[r.seat]]
	}
	return nil
}

// find returns r's row, or nil.
func (t *rows) find(r *Request) *row {
	found := t.atSeat(r)
	if found == nil || found.request == r {
		return found
	}
	if found.request.seat != r.seat {
		return nil
	}
	// The step holds both a request that has ended and the one that took its seat.
	if i := slices.IndexFunc(t.list, func(row row) bool { return row.request == r }); i >= 0 {
		return &t.list[i]
	}
	return nil
}

// of returns r's row, which it adds if there is none.
func (t *rows) of(r *Request) *row {
	if t.atSeat(r) != nil {
		if found := t.find(r); found != nil {
			return found
		}
	}
	for int(r.seat) >= len(t.bySeat) {
		t.bySeat = append(t.bySeat, 0)
	}
	t.bySeat[r.seat] = uint32(len(t.list))
	t.list = append(t.list, row{request: r})
	return &t.list[len(t.list)-1]
}
