package spans

import "testing"

func TestThresholdRaisesTheWeight(t *testing.T) {
	for _, tc := range []struct {
		state        string
		weight, want float64
	}{
		{"", 1, 1},
		{"ot=th:0", 1, 1},
		{"ot=th:c", 1, 4},
		{"ot=th:08", 1, 256.0 / 248},
		{"ot=th:c0000000000000", 1, 4},
		{"a=b, ot=rv:ffffffffffffff;th:c ,c=d", 1, 4},
		{"ot=th:c", 2, 4},
		{"ot=th:c", 100, 100},
		{"ot=th:c", 0, 0},
		{"not=th:c", 1, 1},
		{"ot=path:c", 1, 1},
		{"ot=th:", 1, 1},
		{"ot=th:x", 1, 1},
		{"ot=th:c00000000000000", 1, 1},
		{"ot=th:ffffffffffffff", 1, 1},
	} {
		engine, export := &Engine{Run: "1"}, Export{Weight: tc.weight}
		request, step := Request{Engine: engine, Export: export, Outcome: Stop}, Step{Engine: engine, Export: export}
		r, err := Decode(&Span{Name: "llm_request", Attributes: request.AppendAttributes(nil), TraceState: tc.state})
		if err != nil {
			t.Fatal(err)
		}
		s, err := Decode(&Span{Name: "step", Attributes: step.AppendAttributes(nil), TraceState: tc.state})
		if err != nil {
			t.Fatal(err)
		}
		if r, s := r.(*Request).Weight, s.(*Step).Weight; r != tc.want || s != tc.want {
			t.Errorf("weight %v with %q gives %v for a request and %v for a step, want %v", tc.weight, tc.state, r, s, tc.want)
		}
	}
}
