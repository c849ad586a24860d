package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/internal/text/lines"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
)

const (
	engineLine = `{"type":"engine","model":"m","max_model_len":100}`
	// In these lines a is admitted and puts out its first token, and b waits.
	twoOpen = engineLine + `
{"type":"arrive","t":1,"id":"a","prompt_tokens":10}
{"type":"queued","t":1,"id":"a"}
{"type":"arrive","t":1,"id":"b","prompt_tokens":20}
{"type":"queued","t":1,"id":"b"}
{"type":"step","t_start":1,"t_end":1.5,"requests":[{"id":"a","scheduled":10,"cached":0,"new":1}]}`
	finishA = `{"type":"step","t_start":2,"t_end":2.5,"requests":[{"id":"a","scheduled":1,"new":1,"finish":"stop"}]}`
)

// A fixture is a server that makes a recording, and what it has logged.
type fixture struct {
	*server
	t         *testing.T
	recording string
	logged    bytes.Buffer
}

func newTelemetry(t testing.TB, options ...setup.Option) *setup.Telemetry {
	tel, err := setup.New(context.Background(), options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tel.Shutdown(context.Background()) })
	return tel
}

func newFixture(t *testing.T, options ...setup.Option) *fixture {
	return newRotatingFixture(t, rotate.Config{}, options...)
}

func newRotatingFixture(t *testing.T, rotation rotate.Config, options ...setup.Option) *fixture {
	f := &fixture{t: t, recording: filepath.Join(t.TempDir(), "events.jsonl")}
	f.server = newServer(newTelemetry(t, options...), slog.New(slog.NewTextHandler(&f.logged, nil)))
	file, err := rotate.Open(f.recording, rotation)
	if err != nil {
		t.Fatal(err)
	}
	f.record(file)
	t.Cleanup(func() { _ = f.recorder.close() })
	return f
}

// take plays what src sends, and returns the answers.
func (s *server) take(src io.Reader) string {
	var answers strings.Builder
	s.connect(struct {
		io.Reader
		io.Writer
	}{src, &answers}).run()
	return answers.String()
}

// connect sends lines on a new connection, and leaves it open. It needs a synctest bubble.
func (f *fixture) connect(text ...string) net.Conn {
	engine, ours := net.Pipe()
	go f.take(ours)
	f.t.Cleanup(func() {
		engine.Close()
		synctest.Wait()
	})
	send(engine, text...)
	return engine
}

func send(conn net.Conn, text ...string) {
	_, _ = io.WriteString(conn, strings.Join(text, "\n")+"\n")
	synctest.Wait()
}

// outlastDoubt lets time pass until no line waits to be borne out.
func (f *fixture) outlastDoubt() {
	time.Sleep(silence + tickInterval)
	synctest.Wait()
}

// wantSameReplay checks that the recording so far replays to the live metrics.
func (f *fixture) wantSameReplay() {
	f.t.Helper()
	synctest.Wait()
	tel := newTelemetry(f.t)
	if _, err := replay.File(f.t.Context(), tel, f.recording, func(error) {}); err != nil {
		f.t.Fatal(err)
	}
	if diff := cmp.Diff(rig.Read(f.t, f.tel), rig.Read(f.t, tel)); diff != "" {
		f.t.Errorf("the replay differs (-live +replayed):\n%s", diff)
	}
}

