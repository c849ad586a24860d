package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// These tests give the commands the address of a running process.

// runningEngine serves the recorder of an engine that is sampled at 1%, and has had
// a request of 40 tokens every 100 ms for a minute. The request "long" has been
// running all along.
func runningEngine(t *testing.T, ringBytes int) (url string) {
	rec := recorder.New(recorder.Options{Bytes: ringBytes})
	info := otelllm.EngineInfo{Model: "m", MaxSequences: 8, MaxStepTokens: 4096}
	g := rig.NewEngine(t, info, setup.WithSampleRatio(0.01), setup.WithEngineOptions(rec.EngineOption()))
	type sequence struct {
		request      *otelllm.Request
		prompt, left int
	}
	rng := rand.New(rand.NewPCG(1, 2))
	open := []*sequence{{g.Queue("long", 100, 0), 100, math.MaxInt}}
	for now, arrivals := 0.0, 0; now < 60; {
		for ; float64(arrivals)/10 <= now; arrivals++ {
			prompt := 50 + rng.IntN(200)
			open = append(open, &sequence{g.Queue(fmt.Sprint("r", arrivals), prompt, now), prompt, 40})
		}
		batch, took := open[:min(len(open), info.MaxSequences)], 0.008
		for _, s := range batch {
			took += 0.0005 + 0.00005*float64(s.prompt)
		}
		g.Step(now, now+took, func(step otelllm.Step) {
			for _, s := range batch {
				step.Schedule(s.request, max(s.prompt, 1))
				step.Output(s.request, 1)
				if s.prompt, s.left = 0, s.left-1; s.left == 0 {
					step.Finish(s.request, otelllm.Length)
				}
			}
		})
		now += took
		open = slices.DeleteFunc(open, func(s *sequence) bool {
			if s.left == 0 {
				s.request.End()
			}
			return s.left == 0
		})
	}
	mux := http.NewServeMux()
	mux.Handle(recorder.Path, rec)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func TestEveryCommandTakesAnAddress(t *testing.T) {
	t.Parallel()
	url := runningEngine(t, 256<<10)
	want := outputOf(t, "explain", url, "--request", "r590")
	wantAll(t, want, "Request r590 on m", "length", "Took ")
	bare := strings.TrimPrefix(url, "http://")
	for _, pasted := range []string{url + "/", url + "/metrics", " " + url + "/metrics/ ", url + recorder.Path, bare, strings.Replace(bare, "127.0.0.1", "localhost", 1)} {
		if got := outputOf(t, "explain", pasted, "--request", "r590"); got != want {
			t.Errorf("%q gives:\n%s", pasted, got)
		}
	}
	wantAll(t, outputOf(t, "explain", url, "--request", "slowest"), "Request long on m", "open · ", "Open for 60.0 s", "It is running")
	wantAll(t, outputOf(t, "export", url, "--format", "requests-csv"), "\nlong,")
	wantAll(t, outputOf(t, "export", url, "--format", "perfetto"), "open · ")
	wantAll(t, outputOf(t, "report", url, "-o", "-"), "open request")
	wantAll(t, outputOf(t, "compare", url, url), "within noise")
	wantAll(t, outputOf(t, "whatif", url, "--set", "max_num_seqs=16"), "steps replayed", "first token, mean")

	reply, err := http.Get(url + recorder.Path)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	saved, err := os.Create(filepath.Join(t.TempDir(), "saved.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	defer saved.Close()
	if _, err := saved.ReadFrom(reply.Body); err != nil {
		t.Fatal(err)
	}
	if fromFile := outputOf(t, "explain", saved.Name()); fromFile != outputOf(t, "explain", url) {
		t.Errorf("the saved reply gives:\n%s", fromFile)
	}
}

func TestAnAddressTellsOfItsLosses(t *testing.T) {
	t.Parallel()
	rec := recorder.New(recorder.Options{})
	g := rig.New(t, setup.WithEngineOptions(rec.EngineOption(), otelllm.WithMaxOpenRequests(1)), setup.WithLossHandler(rec.AddLoss))
	g.Queue("a", 1, 0)
	g.Queue("b", 1, 0)
	g.Tel.Dropped("lost_event", 3)
	g.Tel.Dropped("lost_event", 4)
	server := httptest.NewServer(rec)
	defer server.Close()
	wantAll(t, outputOf(t, "explain", server.URL, "--json", "--summary"), "7 events were lost", "1 request was dropped at the limit on open requests")
}

func TestAWindowAndItsOpenRequestsDistortNoFigure(t *testing.T) {
	t.Parallel()
	// The short requests put out 400 tokens a second, and the long one a token in each of 84 steps.
	small := runningEngine(t, 64<<10)
	for _, args := range [][]string{{small}, {runningEngine(t, 0), "--since", "2026-01-01 00:00:55"}} {
		var run struct {
			Open       int                   `json:"open_requests"`
			Length     float64               `json:"duration_s"`
			Throughput float64               `json:"output_tokens_per_s"`
			EndToEnd   struct{ Max float64 } `json:"e2e_s"`
		}
		line := outputOf(t, append([]string{"explain", "--json", "--summary"}, args...)...)
		if err := json.Unmarshal([]byte(line), &run); err != nil {
			t.Fatal(err, line)
		}
		if run.Open < 2 || run.Length > 10 || math.Abs(run.Throughput-484) > 15 || run.EndToEnd.Max == 0 || run.EndToEnd.Max > 1 || strings.Contains(line, "not sampled") {
			t.Errorf("%v: want a short run with open requests, 484 tokens a second and none that took over 1 s, but got %s", args, line)
		}
	}
	if table := outputOf(t, "compare", small, small); !regexp.MustCompile(`throughput +(47|48)\d`).MatchString(table) {
		t.Errorf("want 484 tokens a second in:\n%s", table)
	}
	_, warnings, _ := tryOnTraces(t, "explain", small, "--since", "2026-01-01 00:00:01")
	wantAll(t, warnings, "the recorder reaches back only to 2026-01-01 00:00:5")
}

func TestWhatGoesWrongWithAnAddressIsNamed(t *testing.T) {
	t.Parallel()
	serve := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server
	}
	url, empty := runningEngine(t, 64<<10), serve(recorder.New(recorder.Options{}).ServeHTTP).URL
	other := serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }).URL
	redirecting := serve(http.RedirectHandler(url+recorder.Path, http.StatusFound).ServeHTTP).URL
	hangingUp := serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
	remote := serve(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = "192.0.2.1:1"
		recorder.New(recorder.Options{}).ServeHTTP(w, r)
	}).URL
	cut := serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(recorderwire.ReplyHeader, "1")
		w.Header().Set("Content-Length", "1000")
		fmt.Fprintln(w, `{"resourceSpans":[]}`)
	}).URL
	for want, args := range map[string][]string{
		"in a password":             {"top", other + "/secret@host"},
		"needs --jaeger or --tempo": {"explain", strings.Replace(other, "http://", "me:secret@", 1)},
		`no request since 2026-01-02 00:00:00 UTC has the id`: {"explain", url, "--request", "r500", "--since", "2026-01-02"},
		"is not a URL such as":                                {"explain", "http://"},
		other + " has no recorder":                            {"top", other},
		"with status 302":                                     {"explain", redirecting},
		url + "/v1 has no recorder":                           {"explain", url + "/v1"},
		"cannot reach " + hangingUp:                           {"top", strings.Replace(hangingUp, "//", "//me:secret@", 1)},
		"other machines; to allow that":                       {"report", remote, "-o", "-"},
		"broke off":                                           {"explain", cut},
		"nothing was under way in the recorder":               {"export", "--format", "steps-csv", empty},
		"nothing was under way until 2025-01-01":              {"explain", url, "--until", "2025-01-01"},
		`"r1000" in the recorder at ` + url + ", which r":     {"explain", url, "--request", "r1000"},
	} {
		if _, _, err := tryOnTraces(t, args...); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%v: got %v, want %q", args, err, want)
		}
	}
	wantAll(t, outputOf(t, "explain", empty, url, "--request", "long"), "Request long")
	_, warnings, _ := tryOnTraces(t, "explain", empty, url)
	wantAll(t, warnings, "nothing was under way in the recorder at "+empty)
	wantAll(t, outputOf(t, "top", empty), "No engine is reporting")
}

func BenchmarkTopWithTenThousandOpenRequests(b *testing.B) {
	rec := recorder.New(recorder.Options{})
	g := rig.New(b, setup.WithSampleRatio(0), setup.WithEngineOptions(rec.EngineOption()))
	for i := range 10_000 {
		g.Queue(fmt.Sprintf("chatcmpl-%032x", i), 100, float64(i)*time.Millisecond.Seconds())
	}
	server := httptest.NewServer(rec)
	defer server.Close()
	for b.Loop() {
		root := newRootCommand()
		root.SetArgs([]string{"top", server.URL})
		root.SetOut(new(strings.Builder))
		if err := root.ExecuteContext(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}
