package export

import (
	"encoding/csv"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

func TestEveryRowHasItsHostAndARequestEveryCause(t *testing.T) {
	start, engine := time.Date(2026, 1, 31, 14, 5, 0, 0, time.UTC), new(spans.Engine)
	request := &spans.Request{Engine: engine, Arrived: start, Session: "chat-7", ErrorType: "timeout"}
	request.Span.TraceID[15] = 1
	ofRequest := map[string]string{
		"host": "pod-3", "session": "chat-7", "error_type": "timeout", "start": "2026-01-31T14:05:00.000000000Z", "trace_id": strings.Repeat("0", 31) + "1",
	}
	for _, cause := range spans.Causes() {
		request.Causes = append(request.Causes, spans.Delay{Cause: cause, Time: time.Second})
		ofRequest["cause_"+string(cause)+"_s"] = "1"
	}
	step := &spans.Step{Engine: engine, Operators: []spans.Operator{{Name: "matmul"}}}
	runs := []*analysis.Run{{Host: "pod-3", Requests: []*spans.Request{request}, Steps: []*analysis.Step{{Unusual: &analysis.Unusual{Record: step}}}}}
	for name, test := range map[string]struct {
		write func(io.Writer, []*analysis.Run) error
		want  map[string]string
	}{
		"requests":  {RequestsCSV, ofRequest},
		"steps":     {StepsCSV, map[string]string{"host": "pod-3"}},
		"operators": {OperatorsCSV, map[string]string{"host": "pod-3"}},
	} {
		var out strings.Builder
		if err := test.write(&out, runs); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatalf("%s: %v, in\n%s", name, err, &out)
		}
		for column, want := range test.want {
			if i := slices.Index(rows[0], column); i < 0 || rows[1][i] != want {
				t.Errorf("%s: want %s to be %q in\n%s", name, column, want, &out)
			}
		}
	}
}