func TestLines(t *testing.T) {
	tests := []struct {
		name   string
		lines  []string
		want   rig.Samples
		logged string
	}{
		{"series exist from the engine line on", []string{engineLine},
			rig.Samples{"vllm:num_requests_running": 0, "vllm:prompt_tokens_total": 0}, "engine connected"},
		{"a bad line costs only itself", []string{twoOpen, `{"type":"queued","t":"soon"}`, finishA},
			rig.Samples{"otelllm_requests_total{outcome=stop}": 1, "otelllm_sdk_dropped_total{reason=bad_event}": 1},
			`line=7 cause="field \"t\" must be a number, not string"`},
		{"a line over the limit", []string{twoOpen, strings.Repeat("x", events.MaxLine+1), finishA},
			rig.Samples{"otelllm_requests_total{outcome=stop}": 1, "otelllm_sdk_dropped_total{reason=bad_event}": 1}, "the limit is 16 MiB"},
		{"a step with an unknown member", []string{twoOpen,
			`{"type":"step","t_start":2,"t_end":3,"preempted":["y"],"requests":[{"id":"x","new":5},{"id":"a","scheduled":1,"new":1}]}`},
			rig.Samples{"vllm:generation_tokens_total": 2, "otelllm_sdk_dropped_total{reason=bad_event}": 1}, `\"y\" has not arrived`},
		{"a line of another stream", []string{twoOpen, `{"type":"abort","t":2,"id":"a","stream_id":2}`},
			rig.Samples{"vllm:num_requests_running": 1}, "each process needs its own connection"},
		{"a request may say that it is streamed", []string{engineLine, `{"type":"arrive","t":1,"id":"a","stream":true}`, finishA},
			rig.Samples{"otelllm_requests_total{outcome=stop}": 1}, ""},
		{"lookups with no hits", []string{twoOpen, `{"type":"step","t_start":2,"t_end":3,"prefix_queries":7}`},
			rig.Samples{"vllm:prefix_cache_queries_total": 17, "vllm:prefix_cache_hits_total": 0}, ""},
		{"the id of a request that was forgotten is free", []string{engineLine, `{"type":"arrive","t":1,"id":"a"}`, `{"type":"tick","t":4000}`,
			`{"type":"arrive","t":4001,"id":"a"}`, `{"type":"queued","t":4001,"id":"a"}`},
			rig.Samples{"vllm:num_requests_waiting": 1, "otelllm_requests_total{outcome=abandoned}": 1}, ""},
		{"an error and a rejection", []string{twoOpen, `{"type":"error","t":2,"id":"a","reason":"oom"}`, `{"type":"reject","t":2,"id":"b"}`},
			rig.Samples{"otelllm_requests_total{outcome=error}": 1, "otelllm_requests_total{outcome=rejected}": 1, "vllm:num_requests_waiting": 0}, ""},
		{"a loss is counted", []string{twoOpen, `{"type":"lost","t":2,"lines":7}`},
			rig.Samples{"otelllm_sdk_dropped_total{reason=lost_event}": 7}, ""},
		{"a close", []string{twoOpen, `{"type":"close","t":2}`},
			rig.Samples{"otelllm_requests_total{outcome=abandoned}": 2}, "engine disconnected"},
		{"a second engine line starts afresh", []string{twoOpen, twoOpen},
			rig.Samples{"otelllm_requests_total{outcome=abandoned}": 2, "vllm:num_requests_running": 1}, ""},
		{"a restate ends what it leaves out, and catches up on the rest", []string{twoOpen,
			`{"type":"restate","t":60,"requests":[{"id":"b","generated":4,"running":true,"t_scheduled":3},{"id":"c","t_queued":50}]}`,
			`{"type":"step","t_start":60,"t_end":61,"requests":[{"id":"b","scheduled":1,"new":1}]}`},
			rig.Samples{
				"otelllm_requests_total{outcome=abandoned}": 1, "vllm:num_requests_running": 1, "vllm:num_requests_waiting": 1,
				"vllm:generation_tokens_total": 6, "vllm:prompt_tokens_total": 30,
				"vllm:time_to_first_token_seconds_count": 1, "vllm:inter_token_latency_seconds_count": 0,
			}, ""},
		{"a restate that has no news changes nothing", []string{twoOpen,
			`{"type":"restate","t":2,"requests":[{"id":"a","generated":1,"running":true},{"id":"b"}]}`, finishA},
			rig.Samples{
				"vllm:generation_tokens_total": 2, "vllm:prompt_tokens_total": 10, "vllm:inter_token_latency_seconds_sum": 1,
				"vllm:num_requests_waiting": 1, "vllm:num_preemptions_total": 0,
			}, ""},
		{"a restate revives a request that was forgotten", []string{engineLine, `{"type":"arrive","t":1,"id":"a"}`, `{"type":"tick","t":4000}`,
			`{"type":"restate","t":4001,"requests":[{"id":"a","generated":1,"running":true}]}`},
			rig.Samples{"vllm:num_requests_running": 1, "otelllm_requests_total{outcome=abandoned}": 1}, ""},
		{"a preemption that was lost", []string{twoOpen,
			`{"type":"restate","t":2,"requests":[{"id":"a","generated":1},{"id":"b"}]}`},
			rig.Samples{"vllm:num_requests_running": 0, "vllm:num_requests_waiting": 2, "vllm:num_preemptions_total": 1}, ""},
		{"a request that an earlier ingest knew is not counted twice", []string{engineLine,
			`{"type":"restate","t":2,"requests":[{"id":"a","prompt_tokens":10,"generated":8,"running":true,"t_arrive":0.25,"t_queued":0.5,"t_scheduled":1}]}`, finishA},
			rig.Samples{
				"otelllm_requests_total{outcome=stop}": 1, "vllm:generation_tokens_total": 1, "vllm:prompt_tokens_total": 0,
				"vllm:time_to_first_token_seconds_count": 0, "vllm:request_queue_time_seconds_sum": 0.5, "vllm:e2e_request_latency_seconds_sum": 2.25,
			}, ""},
		{"n grows as siblings arrive", []string{engineLine,
			`{"type":"arrive","t":1,"id":"0_p","parent":"p","n":2}`,
			`{"type":"arrive","t":1,"id":"1_p","parent":"p","n":2}`,
			`{"type":"arrive","t":1,"id":"2_p","parent":"p","n":3}`,
			`{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"0_p","new":1,"finish":"stop"},{"id":"1_p","new":1,"finish":"stop"},{"id":"2_p","new":4,"finish":"stop"}]}`},
			rig.Samples{"vllm:request_params_n_count": 1, "vllm:request_params_n_sum": 3, "vllm:request_max_num_generation_tokens_sum": 4}, ""},
		{"a sibling may arrive after the first has finished", []string{engineLine,
			`{"type":"arrive","t":1,"id":"0_p","parent":"p","n":2}`,
			`{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"0_p","new":1,"finish":"stop"}]}`,
			`{"type":"arrive","t":1,"id":"1_p","parent":"p","n":2}`,
			`{"type":"step","t_start":2,"t_end":30,"requests":[{"id":"1_p","new":1,"finish":"stop"}]}`},
			rig.Samples{"vllm:request_params_n_count": 1, "vllm:request_params_n_sum": 2}, ""},
		{"a parent does not wait for ever for a sibling", []string{engineLine,
			`{"type":"arrive","t":1,"id":"1_p","parent":"p","n":2}`,
			`{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"1_p","new":1,"finish":"stop"}]}`,
			`{"type":"tick","t":13}`},
			rig.Samples{"vllm:request_params_n_count": 1, "otelllm_requests_total{outcome=stop}": 1}, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				conn := f.connect(tt.lines...)
				f.outlastDoubt()
				rig.Read(t, f.tel).Want(t, tt.want)
				if misuse := rig.Read(t, f.tel).Matching("otelllm_sdk_misuse_total"); len(misuse) > 0 {
					t.Errorf("got %v", misuse)
				}
				if !strings.Contains(f.logged.String(), tt.logged) {
					t.Errorf("the log lacks %q:\n%s", tt.logged, &f.logged)
				}
				conn.Close()
				synctest.Wait()
				f.wantSameReplay()
			})
		})
	}
}

