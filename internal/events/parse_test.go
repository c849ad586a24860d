package events_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
)

func at(kind string, t events.Seconds) events.Header {
	return events.Header{Type: kind, T: t}
}

// One parser reads all lines, as those of a file.
var parser = events.Parser{Types: replay.Types}

func parse(line string) (events.Event, error) { return parser.Parse([]byte(line)) }

func step(stream int64, start, end events.Seconds) events.Interval {
	return events.Interval{Header: events.Header{Type: "step", Stream: stream, T: end}, Start: start, End: end}
}

var undated = events.Header{Type: "engine"}

var good = []struct {
	name, line string
	want       events.Event
}{
	{"engine with defaults", `{"type":"engine","model":"m","other":[1]}`,
		&events.Engine{Header: undated, Role: events.Scheduler, Model: "m", Engine: "0"}},
	{"labels written as numbers", `{"type":"engine","model":"m","engine":3,"cache_config":{"a":16,"b":"x"},"wall_origin":0}`,
		&events.Engine{Header: undated, Role: events.Scheduler, Model: "m", Engine: "3", CacheConfig: map[string]events.Label{"a": "16", "b": "x"}, WallOrigin: new(events.Seconds(0))}},
	{"arrive", `{"t":1.5, "id":"a", "prompt_tokens":7, "parent":null, "lora":"sql", "type":"arrive"}`,
		&events.Arrive{Header: at("arrive", 1.5), Sequence: events.Sequence{ID: "a", PromptTokens: 7, LoRA: "sql"}}},
	{"a step's field on another line is unknown", `{"type":"abort","t":0,"id":"a","swapped":"yes"}`,
		&events.End{About: events.About{Header: at("abort", 0), ID: "a"}}},
	{"absent is not zero", `{"type":"step","stream_id":2,"t_start":1,"t_end":2,"swapped":0,"requests":[{"id":"a","scheduled":4,"cached":0},{"id":"b","scheduled":1,"new":1,"finish":"stop"}]}`,
		&events.Step{Interval: step(2, 1, 2), Swapped: new(0), Requests: []events.Row{
			{ID: "a", Scheduled: 4, Cached: new(0)}, {ID: "b", Scheduled: 1, New: 1, Finish: "stop"}}}},
	{"a request's own stream flag is unknown", `{"type":"arrive","t":1,"id":"a","stream":true}`,
		&events.Arrive{Header: at("arrive", 1), Sequence: events.Sequence{ID: "a"}}},
	{"counts written as floats", `{"type":"step","t_start":0.1,"t_end":2,"swapped":1e2,"requests":[{"id":"1.0","scheduled":10.0,"cached":0.0}]}`,
		&events.Step{Interval: step(0, 0.1, 2), Swapped: new(100), Requests: []events.Row{{ID: "1.0", Scheduled: 10, Cached: new(0)}}}},
	{"restate", `{"type":"restate","t":2,"requests":[{"id":"a","t_arrive":1,"generated":3,"running":true}]}`,
		&events.Restate{Header: at("restate", 2), Requests: []events.OpenSequence{
			{Sequence: events.Sequence{ID: "a"}, Arrived: new(events.Seconds(1)), Generated: 3, Running: true}}}},
	{"a type within a field", `{"x":{"type":"step"}, "type": "tick", "t": 1}`, &events.Tick{Header: at("tick", 1)}},
	{"an id that is not UTF-8", "{\"type\":\"abort\",\"t\":0,\"id\":\"a\xff\"}", &events.End{About: events.About{Header: at("abort", 0), ID: "a\uFFFD"}}},
	{"a type that is given twice", `{"type":"step","t":1,"type":"tick"}`, &events.Tick{Header: at("tick", 1)}},
	{"a type that is given again in capitals", `{"type":"step","t":1,"TYPE":"tick"}`, &events.Tick{Header: at("tick", 1)}},
	{"error", `{"type":"error","t":2,"id":"a","reason":"oom"}`,
		&events.End{About: events.About{Header: at("error", 2), ID: "a"}, Reason: "oom"}},
}

