package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// storedRun is the trace file of a run a minute ago. Its second request, with an id
// that is TraceQL, holds up the first. The crowd comes later.
func storedRun(t *testing.T, crowd int) string {
	const long = `"long\" || name != \"\\"`
	events := fmt.Sprintf(`{"type":"engine","format":2,"model":"m","wall_origin":%d}
{"type":"arrive","t":0,"id":"cmpl-7f3a-0","prompt_tokens":20,"aliases":["gateway-1","x.y"],"tenant":"a"}
`, time.Now().Add(-time.Minute).Unix())
	now := 0.0
	step := func(took float64, members string) {
		events += fmt.Sprintf(`{"type":"step","t_start":%f,"t_end":%f,"requests":[%s]}`+"\n", now, now+took, members)
		now += took
	}
	step(0.01, `{"id":"cmpl-7f3a-0","scheduled":20,"new":1}`)
	for range 100 {
		step(0.01, `{"id":"cmpl-7f3a-0","scheduled":1,"new":1}`)
	}
	events += fmt.Sprintf(`{"type":"arrive","t":%f,"id":%s,"prompt_tokens":8000,"tenant":"b"}`+"\n", now, long)
	step(1, `{"id":"cmpl-7f3a-0","scheduled":1,"new":1,"finish":"stop"},{"id":`+long+`,"scheduled":8000,"new":1,"finish":"stop"}`)
	for i := range crowd {
		events += fmt.Sprintf(`{"type":"arrive","t":%f,"id":"again","prompt_tokens":%d}`+"\n", now, i+1)
		step(0.01, fmt.Sprintf(`{"id":"again","scheduled":%d,"new":1,"finish":"stop"}`, i+1))
	}
	path := filepath.Join(t.TempDir(), "events.jsonl")
	if err := os.WriteFile(path, []byte(events), 0o600); err != nil {
		t.Fatal(err)
	}
	traces, _ := tracesOf(t, path)
	return traces
}

