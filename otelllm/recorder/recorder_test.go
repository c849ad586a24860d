package recorder_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

func localRequest(query string) *http.Request {
	req := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:9464"+recorder.Path+"?"+query, nil)
	req.RemoteAddr = "127.0.0.1:50000"
	return req
}

type contents struct {
	requests []*spans.Request
	steps    []*spans.Step
	statuses []tracefile.Status
}

func (c contents) ids() (ids []string) {
	for _, r := range c.requests {
		ids = append(ids, r.ID)
	}
	return slices.Sorted(slices.Values(ids))
}

func parse(t *testing.T, traces []byte) (c contents) {
	t.Helper()
	observer := tracefile.Observer{Warn: func(err error) { t.Error(err) }}
	err := tracefile.Read(t.Context(), bytes.NewReader(traces), "the reply", observer, func(e tracefile.Entry) {
		switch record := e.Record.(type) {
		case *spans.Request:
			c.requests = append(c.requests, record)
		case *spans.Step:
			c.steps = append(c.steps, record)
		}
		if status, known := e.Status(); known {
			c.statuses = append(c.statuses, status)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func get(rec *recorder.Recorder, query string) []byte {
	w := httptest.NewRecorder()
	rec.ServeHTTP(w, localRequest(query))
	return w.Body.Bytes()
}

func newRig(t *testing.T, opts ...setup.Option) (*rig.Rig, *recorder.Recorder) {
	rec := recorder.New(recorder.Options{})
	return rig.New(t, append(opts, setup.WithEngineOptions(rec.EngineOption()))...), rec
}

// serve runs a request in each of count seconds, and returns the next second.
func serve(g *rig.Rig, count int, between func()) int {
	for i := range count {
		at := float64(i)
		r := g.Start(otelllm.RequestInfo{ID: fmt.Sprint("r", i), Tenant: "\"é\\\x1b\n", PromptTokens: 10}, at)
		r.Queued()
		g.Step(at, at+0.25, func(s otelllm.Step) { s.Schedule(r, 10); s.Output(r, 1); s.KVUsage(0.25) })
		between()
		g.Decode(at+0.25, at+0.5, r)
		between()
		g.Step(at+0.5, at+1, func(s otelllm.Step) { s.Schedule(r, 1); s.Output(r, 1); s.Finish(r, otelllm.Stop) })
		r.End()
	}
	return count
}

func TestAtOnePercentItHasWhatFullSamplingExports(t *testing.T) {
	var file bytes.Buffer
	full := rig.New(t, setup.WithSpanWriter(&file))
	serve(full, 40, func() {})
	full.Shutdown()
	g, rec := newRig(t, setup.WithSampleRatio(0.01))
	// To be read must not change what is recorded.
	serve(g, 40, func() { get(rec, "last=0s") })

	traces := get(rec, "")
	want, got := parse(t, file.Bytes()), parse(t, traces)
	random := cmp.Options{
		cmpopts.IgnoreTypes(spans.Ref{}), cmpopts.IgnoreFields(spans.Engine{}, "Run"), cmpopts.EquateEmpty(),
		// A reading splits the sum of engine time, which rounds it otherwise.
		cmp.Comparer(func(a, b time.Duration) bool { return (a - b).Abs() < 5 }),
	}
	if diff := cmp.Diff(want.requests, got.requests, random) + cmp.Diff(want.steps, got.steps, random); diff != "" || len(got.requests) != 40 {
		t.Errorf("got %d requests (-exported +recorded):\n%s", len(got.requests), diff)
	}
	for line := range bytes.Lines(traces) {
		if _, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line); err != nil {
			t.Errorf("the Collector would refuse a line: %v", err)
		}
	}
	if joined := parse(t, append(traces, get(rec, "last=3s")...)); len(joined.requests) != 40 || len(joined.steps) != 120 {
		t.Errorf("two readings together have %d requests and %d steps", len(joined.requests), len(joined.steps))
	}
}

func TestAFrozenEngineTellsOfItsOpenRequests(t *testing.T) {
	g, rec := newRig(t)
	now := float64(serve(g, 60, func() {}))
	running, finished := g.Queue("running", 10, now), g.Queue("finished", 10, now)
	g.Step(now, now+0.25, func(s otelllm.Step) {
		for _, r := range []*otelllm.Request{running, finished} {
			s.Schedule(r, 10)
			s.Output(r, 1)
		}
		s.Finish(finished, otelllm.Stop)
	})
	g.Engine.StartStep().Schedule(running, 1)
	g.Queue("waiting", 10, now+1)
	g.Start(otelllm.RequestInfo{ID: "arrived"}, now+2)
	g.Engine.Tick()
	g.Set(now + 100)

	got := parse(t, get(rec, "last=5s"))
	if want := []string{"arrived", "finished", "running", "waiting"}; !slices.Equal(got.ids(), want) || len(got.steps) > 0 {
		t.Fatalf("got %v and %d steps, want %v", got.ids(), len(got.steps), want)
	}
	for _, r := range got.requests {
		want := map[string]struct {
			state spans.State
			cause spans.Cause
			part  spans.Part
			took  float64
		}{
			"running":  {spans.StateRunning, spans.CauseStall, spans.PartDecode, 99.75},
			"waiting":  {spans.StateWaiting, spans.CauseStall, spans.PartQueue, 99},
			"arrived":  {spans.StateArrived, spans.CauseFrontend, spans.PartFrontend, 98},
			"finished": {spans.StateDone, spans.CauseFrontend, spans.PartFrontend, 99.75},
		}[r.ID]
		took, age := rig.Seconds(want.took), rig.Time(now+100).Sub(r.Arrived)
		if r.State != want.state || r.WaitingFor != want.cause || !r.Ended.IsZero() || (r.Outcome != "") != (r.ID == "finished") {
			t.Errorf("%s is in state %d with outcome %q, and waits for %q", r.ID, r.State, r.Outcome, r.WaitingFor)
		}
		if r.Causes[0].Cause != want.cause || r.Causes[0].Time != took || r.Budget[want.part] != took || r.Budget.Total() != age {
			t.Errorf("%s is %v old, with the causes %v and the budget %v", r.ID, age, r.Causes, r.Budget)
		}
	}
	want := []tracefile.Status{{Started: rig.Time(0), Now: rig.Time(now + 100), Steps: 181, Stalled: rig.Seconds(99.75), KVUsage: spans.Known(0.25), Speed: spans.Known(1.0)}}
	if diff := cmp.Diff(want, got.statuses, cmpopts.EquateApprox(0, 0.1)); diff != "" {
		t.Errorf("the status (-want +got):\n%s", diff)
	}
	if g.Engine.Close(); len(parse(t, get(rec, "")).statuses) > 0 {
		t.Error("a closed engine still has a status")
	}
}

func TestQueries(t *testing.T) {
	g, rec := newRig(t)
	serve(g, 12, func() {})
	g.Queue("open", 1, 12).Alias("known-as")
	for query, want := range map[string]string{
		"last=1.5s": "open r10 r11",
		"since=2026-01-01T00:00:02.5Z&until=2026-01-01T00:00:03.5Z": "r2 r3",
		"request=r1":    "r1 r10 r11",
		"request=known": "open",
		"request=" + parse(t, get(rec, "request=r7")).requests[0].Span.TraceID.String(): "r7",
	} {
		if got := strings.Join(parse(t, get(rec, query)).ids(), " "); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	for _, query := range []string{"last=5", "last=-1s", "since=noon", "until="} {
		if got := string(get(rec, query)); !strings.Contains(got, "must be a") {
			t.Errorf("%s: got %.80q", query, got)
		}
	}
}

// Without a tracer provider, requests have no ids, or all have their caller's.
func TestRequestsWithoutSpansAreToldApart(t *testing.T) {
	rec := recorder.New(recorder.Options{})
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, rec.EngineOption())
	defer engine.Close()
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	for i := range 8 {
		ctx := []context.Context{t.Context(), trace.ContextWithSpanContext(t.Context(), caller)}[i%2]
		if _, r := engine.StartRequest(ctx, otelllm.RequestInfo{ID: "same"}); i < 4 {
			r.Abort()
		}
	}
	if got := parse(t, get(rec, "")).ids(); len(got) != 8 {
		t.Errorf("got %v, want 8 requests", got)
	}
}

func TestARequestThatEndsDuringAReadingComesOnce(t *testing.T) {
	g, rec := newRig(t)
	var open []*otelllm.Request
	for i := range 1000 {
		open = append(open, g.Queue(fmt.Sprint(i), 1, 0))
	}
	w := recorder.BusyWriter{ResponseRecorder: httptest.NewRecorder(), Work: func() {
		// Both some that have been sent, and some that have not.
		for n := 0; n < 20 && len(open) > 1; n++ {
			open[0].Abort()
			open[len(open)-1].Abort()
			open = open[1 : len(open)-1]
		}
	}}
	rec.ServeHTTP(w, localRequest(""))
	ids := parse(t, w.Body.Bytes()).ids()
	if distinct := len(slices.Compact(slices.Clone(ids))); len(ids) != 1000 || distinct != 1000 || len(open) > 800 {
		t.Errorf("got %d requests with %d ids, while %d ended", len(ids), distinct, 1000-len(open))
	}
}

func TestEnginesBesideReaders(t *testing.T) {
	rec := recorder.New(recorder.Options{Bytes: 32 << 10})
	var engines sync.WaitGroup
	for range 3 {
		g := rig.New(t, setup.WithSampleRatio(0), setup.WithEngineOptions(rec.EngineOption()))
		engines.Go(func() { serve(g, 300, func() { time.Sleep(time.Microsecond) }) })
	}
	for range 10 {
		parse(t, get(rec, ""))
	}
	engines.Wait()
	if got := parse(t, get(rec, "")); !slices.Contains(got.ids(), "r299") || len(got.requests) > 200 || len(got.statuses) != 3 {
		t.Errorf("got %d statuses, and %v", len(got.statuses), got.ids())
	}
}

func TestWhoMayRead(t *testing.T) {
	for _, c := range []struct {
		name, peer, host, header string
		local, remote            bool
	}{
		{"curl", "127.0.0.1:1", "127.0.0.1:9464", "", true, true},
		{"IPv6", "[::1]:1", "[::1]:9464", "", true, true},
		{"IPv4 on an IPv6 socket", "[::ffff:127.0.0.1]:1", "LOCALHOST", "", true, true},
		{"the address bar", "127.0.0.1:1", "localhost:9464", "Sec-Fetch-Site: none", true, true},
		{"another machine", "192.0.2.1:1", "192.0.2.2:9464", "", false, true},
		{"another machine that says localhost", "192.0.2.1:1", "localhost", "", false, true},
		{"an unknown peer", "@", "localhost", "", false, true},
		{"a proxy", "127.0.0.1:1", "127.0.0.1:9464", "X-Forwarded-For: 127.0.0.1", false, true},
		{"a standard proxy", "127.0.0.1:1", "127.0.0.1:9464", "Forwarded: for=192.0.2.1", false, true},
		{"a proxy that keeps the host", "127.0.0.1:1", "192.0.2.2", "", false, true},
		{"nginx", "127.0.0.1:1", "127.0.0.1:9464", "HTTP/1.0", false, true},
		{"the command, by name", "127.0.0.1:1", "engine.example:9464", "Sec-Otelllm: 1", false, true},
		{"a rebound name", "127.0.0.1:1", "page.example:9464", "", false, false},
		{"a name like localhost", "127.0.0.1:1", "localhost.page.example", "Sec-Fetch-Site: same-origin", false, false},
		{"a page's script", "127.0.0.1:1", "127.0.0.1:9464", "Origin: http://page.example", false, false},
		{"a page on another port", "127.0.0.1:1", "localhost:9464", "Origin: http://localhost:3000", false, false},
		{"a sandboxed page", "127.0.0.1:1", "localhost:9464", "Origin: null", false, false},
		{"a page's tag", "127.0.0.1:1", "127.0.0.1:9464", "Sec-Fetch-Site: cross-site", false, false},
		{"a tag on another port", "127.0.0.1:1", "localhost:9464", "Sec-Fetch-Site: same-site", false, false},
	} {
		for remote, want := range map[bool]bool{false: c.local, true: c.remote} {
			rec := recorder.New(recorder.Options{Remote: remote})
			engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "private"}, rec.EngineOption())
			req, w := localRequest(""), httptest.NewRecorder()
			req.RemoteAddr, req.Host = c.peer, c.host
			if name, value, isHeader := strings.Cut(c.header, ": "); isHeader {
				req.Header.Set(name, value)
			} else if c.header != "" {
				req.ProtoMinor = 0
			}
			rec.ServeHTTP(w, req)
			if engine.Close(); strings.Contains(w.Body.String(), "private") != want || (w.Code == http.StatusForbidden) == want {
				t.Errorf("%s, with Remote %v: got %d %.80q", c.name, remote, w.Code, w.Body)
			}
		}
	}
}
