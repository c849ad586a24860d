package export

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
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
	out     *bufio.Writer
	err     error
	events  int
	origin  time.Time
	process int
	threads int
	groups  map[string]*group
}

type group struct {
	lanes   analysis.Lanes
	threads []int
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
		t.process, t.groups = t.threads, map[string]*group{}
		t.write(event{Name: "process_name", Kind: "M", Args: args{"name": run.Label}})
		for _, step := range run.Steps {
			t.step(step.Record)
		}
		t.phases(run.Steps)
		for _, request := range run.All() {
			t.request(run, request)
		}
	}
	fmt.Fprint(t.out, "\n]}\n")
	if t.err != nil {
		return t.err
	}
	return t.out.Flush()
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
}

// phases puts those of all steps in order, as lanes need: steps may overlap.
func (t *timeline) phases(steps []*analysis.Step) {
	var phases []spans.Interval
	for _, step := range steps {
		phases = append(phases, step.Record.Phases...)
	}
	slices.SortStableFunc(phases, func(a, b spans.Interval) int { return a.Start.Compare(b.Start) })
	for _, phase := range phases {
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

// thread returns a thread of the named group that is free from start to end.
func (t *timeline) thread(name string, start, end time.Time) int {
	if t.groups[name] == nil {
		t.groups[name] = new(group)
	}
	g := t.groups[name]
	lane := g.lanes.Place(start, end)
	if lane == len(g.threads) {
		t.threads++
		g.threads = append(g.threads, t.threads)
		t.write(event{Name: "thread_name", Kind: "M", Thread: t.threads, Args: args{"name": name}})
	}
	return g.threads[lane]
}

func (t *timeline) at(moment time.Time) int64 { return moment.Sub(t.origin).Microseconds() }

func (t *timeline) slice(thread int, name string, start, end time.Time, details args) {
	t.write(event{Name: name, Kind: "X", Thread: thread, Time: t.at(start), Duration: new(max(t.at(end)-t.at(start), 0)), Args: details})
}

func (t *timeline) write(e event) {
	e.Process = t.process
	text, err := json.Marshal(e)
	if err != nil {
		t.err = err
	}
	separator := ",\n"
	if t.events++; t.events == 1 {
		separator = "\n"
	}
	fmt.Fprintf(t.out, "%s%s", separator, text)
}
