package export

import (
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

func TestAProfiledStepIsMarkedAndListsItsOperators(t *testing.T) {
	start := time.Unix(0, 0)
	step := &spans.Step{
		Engine: &spans.Engine{Model: "m"}, Number: 4, Start: start, End: start.Add(time.Second), BatchSize: 2, Profiled: true,
		Operators: []spans.Operator{{Name: "aten::mm", Time: 600 * time.Millisecond}, {Name: "=kernel<1, 2>", Time: time.Millisecond}},
	}
	runs := []*analysis.Run{{Start: start, Steps: []*analysis.Step{{Unusual: &analysis.Unusual{Record: step}}}}}
	var operators, steps, timeline strings.Builder
	for _, err := range []error{OperatorsCSV(&operators, runs), StepsCSV(&steps, runs), Perfetto(&timeline, runs)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for out, wanted := range map[*strings.Builder][]string{
		&operators: {",operator,time_s,step_duration_s,batch_size,prefill_tokens,host\n4,m,", ",aten::mm,0.6,1,2,0,\n", `,"'=kernel<1, 2>",0.001,`},
		&steps:     {",profiled,", ",true,"},
		&timeline:  {"decode (profiled)"},
	} {
		for _, want := range wanted {
			if !strings.Contains(out.String(), want) {
				t.Errorf("want %q in:\n%s", want, out)
			}
		}
	}
}