func TestBadLinesAreAllCountedButNotAllLogged(t *testing.T) {
	f := newFixture(t)
	f.take(strings.NewReader(strings.Repeat(finishA+"\n", 1000)))
	rig.Read(t, f.tel).Want(t, rig.Samples{"otelllm_sdk_dropped_total{reason=bad_event}": 1000})
	if n := strings.Count(f.logged.String(), "line must come first"); n == 0 || n > 20 {
		t.Errorf("%d lines were logged", n)
	}
}

func TestDroppedConnectionAbandonsAndMayReconnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		first := f.connect(twoOpen)
		f.connect(strings.Replace(twoOpen, `"model":"m"`, `"model":"m","engine":"1"`, 1))
		_, _ = io.WriteString(first, finishA[:30])
		first.Close()
		synctest.Wait()
		rig.Read(t, f.tel).Want(t, rig.Samples{
			"otelllm_requests_total{outcome=abandoned}": 2,
			"vllm:num_requests_running":                 0, "vllm:num_requests_running{engine=1,model_name=m}": 1,
		})

		f.connect(engineLine, `{"type":"restate","t":2,"requests":[{"id":"a","prompt_tokens":10,"generated":1,"running":true},{"id":"b"}]}`)
		rig.Read(t, f.tel).Want(t, rig.Samples{
			"vllm:num_requests_running": 1, "vllm:num_requests_waiting": 1,
			"vllm:generation_tokens_total": 1, "vllm:prompt_tokens_total": 10,
		})
		if log := f.logged.String(); !strings.Contains(log, "in the middle of the line") || strings.Contains(log, "same labels") {
			t.Errorf("got log:\n%s", log)
		}
		f.wantSameReplay()

		f.connect(engineLine)
		if !strings.Contains(f.logged.String(), "same labels") {
			t.Error("two engines with the same labels gave no warning")
		}
	})
}

func TestTimeGoesOnForAHungEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		conn := f.connect(twoOpen, `{"type":"step","t_start":1.5,"t_end":2,"requests":[{"id":"b","scheduled":20,"new":1}]}`)
		time.Sleep(30 * time.Second)
		for _, id := range []string{"c", "d", "e"} {
			send(conn, `{"type":"arrive","t":32,"id":"`+id+`"}`, `{"type":"queued","t":32,"id":"`+id+`"}`)
		}
		time.Sleep(30*time.Second + time.Millisecond)
		rig.Read(t, f.tel).Want(t, rig.Samples{
			"vllm:num_requests_running": 2, "vllm:num_requests_waiting": 3, "otelllm_stalled_seconds": 60,
			"vllm:generation_tokens_total": 2, "otelllm_requests_total{outcome=abandoned}": 0,
		})
		f.wantSameReplay()

		time.Sleep(62 * time.Minute)
		rig.Read(t, f.tel).Want(t, rig.Samples{"vllm:num_requests_running": 2, "otelllm_stalled_seconds": 63 * 60, "otelllm_requests_total{outcome=abandoned}": 0})
		f.wantSameReplay()
	})
}

func TestSpansGetTodaysDateAndTheCallersTrace(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	for name, tt := range map[string]struct {
		origin func(now float64) string
		before time.Duration // how long before now the request arrived
	}{
		"times counted from boot": {func(float64) string { return "null" }, 0},
		"an origin in 1970":       {func(float64) string { return "0" }, 0},
		"a true origin is kept":   {func(now float64) string { return fmt.Sprintf("%f", now-502) }, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				exporter := tracetest.NewInMemoryExporter()
				f, now := newFixture(t, setup.WithSpanExporter(exporter)), time.Now()
				f.connect(`{"type":"engine","model":"m","wall_origin":`+tt.origin(float64(now.Unix()))+`}`,
					`{"type":"arrive","t":500.0,"id":"a","traceparent":"00-`+traceID+`-b7ad6b7169203331-01"}`,
					`{"type":"step","t_start":500.1,"t_end":500.4,"requests":[{"id":"a","new":1,"finish":"stop"}]}`)
				if err := f.tel.Flush(t.Context()); err != nil {
					t.Fatal(err)
				}
				spans := exporter.GetSpans()
				span := spans[slices.IndexFunc(spans, func(s tracetest.SpanStub) bool { return s.Name == semconv.SpanRequest })]
				if !span.StartTime.Equal(now.Add(-tt.before)) || span.EndTime.Sub(span.StartTime) != 400*time.Millisecond {
					t.Errorf("the span runs from %v to %v, and it is %v", span.StartTime, span.EndTime, now)
				}
				if got := span.Parent.TraceID().String(); got != traceID {
					t.Errorf("got trace %s", got)
				}
			})
		})
	}
}

