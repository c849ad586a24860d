package tracemetrics

import (
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/spans"
)

func TestControlCharactersAreEscapedOnlyForATerminal(t *testing.T) {
	metrics, err := bridge.New()
	if err != nil {
		t.Fatal(err)
	}
	metrics.Add(&spans.Engine{Model: "模\x1b[2J\u009b"})
	var file, terminal strings.Builder
	if err := Print(&file, metrics); err != nil || !strings.Contains(file.String(), "\"模\x1b[2J\u009b\"") {
		t.Errorf("a file lacks the label as it was (error: %v)", err)
	}
	want := strings.NewReplacer("\x1b", `\x1b`, "\u009b", `\u009b`).Replace(file.String())
	if err := printEscaped(&terminal, metrics); err != nil || terminal.String() != want {
		t.Errorf("a terminal gets %.500q (error: %v), want %.500q", terminal.String(), err, want)
	}
}
