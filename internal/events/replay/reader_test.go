package replay

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/events"
)

func TestFilesAsTheyAreSaved(t *testing.T) {
	const step = `{"type":"step","t_start":1,"t_end":1}`
	begin := `{"type":"engine","model":"m"}` + "\n" + strings.Repeat(step+"\n", 9)
	tests := []struct {
		name, content string
		steps         int
		said          []string
	}{
		{"clean", begin + step + "\n", 10, nil},
		{"whole last line without a newline", begin + step, 10, nil},
		{"last line cut off", begin + step[:12], 9, []string{"warning: f:11: the last line is cut off; the lines before it were read"}},
		{"bad line in the middle", begin + "\n{}\n" + step, 10, []string{`warning: f:12: missing field "type"`}},
		{"line over the limit", begin + strings.Repeat("x", events.MaxLine+1) + "\n" + step, 10, []string{"warning: f:11: line too long: the limit is 16 MiB"}},
		{"unknown types", begin + `{"type":"a"}` + "\n" + `{"type":"a"}` + "\n" + `{"type":"STEP"}` + "\n" + step, 10, []string{
			`warning: f:11: unknown event type "a"; lines of unknown types are skipped`,
			`warning: f:13: unknown event type "STEP"; lines of unknown types are skipped`,
		}},
		{"no engine line", step, 0, []string{`f:1: the first line must have type "engine"`}},
		{"empty", "\n", 0, []string{"f: no events: the file is empty"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.WriteFile("f", []byte(tt.content), 0o600); err != nil {
				t.Fatal(err)
			}
			var said []string
			got, err := File(t.Context(), startTelemetry(t), "f", func(err error) { said = append(said, "warning: "+err.Error()) })
			if err != nil {
				said = append(said, err.Error())
			}
			if got.Steps != tt.steps || !slices.Equal(said, tt.said) {
				t.Errorf("got %d steps and %q, want %d and %q", got.Steps, said, tt.steps, tt.said)
			}
		})
	}
}
