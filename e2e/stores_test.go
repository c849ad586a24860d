package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

func TestJaegerIsASource(t *testing.T) {
	jaeger := harness.StartJaeger(t)
	events := madeEngine{requests: 300, apart: 0.02, step: 0.01, long: 200, ids: 300}.events()
	events = strings.Replace(events, `"model"`, `"format":2,"model"`, 1)
	events = strings.Replace(events, `"id":"long",`, `"id":"long","aliases":["a\"&b=c"],"tenant":"batch",`, 1)
	events = strings.Replace(events, `"id":"`+madeID(7)+`",`, `"id":"`+madeID(7)+`","aliases":["one","two"],`, 1)
	recorded := harness.WriteFile(t, "made.events.jsonl", events)
	harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), append(jaeger.Env(), "OTEL_SERVICE_NAME=made"), "replay", recorded))
	jaeger.Search(t, "made", "llm_request", 301)
	file, search := replayedTraces(t, recorded), func(args ...string) string { return runOtelllm(t, append(args, "--jaeger", jaeger.URL)...) }

	// The two replays differ in their trace ids and their dates, and Jaeger cuts times to microseconds.
	traceLine, microseconds := regexp.MustCompile(`trace (\w{32})|from 20.* UTC`), regexp.MustCompile(`.*µs.*\n`)
	same := func(what, got, want string) {
		t.Helper()
		lasting := func(text string) string {
			return microseconds.ReplaceAllString(traceLine.ReplaceAllString(text, ""), "")
		}
		if lasting(got) != lasting(want) {
			t.Errorf("%s gives\n%s\nwant\n%s", what, got, want)
		}
	}
	for _, id := range []string{madeID(99), strings.TrimSuffix(madeID(99), "-0"), `a"&b=c`, "two"} {
		same(id, search("explain", "--request", id), runOtelllm(t, "explain", file, "--request", id))
	}
	victim := search("explain", "--request", madeID(99))
	trace := traceLine.FindStringSubmatch(victim)[1]
	if !strings.Contains(victim, "long of tenant batch") {
		t.Errorf("the culprit is not named in\n%s", victim)
	}
	behind, _ := url.Parse(jaeger.URL)
	routes := http.NewServeMux()
	routes.Handle("/api/v3/", httputil.NewSingleHostReverseProxy(behind))
	onlyV3 := httptest.NewServer(routes)
	defer onlyV3.Close()
	for _, id := range []string{madeID(99), "two"} {
		same(id+" by the documented API", runOtelllm(t, "explain", "--jaeger", onlyV3.URL, "--request", id), search("explain", "--request", id))
	}
	same("a trace's page by the documented API", runOtelllm(t, "explain", onlyV3.URL+"/trace/"+trace), victim)
	same("a named service by the documented API", runOtelllm(t, "explain", "--jaeger", onlyV3.URL+"/search?service=made", "--request", madeID(99)), victim)
	same("a trace id", search("explain", "--request", trace), victim)
	for _, path := range []string{"/trace/%s", "/trace/%s?uiFind=decode#top", "/api/traces/%s?prettyPrint=true", "/api/v3/traces/%s"} {
		same(path, runOtelllm(t, "explain", jaeger.URL+fmt.Sprintf(path, trace)), victim)
	}
	if page := runOtelllm(t, "report", jaeger.URL+"/trace/"+trace, "-o", "-"); !strings.Contains(page, `<th scope="row">batch</th>`) {
		t.Error("the report of a trace lacks its culprit")
	}

	// A search by time takes what was under way, though Jaeger goes by when a span began.
	rows := func(args ...string) int {
		return strings.Count(runOtelllm(t, append([]string{"export", "--format", "requests-csv"}, args...)...), "\n") - 1
	}
	root := jaeger.Trace(t, trace).Named("llm_request")[0]
	moment := func(start time.Time) string { return start.Add(1005 * time.Millisecond).Format(time.RFC3339Nano) }
	there, here := moment(time.UnixMicro(root.StartTime)), moment(time.UnixMilli(1767225600e3+99*20))
	if got, want := rows("--jaeger", jaeger.URL+"/search?service=made", "--since", there, "--until", there), rows(file, "--since", here, "--until", here); got != want || want < 30 {
		t.Errorf("%d requests were under way at one moment, want %d", got, want)
	}
	if all, batch := rows("--jaeger", jaeger.URL), rows("--jaeger", jaeger.URL, "--tenant", "batch"); all != 301 || batch != 1 {
		t.Errorf("there are %d requests, and %d of one tenant; want 301 and 1", all, batch)
	}
	if all := rows("--jaeger", onlyV3.URL); all != 301 {
		t.Errorf("the documented API gives %d requests, want 301", all)
	}
	same("the steps", fmt.Sprint(strings.Count(search("export", "--format", "steps-csv"), "\n")), fmt.Sprint(strings.Count(runOtelllm(t, "export", file, "--format", "steps-csv"), "\n")))

	for want, args := range map[string][]string{
		"has no trace 1234":           {jaeger.URL + "/trace/1234"},
		"has the id or trace id":      {"--jaeger", jaeger.URL, "--request", `x","a":"b`},
		"nothing was under way since": {"--jaeger", jaeger.URL, "--since", "5h", "--until", "4h"},
		"check the address":           {"--tempo", jaeger.URL},
	} {
		out, err := harness.Command(harness.Build(t, "cmd/otelllm"), nil, append([]string{"explain"}, args...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%q gives %v: %s; want %q", args, err, out, want)
		}
	}
}
