package explain

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/playback"
	"github.com/otelllm/otelllm-go/internal/testkit/golden"
)

// answered replays each recording apart, as on a machine of its own, and explains them together.
func answered(t *testing.T, query Query, recordings ...string) string {
	t.Helper()
	var traces sources.Files
	for _, recording := range recordings {
		command := playback.Command{Events: recording, TracesOut: filepath.Join(t.TempDir(), "traces.jsonl"), Stderr: io.Discard}
		if err := command.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		traces = append(traces, command.TracesOut)
	}
	runs, err := analysis.Read(t.Context(), traces, analysis.Options{Filter: sources.Filter{Session: query.Session}})
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if err := query.Answer(&out, runs); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestMissesAreAFinding(t *testing.T) {
	for name, phrases := range map[string][]string{
		"changed":       {"cache_miss (changed)", "at about token 192"},
		"flushed":       {"cache_miss (evicted)", "pushed out most by tenant batch", "Cache hits 48% (54% possible)"},
		"other_replica": {"cache_miss (other_replica)", "Route the turns"},
	} {
		got := strings.Join(strings.Fields(answered(t, Query{}, "../../../../../testdata/cache/"+name+".events.jsonl.gz")), " ")
		for _, phrase := range phrases {
			if !strings.Contains(got, phrase) || strings.Count(got, "cache_miss") != 1 {
				t.Errorf("%s: want one finding of a miss, and %q, in %s", name, phrase, got)
			}
		}
	}
}

// turns records an engine on which turn n of session s has n thousand tokens, and finds so many cached.
func turns(t *testing.T, engine string, cached map[int]int) string {
	lines := `{"type":"engine","model":"m","wall_origin":1790000000,"engine":"` + engine + `"}` + "\n"
	for n := range 100 {
		if tokens, here := cached[n]; here {
			lines += fmt.Sprintf(`{"type":"arrive","t":%[1]d0,"id":"t%[1]d","session":"s","prompt_tokens":%[1]d000}
{"type":"arrive","t":%[1]d0,"id":"other","session":"another"}
{"type":"abort","t":%[1]d0,"id":"other"}
{"type":"step","t_start":%[1]d0,"t_end":%[1]d1,"requests":[{"id":"t%[1]d","scheduled":%[2]d,"cached":%[3]d,"new":1,"finish":"stop"}]}
`, n, 1000*n-tokens, tokens)
		}
	}
	path := filepath.Join(t.TempDir(), "events.jsonl")
	if err := os.WriteFile(path, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestASessionAcrossMachines(t *testing.T) {
	a, b := turns(t, "a", map[int]int{1: 0, 2: 1000, 4: 2000}), turns(t, "b", map[int]int{3: 0})
	golden.Check(t, "testdata/session.txt", answered(t, Query{Session: "s"}, a, b))
	const want = `"cache":{"cached_tokens":0,"missed_tokens":2000,"at_token":null,"reason":"other_replica","replica":"a`
	if got := answered(t, Query{Request: "t3", JSON: true}, a, b); !strings.Contains(got, want) || !strings.Contains(got, `"estimated":true`) {
		t.Errorf("got %s", got)
	}
	if got := answered(t, Query{By: "session", JSON: true}, a, b); strings.Count(got, `"session":`) != 2 {
		t.Errorf("got %s", got)
	}
}

func TestALongSessionFitsAScreen(t *testing.T) {
	cached := map[int]int{}
	for n := 1; n < 100; n++ {
		cached[n] = 0
	}
	if got := answered(t, Query{Session: "s"}, turns(t, "a", cached)); strings.Count(got, "\n") > screenLines || !strings.Contains(got, "99 turns") {
		t.Errorf("got %s", got)
	}
}

func TestEachRemedyOfASmallSourceHasItsGain(t *testing.T) {
	const testdata = "../../../../../testdata/"
	got := answered(t, Query{Details: true}, testdata+"recordings/aborts.events.jsonl.gz", testdata+"causes/kv_evict-vllm-a.events.jsonl.gz")
	expect(t, strings.Join(strings.Fields(got), " "), "Replayed with max_num_seqs", "Replayed with max_num_batched_tokens", "Replayed with num_blocks")
}