func readRecording(t *testing.T, name string) []string {
	r, err := lines.Open("../../../../../testdata/recordings/"+name+".events.jsonl.gz", events.MaxLine)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var text []string
	for {
		line, err := r.Next()
		if errors.Is(err, io.EOF) {
			return text
		}
		if err != nil {
			t.Fatal(err)
		}
		text = append(text, string(line))
	}
}

// Engines send real recordings at once, and lose random lines.
func TestRecordingOfManyEnginesReplaysToTheSameMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
		var engines sync.WaitGroup
		for i, name := range []string{"mixed", "cut_midflight", "aborts"} {
			text := readRecording(t, name)
			header := strings.Replace(text[0], `"engine":"0"`, fmt.Sprintf(`"engine":"%d"`, i), 1)
			text = slices.DeleteFunc(text[1:], func(string) bool { return random.IntN(50) == 0 })
			cut := random.IntN(len(text))
			engines.Go(func() {
				f.take(strings.NewReader(header + "\n" + strings.Join(text[:cut], "\n")))
				f.take(strings.NewReader(header + "\n" + strings.Join(text[cut:], "\n")))
			})
		}
		engines.Wait()
		running := rig.Read(t, f.tel).Matching("vllm:num_requests_running")
		if got := slices.Collect(maps.Values(running)); !slices.Equal(got, []float64{0, 0, 0}) {
			t.Errorf("got %v, want three engines at rest", running)
		}
		f.wantSameReplay()
	})
}

func FuzzWhatIsSavedReplays(f *testing.F) {
	f.Add(`{"type":"restate","t":3,"requests":[{"id":"a","generated":2},{"id":"0_c","parent":"c","n":2,"running":true}]}` + "\n" + finishA)
	f.Add(`{"type":"close","t":1,"stream_id":0}` + "\n" + twoOpen + "\x00")
	f.Fuzz(func(t *testing.T, text string) {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.take(strings.NewReader(twoOpen + "\n" + text))
			f.wantSameReplay()
		})
	})
}

func TestASyncWaitsForAGroupsHeldLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		conn := f.connect(`{"type":"engine","model":"m","group":"g","t":0.5}`)
		time.Sleep(2 * time.Second)
		send(conn, `{"type":"arrive","t":1,"id":"a"}`, finishA)
		began := time.Now()
		f.take(strings.NewReader(fmt.Sprintf(`{"type":"sync","t":%d}`, began.Unix())))
		rig.Read(t, f.tel).Want(t, rig.Samples{"otelllm_requests_total{outcome=stop}": 1})
		if waited := time.Since(began); waited > replay.Wait+2*tickInterval {
			t.Errorf("it waited for %v", waited)
		}
	})
}

func TestAnIngestGivesAllItsEnginesOneKeyOfItsOwn(t *testing.T) {
	ask := func(f *fixture) string { return f.take(strings.NewReader(`{"type":"key"}`)) }
	f := newFixture(t)
	if first, second, other := ask(f), ask(f), ask(newFixture(t)); len(first) < 20 || second != first || other == first {
		t.Errorf("one ingest gave %q and %q, and another %q", first, second, other)
	}
}
