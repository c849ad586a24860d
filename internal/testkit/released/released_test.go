package released

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/golden"
	"github.com/otelllm/otelllm-go/semconv"
)

// TestAttributes holds the names of attributes, spans and events.
func TestAttributes(t *testing.T) {
	var names []string
	for _, path := range []string{"../../../semconv/attributes.go", "../../../semconv/spans.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 {
				if text, ok := spec.Values[0].(*ast.BasicLit); ok {
					names = append(names, spec.Names[0].Name+" = "+text.Value)
				}
			}
		}
	}
	golden.Promise(t, "testdata/attributes.txt", names)
}

func TestMetrics(t *testing.T) {
	var lines []string
	for _, m := range semconv.Metrics() {
		lines = append(lines, fmt.Sprintf("%s %s %v %v", m.Name, m.Kind, m.Labels, m.Buckets))
	}
	golden.Promise(t, "testdata/metrics.txt", lines)
}

func TestFirstReleasesProgramGivesTheSameAnswers(t *testing.T) {
	answers, err := os.ReadFile("testdata/first-program.txt")
	if err != nil || len(answers) == 0 {
		t.Fatal("no answers:", err)
	}
	got := firstProgram(t)
	for line := range strings.Lines(string(answers)) {
		if !slices.Contains(got, strings.TrimSuffix(line, "\n")) {
			t.Errorf("this is gone or changed: %s", line)
		}
	}
}
