package history_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/otelllm/otelllm-go/internal/historyfile"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/spans"
)

func Example() {
	dir, _ := os.MkdirTemp("", "history")
	defer os.RemoveAll(dir)

	past := history.Open(history.Options{Dir: dir})
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, past.EngineOption())
	_, request := engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "r1"})
	request.Finish(otelllm.Stop)
	request.End()
	engine.Close()
	fmt.Println(past.Close())

	files, _ := filepath.Glob(filepath.Join(dir, "requests", "day=*", "*.parquet"))
	fmt.Println(len(files), "file of requests")
	// Output:
	// <nil>
	// 1 file of requests
}

func TestAReaderGetsTheVeryLatestAndTheOpenRequests(t *testing.T) {
	dir := t.TempDir()
	past := history.Open(history.Options{Dir: dir})
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, past.EngineOption())
	_, ended := engine.StartRequest(t.Context(), otelllm.RequestInfo{ID: "ended"})
	_, open := engine.StartRequest(t.Context(), otelllm.RequestInfo{ID: "open"})
	open.Queued()
	open.Waiting(spans.CauseGrammar)
	ended.Finish(otelllm.Stop)
	ended.End()
	read := func() (got []string) {
		historyfile.Refresh(t.Context(), []string{dir})
		for _, file := range historyfile.List([]string{dir}, nil) {
			err := historyfile.Read(file.Path, func(f *historyfile.File) error {
				rows, err := f.Records()
				for record := range rows {
					r := record.(*spans.Request)
					got = append(got, fmt.Sprintf("%s:%s%s:%v:%v", r.ID, r.Outcome, r.WaitingFor, r.Weight, f.Died(file.Path)))
				}
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		return got
	}
	if got := fmt.Sprint(read()); got != "[open:grammar:1:false ended:stop:1:false]" {
		t.Errorf("while it runs, the history has %s", got)
	}
	engine.Close()
	if err := past.Close(); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(read()); got != "[ended:stop:1:false open:abandoned:1:false]" {
		t.Errorf("once closed, the history has %s", got)
	}
}

func TestAFolderThatCannotBeWrittenCostsOneWarning(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var warnings []error
	past := history.Open(history.Options{Dir: file, Bytes: 10_000, Warn: func(err error) { warnings = append(warnings, err) }})
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, past.EngineOption())
	for range 1000 {
		engine.StartStep().End()
	}
	engine.Close()
	if err := past.Close(); err == nil || len(warnings) != 1 {
		t.Errorf("Close gives %v, after the warnings %v", err, warnings)
	}
}