var bad = []struct{ name, line, want string }{
	{"not JSON", `hello`, "bad JSON"},
	{"cut off", `{"type":"step","t_st`, "bad JSON"},
	{"two objects", `{"type":"tick","t":1}{"type":"tick","t":1}`, "bad JSON"},
	{"text after a NUL", `{"type":"tick","t":1}` + "\x00x", "bad JSON"},
	{"nested too deeply", `{"x":` + strings.Repeat("[", 20_000), "max depth"},
	{"a list", `[1]`, "each line must be one JSON object"},
	{"the start of a list", `[`, "each line must be one JSON object"},
	{"old Mac line ends", "{}\r{}", "CR alone"},
	{"count too large", `{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","draft":2147483648}]}`, "not a count from 0 to 2147483647"},
	{"a start after the end", `{"type":"tick","t":1}{`, "bad JSON"},
	{"a comma and no field", `{"type":"close",}`, "bad JSON"},
	{"a number that JSON lacks", `{"type":"status","t":1,"kv_usage":NaN}`, `"kv_usage" must be a number, not NaN or infinite`},
	{"an id that is a number", `{"type":"queued","t":1,"id":17}`, `"id" must be a string, not 17`},
	{"a count that is a truth value", `{"type":"lost","t":1,"lines":true}`, `"lines" must be a whole number, not true`},
	{"NaN for a text", `{"type":"arrive","t":1,"id":"a","lora":NaN}`, `"lora" must be a string, not NaN or infinite`},
	{"no type", `{"t":1}`, `missing field "type"`},
	{"a type only within a field", `{"x":{"type":"tick"},"t":1}`, `missing field "type"`},
	{"another clock, before the line's time", `{"type":"finish","t_finish":1790000000,"id":"a","t":1}`, `"t_finish" is 1.79e+09, too far`},
	{"unknown type", `{"type":"\u001b"}`, `unknown event type "\x1b"`},
	{"no time", `{"type":"queued","id":"a"}`, `missing field "t"`},
	{"null time", `{"type":"queued","id":"a","t":null}`, `missing field "t"`},
	{"no id", `{"type":"arrive","t":1}`, `missing field "id"`},
	{"an empty id", `{"type":"arrive","t":1,"id":""}`, `missing field "id"`},
	{"an empty id, in a line that is mended", `{"type":"arrive","t":1,"id":"","n":2.0}`, `missing field "id"`},
	{"an empty model", `{"type":"engine","model":""}`, `missing field "model"`},
	{"no model", `{"type":"engine"}`, `missing field "model"`},
	{"time as text", `{"type":"queued","id":"a","t":"1"}`, `field "t" must be a number, not string`},
	{"time in nanoseconds", `{"type":"tick","t":1700000000000000000}`, "not a time in seconds"},
	{"fractional count", `{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","new":1.5}]}`, `field "new" must be a whole number, not 1.5`},
	{"negative count", `{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","new":-3}]}`, `requests[0]: field "new" is -3, not a count`},
	{"step backwards", `{"type":"step","t_start":2,"t_end":1}`, "before it starts"},
	{"usage in percent", `{"type":"step","t_start":1,"t_end":2,"kv_usage":25}`, "not between 0 and 1"},
	{"unknown finish", `{"type":"step","t_start":1,"t_end":2,"requests":[{"id":"a","finish":"eos"}]}`, `field "finish" is "eos"`},
	{"later format", `{"type":"engine","format":3}`, "unknown format version 3"},
	{"traces", `{"resourceSpans":[]}`, "this is an OTLP trace file"},
	{"metrics", `# HELP vllm:x y`, "this is a Prometheus metrics file"},
}

func TestParse(t *testing.T) {
	for _, tt := range good {
		t.Run(tt.name, func(t *testing.T) {
			got, err := parse(tt.line)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("%s (-want +got):\n%s", tt.line, diff)
			}
		})
	}
}

func TestParseNamesTheCause(t *testing.T) {
	for _, tt := range bad {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := parse(tt.line); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("%.100s: got error %v, want %q", tt.line, err, tt.want)
			}
		})
	}
}

func TestAWrongCountTakesItsPartnerWithIt(t *testing.T) {
	got, _ := parse(`{"type":"step","t_start":1,"t_end":2,"prefix_hits":"1","prefix_queries":4,"mm_queries":2,"mm_hits":null,` +
		`"requests":[{"new":7},{"id":"a","draft":3,"accepted":-1}]}`)
	want := &events.Step{Interval: step(0, 1, 2), MediaQueries: new(2), Requests: []events.Row{{ID: "a"}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// A reader tells a last line that was cut off from a wrong one by this error.
func TestALineCutAnywhereIsBadSyntax(t *testing.T) {
	for _, tt := range good {
		for end := 1; end < len(tt.line); end++ {
			if _, err := parse(tt.line[:end]); !errors.Is(err, events.ErrSyntax) {
				t.Errorf("%s: got error %v, want bad JSON", tt.line[:end], err)
			}
		}
	}
}

func TestTimesAreRoundedNotTruncated(t *testing.T) {
	for want := time.Duration(0); want < 48*time.Hour; want += 17_000_003 * time.Microsecond {
		event, err := parse(fmt.Sprintf(`{"type":"tick","t":%.6f}`, want.Seconds()))
		if err != nil || event.Head().T.Duration() != want {
			t.Fatalf("got %v, %v; want %v", event, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, tt := range good {
		f.Add(tt.line)
	}
	for _, tt := range bad {
		f.Add(tt.line[:min(len(tt.line), 200)])
	}
	f.Fuzz(func(t *testing.T, line string) {
		event, err := parse(line)
		if event == nil && err == nil {
			t.Fatalf("got %v and %v", event, err)
		}
		if err != nil && strings.ContainsAny(err.Error(), "\x1b\n") {
			t.Fatalf("control character in %q", err)
		}
	})
}

func BenchmarkParseStep(b *testing.B) {
	rows := make([]string, 256)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id":"chatcmpl-%032x","scheduled":1,"new":1}`, i)
	}
	line := []byte(`{"type":"step","t_start":1,"t_end":2,"requests":[` + strings.Join(rows, ",") + `]}`)
	b.SetBytes(int64(len(line)))
	for b.Loop() {
		event, err := parser.Parse(line)
		if err != nil {
			b.Fatal(err)
		}
		replay.Types([]byte("step")).Release(event)
	}
}

func BenchmarkParseShortLines(b *testing.B) {
	const id = `"id":"chatcmpl-0123456789abcdef0123456789abcdef"`
	lines := [][]byte{
		[]byte(`{"type":"arrive","t":5000.123456,` + id + `,"prompt_tokens":100,"max_tokens":256}`),
		[]byte(`{"type":"queued","t":5000.123456,` + id + `}`),
		[]byte(`{"type":"step","t_start":5000.123456,"t_end":5000.234567,"decoding":254,"requests":[{` + id + `,"scheduled":1,"new":1,"finish":"length"},{` +
			id + `,"scheduled":100,"cached":0,"new":1}],"kv_usage":0.5}`),
	}
	for b.Loop() {
		for _, line := range lines {
			event, err := parser.Parse(line)
			if err != nil {
				b.Fatal(err)
			}
			replay.Types([]byte(event.Head().Type)).Release(event)
		}
	}
}