func TestTempoAnswersAsAFileDoes(t *testing.T) {
	file := storedRun(t, 3)
	tempo := startTempo(t, file).url
	victim := outputOf(t, "explain", file, "--request", "gateway-1")
	trace := regexp.MustCompile(`trace (\w+)`).FindStringSubmatch(victim)[1]
	for _, flags := range [][]string{
		{"explain", "--request", "cmpl-7f3a-0"},
		{"explain", "--request", " cmpl-7f3a "},
		{"explain", "--request", "x.y"},
		{"explain", "--request", "gateway"},
		{"explain", "--request", trace},
		{"explain", "--request", "slowest"},
		{"explain", "--request", `long" || name != "\`},
		{"explain", "--request", "again", "--json"},
		{"explain", "--since", "1h"},
		{"explain", "--tenant", "b"},
		{"export", "--format", "steps-csv"},
	} {
		got, warnings, err := tryOnTraces(t, append(flags, "--tempo", tempo+"/")...)
		if want := outputOf(t, append(flags, file)...); got != want || warnings != "" || err != nil {
			t.Errorf("%q gives %v, %s\n%s\nwant\n%s", flags, err, warnings, got, want)
		}
	}
	for _, address := range []string{tempo + "/api/traces/" + trace, strings.TrimPrefix(tempo, "http://") + "/api/v2/traces/" + trace + "?start=1"} {
		if got := outputOf(t, "explain", address); got != victim {
			t.Errorf("%s gives\n%s\nwant\n%s", address, got, victim)
		}
		// A page has the culprit too, and an export only what was asked for.
		if page := outputOf(t, "report", address, "-o", "-"); !strings.Contains(page, "<dt>Requests</dt><dd><b>2</b>") ||
			strings.Contains(page, "steps it has 0") || !strings.Contains(page, "it is one trace") {
			t.Errorf("the report of %s lacks the culprit, the steps or its note", address)
		}
		if rows := outputOf(t, "export", address, "--format", "requests-csv"); strings.Count(rows, "\n") != 2 {
			t.Errorf("the export of %s is\n%s", address, rows)
		}
	}
	for want, flags := range map[string][]string{
		`has the id or trace id "x.*" in http`: {"--request", "x.*"},
		`has the id or trace id "\" }`:         {"--request", `" } || { name = "llm_request`},
		`has the tenant "a\" || \"b"`:          {"--tenant", `a" || "b`},
		"nothing was under way since 20":       {"--since", "3h", "--until", "2h"},
		"exceeds 168h":                         {"--since", "30d"},
	} {
		if _, _, err := tryOnTraces(t, append(flags, "explain", "--tempo", tempo)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", flags, err, want)
		}
	}
}

func TestASearchThatIsCutShortSaysSo(t *testing.T) {
	got, warnings, err := tryOnTraces(t, "explain", "--tempo", startTempo(t, storedRun(t, 25)).url, "--request", "again", "--json")
	if strings.Count(got, "\n") != 20 || !strings.Contains(warnings, "stopped at its limit of 20 traces") || err != nil {
		t.Errorf("got %v, %s\n%s", err, warnings, got)
	}
}

func TestATraceThatIsTooLargeForTempoIsReadInPart(t *testing.T) {
	tempo := startTempo(t, storedRun(t, 0))
	tempo.tooLarge = true
	got, warnings, err := tryOnTraces(t, "explain", "--tempo", tempo.url, "--json")
	if strings.Count(got, "\n") != 2 || !strings.Contains(warnings, "only a part of trace") || err != nil {
		t.Errorf("got %v, %s\n%s", err, warnings, got)
	}
}

func TestATempoWithoutTheNewerRouteIsRead(t *testing.T) {
	file := storedRun(t, 0)
	tempo := startTempo(t, file)
	tempo.old = true
	if got, want := outputOf(t, "explain", "--tempo", tempo.url, "--json"), outputOf(t, "explain", file, "--json"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAStoreThatFailsIsNamedAndGetsNoSecretOut(t *testing.T) {
	const secret = "s3cr3t"
	var askedElsewhere atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { askedElsewhere.Store(true) }))
	defer elsewhere.Close()
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch base, _, _ := strings.Cut(r.URL.Path[1:], "/"); {
		case r.Header.Get("X-Key") != secret || user != "me" || password != secret+"/":
			http.Error(w, "unknown key "+r.Header.Get("X-Key"), http.StatusUnauthorized)
		case base == "away":
			http.Redirect(w, r, elsewhere.URL+"/login?token="+secret, http.StatusFound)
		case base == "moved":
			http.Redirect(w, r, "/login", http.StatusFound)
		case base == "login":
			fmt.Fprint(w, "\n<!doctype html><form>")
		case base == "echo":
			http.Error(w, fmt.Sprint(r.Header), http.StatusBadRequest)
		case base == "cookie":
			cookie, _ := r.Cookie("id")
			http.Error(w, "the session "+cookie.Value+" is over", http.StatusBadRequest)
		case base == "host":
			http.Error(w, fmt.Sprint("as asked: ", r.Host == "store.example"), http.StatusBadRequest)
		case base == "broken":
			http.Error(w, `{"errors":[{"msg":"no storage\u001b[2J"}]}`, http.StatusInternalServerError)
		case base == "other":
			fmt.Fprint(w, `{"status":"ok"}`)
		default:
			http.NotFound(w, r)
		}
	}))
	defer store.Close()
	down := httptest.NewServer(nil)
	down.Close()
	at := func(server *httptest.Server, path string) string {
		return strings.Replace(server.URL, "//", "//me:"+secret+"%2F@", 1) + path
	}
	expect := func(want string, args ...string) {
		t.Helper()
		stdout, stderr, err := tryOnTraces(t, append([]string{"explain", "--header", "X-Key: " + secret}, args...)...)
		if all := fmt.Sprint(stdout, stderr, err); err == nil || !strings.Contains(all, want) || strings.Contains(all, secret) || strings.Contains(all, "\x1b") {
			t.Errorf("%q gives %q, want %q and no secret", args, all, want)
		}
	}
	for address, want := range map[string]string{
		at(down, ""): "cannot reach " + down.URL, store.URL: "401 Unauthorized", at(store, "/away"): "redirect that is not followed",
		at(store, "/moved"): "a web page", at(store, "/echo"): "400 Bad Request", at(store, "/broken"): "no storage",
		at(store, "/other"): "does not answer as", "http://me:" + secret + "/@host": "in a password", "http://me:1/" + secret + "@host": "in a password",
		"ftp://me:" + secret + "@host": "not a URL",
	} {
		expect(want, "--jaeger", address)
		expect(want, "--tempo", address, "--request", "r1")
		expect(want, address+"/trace/abc?token="+secret)
	}
	for _, cookie := range []string{"a=1; id=0therS3cret; b=2", `id="0therS3cret"`} {
		_, _, err := tryOnTraces(t, "explain", "--jaeger", at(store, "/cookie"), "-H", "X-Key: "+secret, "-H", "Cookie: "+cookie)
		if err == nil || !strings.HasSuffix(err.Error(), "400 Bad Request") {
			t.Errorf("a store that repeats a part of %s gives %v", cookie, err)
		}
	}
	expect("as asked: true", "--jaeger", at(store, "/host"), "--header", "Host: store.example")
	expect("404 Not Found; check the address", "--jaeger", at(store, "/wrong"))
	expect("has no trace abc", at(store, "/trace/abc"))
	expect(`"a...b", which is no trace id`, at(store, "/trace/a...b"))
	expect("must be the only source", at(store, "/trace/abc"), "traces.jsonl")
	expect("needs quotes", "--jaeger", store.URL, "--header", "Authorization:", "Bearer", secret)
	expect("'Name: value'", "--jaeger", store.URL, "--header", "Bearer "+secret)
	expect("'Name: value'", "--jaeger", store.URL, "--header", "Key: "+secret+"\nOther: 1")
	if askedElsewhere.Load() {
		t.Error("a redirect to another host was followed")
	}
}
