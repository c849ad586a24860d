package stored

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/spans"
)

// mostUses bounds the requests of one id that are read, with all that ran beside them.
const mostUses = 200

// A match is what is kept of a request that was found, since there may be very many.
type match struct {
	life spans.Period
	turn sources.Conversation
}

// find returns the lives of the requests that the filter's id may mean, and what else explains them.
func (r *reading) find(ctx context.Context) selection {
	files := slices.DeleteFunc(slices.Clone(r.files), func(f historyfile.Listed) bool { return f.Table == historyfile.Steps })
	search := r.findID
	if sources.IsSlowest(r.Request) {
		search = r.findSlowest
	}
	found := search(ctx, files)
	wanted := r.turnsBefore(ctx, files, found)
	for _, m := range found {
		wanted = append(wanted, m.life)
	}
	return wanted
}

func (r *reading) findID(ctx context.Context, files []historyfile.Listed) []match {
	id := strings.TrimSpace(r.Request)
	exact, extended := sources.HasID(id), sources.HasExtendedID(id)
	var exactly, nearly []match
	r.search(ctx, files, mentions(id, extended), func(request *spans.Request, m match) {
		if exact(request) {
			exactly = append(exactly, m)
		} else if extended(request) {
			nearly = append(nearly, m)
		}
	})
	if len(exactly) == 0 {
		exactly = nearly
	}
	if len(exactly) > mostUses {
		r.observer.Tell(sources.Incomplete(fmt.Sprintf("%d requests have that id, and only the time of the latest %d was read", len(exactly), mostUses)))
	}
	return exactly[max(len(exactly)-mostUses, 0):]
}

// turnsBefore returns when the turn before each request arrived. Only that turn shows that the
// request's prefix was left on another machine.
func (r *reading) turnsBefore(ctx context.Context, files []historyfile.Listed, found []match) (arrivals selection) {
	earlier, sessions := *r, map[string]bool{}
	earlier.wanted = nil
	for _, m := range found {
		if m.turn.Session != "" {
			earlier.wanted = append(earlier.wanted, spans.Period{Start: m.life.Start.Add(-sources.LongestPause), End: m.life.Start})
			sessions[m.turn.Session] = true
		}
	}
	if len(sessions) == 0 {
		return nil
	}
	latest := make([]time.Time, len(found))
	earlier.search(ctx, files, hasSession(sessions), func(request *spans.Request, before match) {
		for i, m := range found {
			if at := request.Arrived; before.turn == m.turn && request.PromptServed() && at.Before(m.life.Start) && at.After(latest[i]) {
				latest[i] = at
			}
		}
	})
	for _, at := range slices.DeleteFunc(latest, time.Time.IsZero) {
		arrivals = append(arrivals, spans.Period{Start: at, End: at})
	}
	return arrivals
}

// search calls each for the requests of the filter's range and tenant.
func (r *reading) search(ctx context.Context, files []historyfile.Listed, worthReading fileTest, each func(*spans.Request, match)) {
	for c := range r.scan(ctx, files, worthReading) {
		for record := range c.records {
			_, start, end := spans.Extent(record)
			if request, ok := record.(*spans.Request); ok && r.wanted.overlaps(start, end) && (r.Tenant == "" || request.Tenant == r.Tenant) {
				each(request, match{spans.Period{Start: start, End: end}, sources.ConversationOf(request)})
			}
		}
	}
}

// mentions reads only the columns of ids, which is some ten times as fast as reading all.
func mentions(id string, extended func(*spans.Request) bool) fileTest {
	// Some trace stores drop an id's leading zeros, but a shorter text is no trace's id.
	const shortestTraceID = 16
	trace := strings.ToLower(id)
	mayBeTrace := len(id) >= shortestTraceID && strings.Trim(trace, "0123456789abcdef") == ""
	isID := func(text string) bool { return strings.Contains(text, id) && extended(&spans.Request{ID: text}) }
	return func(f *historyfile.File) (bool, error) {
		found, err := f.HasText(isID, "id", "aliases", "parent_id")
		if found || err != nil || !mayBeTrace {
			return found, err
		}
		return f.HasText(func(text string) bool { return strings.HasSuffix(text, trace) }, "trace_id")
	}
}

// mayHaveSession is true of every file if no session is asked for.
func (r *reading) mayHaveSession(f *historyfile.File) (bool, error) {
	if r.Session == "" || f.Table == historyfile.Steps {
		return r.Session == "", nil
	}
	return hasSession(map[string]bool{r.Session: true})(f)
}

func hasSession(wanted map[string]bool) fileTest {
	return func(f *historyfile.File) (bool, error) {
		return f.HasText(func(text string) bool { return wanted[text] }, "session", "trace_id")
	}
}

// findSlowest reads the files in the order of their longest rows, while one could hold a longer request.
func (r *reading) findSlowest(ctx context.Context, files []historyfile.Listed) (slowest []match) {
	longestFirst := func(a, b *contents) int { return cmp.Compare(b.Longest, a.Longest) }
	longest := time.Duration(-1)
	for _, c := range slices.SortedFunc(r.scan(ctx, files, notesOnly), longestFirst) {
		if c.Longest <= longest {
			break
		}
		r.search(ctx, []historyfile.Listed{c.file}, everyFile, func(request *spans.Request, m match) {
			if request.Role != spans.Parent && request.Duration() > longest {
				longest, slowest = request.Duration(), []match{m}
			}
		})
	}
	return slowest
}
