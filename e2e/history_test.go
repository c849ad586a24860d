package e2e

import (
	"encoding/json"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

const runQueries = `
import duckdb, json, sys
for block in sys.argv[1:]:
    result = duckdb.execute(block)
    names = [column[0] for column in result.description]
    print(json.dumps([dict(zip(names, row)) for row in result.fetchall()], default=str))
`

func TestTheManualsQueriesAgreeWithExplain(t *testing.T) {
	otelllm, dir := harness.Build(t, "cmd/otelllm"), t.TempDir()
	for _, name := range []string{"tenants", "gc-told"} {
		harness.Run(t, harness.Command(otelllm, nil, "replay", harness.Path("testdata", "incidents", name+".events.jsonl.gz"), "--history", dir))
	}
	var served, blamed float64
	for line := range strings.Lines(harness.Run(t, harness.Command(otelllm, nil, "explain", dir, "--json"))) {
		var request struct {
			TTFT   *float64 `json:"ttft_s"`
			Causes []struct {
				Seconds float64 `json:"by_s"`
			}
		}
		if err := json.Unmarshal([]byte(line), &request); err != nil {
			t.Fatal(err)
		}
		if request.TTFT != nil {
			served++
		}
		for _, cause := range request.Causes {
			blamed += cause.Seconds
		}
	}

	args := []string{"-c", runQueries}
	for _, block := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(contentOf(t, harness.Path("docs", "history.md")), -1) {
		args = append(args, block[1])
	}
	python := harness.Command(harness.Path(".tools", "duckdb", "bin", "python"), nil, args...)
	python.Dir = dir
	var results [][]map[string]any
	for line := range strings.Lines(harness.Run(t, python)) {
		var rows []map[string]any
		if err := json.Unmarshal([]byte(line), &rows); err != nil || len(rows) == 0 {
			t.Fatalf("a query gives %s: %v", line, err)
		}
		results = append(results, rows)
	}
	sum := func(rows []map[string]any, column string) (total float64) {
		for _, row := range rows {
			total += row[column].(float64)
		}
		return total
	}
	if got := sum(results[0], "served"); len(results) != 3 || got != served {
		t.Errorf("the first of %d queries counts %v first tokens, and explain %v", len(results), got, served)
	}
	if got := sum(results[1], "seconds"); blamed == 0 || math.Abs(got-blamed) > 1e-3 {
		t.Errorf("the second query blames %v s, and explain %v s", got, blamed)
	}
	if stall := results[2][0]; stall["reason"] != "gc" {
		t.Errorf("the longest stall is %v", stall)
	}
}
