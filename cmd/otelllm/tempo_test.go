package main

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A mockTempo serves a trace file by Tempo's documented API, under /tempo.
type mockTempo struct {
	url string
	// spans are by the id of their trace, without its leading zeros.
	spans map[string][]gjson.Result
	// tooLarge makes every trace one that is past Tempo's max_bytes_per_trace.
	tooLarge bool
	// old is a Tempo without /api/v2/traces.
	old bool
}

func startTempo(t *testing.T, traces string) *mockTempo {
	text, err := os.ReadFile(traces)
	if err != nil {
		t.Fatal(err)
	}
	m := &mockTempo{spans: map[string][]gjson.Result{}}
	for line := range strings.Lines(string(text)) {
		for _, span := range gjson.Get(line, `resourceSpans.#.scopeSpans.#.spans|@flatten:{"deep":true}`).Array() {
			id := strings.TrimLeft(span.Get("traceId").Str, "0")
			m.spans[id] = append(m.spans[id], span)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /tempo/api/search", m.search)
	mux.HandleFunc("GET /tempo/api/traces/{id}", m.trace(`{"batches":%s}`))
	mux.HandleFunc("GET /tempo/api/v2/traces/{id}", m.trace(`{"trace":{"resourceSpans":%s},"metrics":{}}`))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.url = server.URL + "/tempo"
	return m
}

var hexID = regexp.MustCompile(`Id":"[0-9a-f]+`)

func (m *mockTempo) trace(envelope string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var spans []string
		for _, span := range m.spans[strings.TrimLeft(r.PathValue("id"), "0")] {
			spans = append(spans, hexID.ReplaceAllStringFunc(span.Raw, func(field string) string {
				id, _ := hex.DecodeString(field[5:])
				return field[:5] + base64.StdEncoding.EncodeToString(id)
			}))
		}
		if len(spans) == 0 || m.old && strings.Contains(r.URL.Path, "/v2/") {
			http.Error(w, "trace not found", http.StatusNotFound)
			return
		}
		envelope := envelope
		if m.tooLarge && !strings.Contains(r.URL.Path, "/v2/") {
			http.Error(w, "trace exceeds max size", http.StatusBadRequest)
			return
		} else if m.tooLarge {
			envelope = strings.TrimSuffix(envelope, "}") + `,"status":"PARTIAL"}`
		}
		fmt.Fprintf(w, envelope, `[{"resource":{},"scopeSpans":[{"spans":[`+strings.Join(spans, ",")+`]}]}]`)
	}
}

// condition matches one of a TraceQL query's, with the operator that joins it to the last.
var condition = regexp.MustCompile(`^(\{|&&|\|\|) \(?(?:span\.)?([\w.]+) (=~?) ("(?:[^"\\]|\\.)*"|\d+)\)? `)

func (m *mockTempo) search(w http.ResponseWriter, r *http.Request) {
	var allOf [][]func(gjson.Result) bool
	for rest := r.FormValue("q"); rest != "}"; {
		c := condition.FindStringSubmatch(rest)
		if c == nil {
			http.Error(w, "invalid TraceQL query: "+rest, http.StatusBadRequest)
			return
		}
		if rest = rest[len(c[0]):]; c[1] != "||" {
			allOf = append(allOf, nil)
		}
		allOf[len(allOf)-1] = append(allOf[len(allOf)-1], holds(c[2], c[3], c[4]))
	}
	number := func(name string) int64 { return gjson.Parse(r.FormValue(name)).Int() }
	if number("end")-number("start") > 168*3600 {
		http.Error(w, "range specified by start and end exceeds 168h0m0s", http.StatusBadRequest)
		return
	}
	matches := func(span gjson.Result) bool {
		return span.Get("endTimeUnixNano").Int() >= number("start")*1e9 && span.Get("startTimeUnixNano").Int() <= number("end")*1e9 &&
			!slices.ContainsFunc(allOf, func(anyOf []func(gjson.Result) bool) bool {
				return !slices.ContainsFunc(anyOf, func(holds func(gjson.Result) bool) bool { return holds(span) })
			})
	}
	var traces []string
	for _, id := range slices.Sorted(maps.Keys(m.spans)) {
		if int64(len(traces)) < number("limit") && slices.ContainsFunc(m.spans[id], matches) {
			traces = append(traces, fmt.Sprintf(`{"traceID":%q,"rootServiceName":"engine","durationMs":5}`, id))
		}
	}
	fmt.Fprint(w, strings.Replace(`{"traces":[`+strings.Join(traces, ",")+`],"metrics":{"totalBlocks":1}}`, `"traces":[],`, "", 1))
}

func holds(name, operator, literal string) func(gjson.Result) bool {
	path, want := fmt.Sprintf(`attributes.#(key==%q).value.[intValue,arrayValue.values.#.stringValue]|@flatten`, name), literal
	if text, err := strconv.Unquote(literal); err == nil {
		path, want = strings.Replace(path, "intValue", "stringValue", 1), text
	}
	if name == "name" {
		path = "[name]"
	}
	if operator == "=" {
		want = regexp.QuoteMeta(want)
	}
	pattern := regexp.MustCompile("^(?:" + want + ")$")
	return func(span gjson.Result) bool {
		return slices.ContainsFunc(span.Get(path).Array(), func(v gjson.Result) bool { return pattern.MatchString(v.String()) })
	}
}
