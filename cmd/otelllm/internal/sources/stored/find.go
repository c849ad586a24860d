package stored

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/spans"
)

// mostUses bounds the requests of one id that are read, with all that ran beside them.
const mostUses = 200

// find narrows the periods to the lives of the requests that the filter's id may mean.
func (r *reading) find(ctx context.Context) error {
	// A search keeps next to nothing, so at the usual pace it would mostly collect garbage.
	defer debug.SetGCPercent(debug.SetGCPercent(600))
	id := strings.TrimSpace(r.Request)
	files := slices.DeleteFunc(slices.Clone(r.files), func(f historyfile.Listed) bool { return f.Table == historyfile.Steps })
	if requestid.IsSlowest(id) {
		return r.findSlowest(ctx, files)
	}
	exact, extended := requestid.Exact(id), requestid.Extended(id)
	var exactly, nearly []period
	err := scan(ctx, r, files, func(_ historyfile.Listed, opened *historyfile.File) ([]spans.Record, error) {
		if found, err := mentions(opened, id, extended); !found {
			return nil, err
		}
		return r.requests(opened, func(request *spans.Request) bool { return exact(request) || extended(request) })
	}, func(records []spans.Record) {
		for _, record := range records {
			if exact(record.(*spans.Request)) {
				exactly = append(exactly, life(record))
			} else {
				nearly = append(nearly, life(record))
			}
		}
	})
	if len(exactly) == 0 {
		exactly = nearly
	}
	if len(exactly) > mostUses {
		r.observer.Tell(sources.Incomplete(fmt.Sprintf("%d requests have that id, and only the time of the latest %d was read", len(exactly), mostUses)))
	}
	r.periods = exactly[max(len(exactly)-mostUses, 0):]
	return err
}

func life(record spans.Record) period {
	_, start, end := spans.Extent(record)
	return period{start, end}
}

func (r *reading) requests(opened *historyfile.File, wanted func(*spans.Request) bool) ([]spans.Record, error) {
	return opened.Records(func(record spans.Record) bool {
		request, ok := record.(*spans.Request)
		return ok && r.wants(record) && (r.Tenant == "" || request.Tenant == r.Tenant) && wanted(request)
	})
}

// mentions reads only the columns of ids, which is some ten times as fast as reading all.
func mentions(opened *historyfile.File, id string, extended func(*spans.Request) bool) (bool, error) {
	// Some trace stores drop an id's leading zeros, but a shorter text is no trace's id.
	const shortestTraceID = 16
	var probe spans.Request
	for _, column := range []string{"id", "aliases", "parent_id", "trace_id"} {
		has := func(text string) bool {
			probe.ID = text
			return strings.Contains(text, id) && extended(&probe)
		}
		if trace := strings.ToLower(id); column == "trace_id" {
			if len(id) < shortestTraceID || strings.Trim(trace, "0123456789abcdef") != "" {
				break
			}
			has = func(text string) bool { return strings.HasSuffix(text, trace) }
		}
		if found, err := opened.HasText(column, has); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// mayHaveSession is true of every file if no session is asked for.
func mayHaveSession(opened *historyfile.File, session string) (bool, error) {
	if session == "" || opened.Table == historyfile.Steps {
		return session == "", nil
	}
	for _, column := range []string{"session", "trace_id"} {
		if found, err := opened.HasText(column, func(text string) bool { return text == session }); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// findSlowest reads the files in the order of their longest rows, while one could hold a longer request.
func (r *reading) findSlowest(ctx context.Context, files []historyfile.Listed) error {
	type candidate struct {
		file    historyfile.Listed
		longest time.Duration
	}
	var candidates []candidate
	err := scan(ctx, r, files, func(f historyfile.Listed, opened *historyfile.File) (candidate, error) {
		return candidate{f, opened.Longest}, nil
	},
		func(c candidate) { candidates = append(candidates, c) })
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.longest, a.longest) })
	var slowest []period
	longest := time.Duration(-1)
	for _, c := range candidates {
		if c.longest <= longest || err != nil {
			break
		}
		err = scan(ctx, r, []historyfile.Listed{c.file}, func(_ historyfile.Listed, opened *historyfile.File) ([]spans.Record, error) {
			return r.requests(opened, func(request *spans.Request) bool { return request.Role != spans.Parent })
		}, func(records []spans.Record) {
			for _, record := range records {
				if length := record.(*spans.Request).Duration(); length > longest {
					longest, slowest = length, []period{life(record)}
				}
			}
		})
	}
	r.periods = slowest
	return err
}
