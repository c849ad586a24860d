package export

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// An event is one of the Trace Event Format, which Perfetto opens. Its times are
// whole microseconds, so that no rounding makes a slice outlast its parent.
type event struct {
	Name     string `json:"name"`
	Kind     string `json:"ph"`
	Process  int    `json:"pid"`
	Thread   int    `json:"tid"`
	Time     int64  `json:"ts"`
	Duration *int64 `json:"dur,omitempty"`
	Args     args   `json:"args,omitempty"`
}

type args map[string]any

// A timeline shows each run as a process. Slices on one thread must nest, so
// steps, phases and requests are each spread over as many threads as they need.
type timeline struct {
	out *bufio.Writer
	err error
	// separator goes before the next event.
	separator        string
	origin           time.Time
	process, threads int
	// groups has the threads of each name in the process, in the order in which they come free.
	groups map[string][]thread
}

type thread struct {
	id   int
	free time.Time
}

// Perfetto writes a timeline for ui.perfetto.dev. The runs must have whole steps.
func Perfetto(w io.Writer, runs []*analysis.Run) error {
	t := timeline{out: bufio.NewWriter(w)}
	if len(runs) > 0 {
		t.origin = slices.MinFunc(runs, func(a, b *analysis.Run) int { return a.Start.Compare(b.Start) }).Start
	}
	fmt.Fprint(t.out, `{"displayTimeUnit":"ms","traceEvents":[`)
	for _, run := range runs {
		// Perfetto takes a thread whose id is a process's for its main thread.
		t.threads++
		t.process, t.groups = t.threads, map[string][]thread{}
		t.write(event{Name: "process_name", Kind: "M", Args: args{"name": run.Label}})
		for _, step := range run.Steps {
			t.step(step.Record)
		}
		for _, request := range run.All() {
			t.request(run, request)
		}
	}
	fmt.Fprint(t.out, "\n]}\n")
	return cmp.Or(t.err, t.out.Flush())
}

func (t *timeline) step(s *spans.Step) {
	name := "decode"
	details := args{"step": s.Number, "batch_size": s.BatchSize, "prefill_tokens": s.PrefillTokens, "decode_tokens": s.DecodeTokens}
	if s.PrefillTokens > 0 {
		name, details["heaviest_id"] = "prefill", human.Text(s.Heaviest.ID)
		if s.DecodeTokens > 0 {
			name = "prefill and decode"
		}
	}
	if s.Profiled {
		name += " (profiled)"
	}
	if s.ErrorType != "" {
		name, details["error_type"] = "failed", human.Text(s.ErrorType)
	}
	t.slice(t.thread("steps", s.Start, s.End), name, s.Start, s.End, details)
	t.write(event{Name: "requests", Kind: "C", Time: t.at(s.End), Args: args{"running": s.Running, "waiting": s.Waiting}})
	if usage, known := s.KVUsage.Get(); known {
		t.write(event{Name: "KV cache", Kind: "C", Time: t.at(s.End), Args: args{"usage": usage}})
	}
	for _, phase := range s.Phases {
		track, end := "phases", phase.Start.Add(phase.Duration)
		if rank, known := phase.Rank.Get(); known {
			track = fmt.Sprintf("phases of rank %d", rank)
		}
		t.slice(t.thread(track, phase.Start, end), human.Text(phase.Name), phase.Start, end, nil)
	}
}

func (t *timeline) request(run *analysis.Run, r *spans.Request) {
	thread := t.thread("requests", r.Arrived, analysis.End(r))
	t.slice(thread, human.Text(analysis.Name(r)), r.Arrived, analysis.End(r), args{
		"trace_id": r.Span.TraceID.String(), "facts": explain.Facts(r), "explanation": strings.Join(explain.Sentences(run, r), " "),
	})
	for _, segment := range analysis.Segments(r) {
		t.slice(thread, segment.Part.String(), segment.Start, segment.End, nil)
	}
}

// thread returns a thread of the named group that is free from start to end. It takes the one
// that came free last, so that few are in use.
func (t *timeline) thread(name string, start, end time.Time) (id int) {
	group := t.groups[name]
	freeBy := func(moment time.Time) int {
		return sort.Search(len(group), func(i int) bool { return group[i].free.After(moment) })
	}
	if n := freeBy(start); n > 0 {
		id = group[n-1].id
		group = slices.Delete(group, n-1, n)
	} else {
		t.threads++
		id = t.threads
		t.write(event{Name: "thread_name", Kind: "M", Thread: id, Args: args{"name": name}})
	}
	t.groups[name] = slices.Insert(group, freeBy(end), thread{id, end})
	return id
}

func (t *timeline) at(moment time.Time) int64 { return moment.Sub(t.origin).Microseconds() }

func (t *timeline) slice(thread int, name string, start, end time.Time, details args) {
	t.write(event{Name: name, Kind: "X", Thread: thread, Time: t.at(start), Duration: new(max(t.at(end)-t.at(start), 0)), Args: details})
}

func (t *timeline) write(e event) {
	e.Process = t.process
	text, err := json.Marshal(e)
	fmt.Fprintf(t.out, "%s\n%s", t.separator, text)
	t.separator, t.err = ",", cmp.Or(t.err, err)
}
