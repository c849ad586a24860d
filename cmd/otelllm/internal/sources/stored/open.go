package stored

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// openRequests holds the open tables until the others have been read, since those may
// have been written a moment later.
type openRequests struct {
	tables []contents
	still  map[spans.Identity]bool
}

func (o *openRequests) add(table contents) {
	if o.still == nil {
		o.still = map[spans.Identity]bool{}
	}
	o.tables = append(o.tables, table)
	for _, record := range table.records {
		o.still[record.(*spans.Request).Identity()] = true
	}
}

func (o *openRequests) removeEnded(records []spans.Record) {
	for _, record := range records {
		if r, isRequest := record.(*spans.Request); isRequest && len(o.still) > 0 {
			delete(o.still, r.Identity())
		}
	}
}

// remaining abandons the requests of a process that has died, as it would have itself.
func (o *openRequests) remaining(warn func(error)) []contents {
	for i := range o.tables {
		table := &o.tables[i]
		table.records = slices.DeleteFunc(table.records, func(r spans.Record) bool { return !o.still[r.(*spans.Request).Identity()] })
		if !table.Died(table.file.Path) {
			continue
		}
		for _, record := range table.records {
			r := record.(*spans.Request)
			r.Ended = r.Arrived.Add(r.Duration())
			if r.Outcome == "" {
				r.Outcome, r.Finished = spans.Abandoned, r.Ended
			}
		}
		for _, engine := range table.Engines {
			if status := engine.Status; status.Where != "" || status.Reason != "" {
				warn(fmt.Errorf("%s died at %s, when %s had been stalled for %s: %s", human.Text(table.Service), human.Time(status.Now),
					human.Text(engine.Record().Model), human.Duration(status.Stalled), human.Text(cmp.Or(status.Where, status.Reason.Info().Phrase))))
			}
		}
		table.Engines = nil
	}
	return o.tables
}
