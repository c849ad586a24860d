package events_test

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
)

func TestReader(t *testing.T) {
	const engine, tick = `{"type":"engine","model":"m"}` + "\n", `{"type":"tick","t":1}`
	tests := []struct {
		name, content string
		events        int
		said          []string
	}{
		{"clean", engine + tick + "\n", 2, nil},
		{"whole last line without a newline", engine + tick, 2, nil},
		{"last line cut off", engine + tick[:12], 1, []string{"warning: f:2: the last line is cut off; the lines before it were read"}},
		{"bad line in the middle", engine + "\n{}\n" + tick, 3, []string{`f:3: missing field "type"`}},
		{"line over the limit", engine + strings.Repeat("x", events.MaxLine+1) + "\n" + tick, 3, []string{"f:2: line too long: the limit is 16 MiB"}},
		{"unknown types", engine + `{"type":"a"}` + "\n" + `{"type":"a"}` + "\n" + `{"type":"STEP"}` + "\n" + tick, 2, []string{
			`warning: f:2: unknown event type "a"; lines of unknown types are skipped`,
			`warning: f:4: unknown event type "STEP"; lines of unknown types are skipped`,
		}},
		{"no engine line", tick, 0, []string{`f:1: the first line must have type "engine"`}},
		{"empty", "\n", 0, []string{"f: no events: the file is empty"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.WriteFile("f", []byte(tt.content), 0o600); err != nil {
				t.Fatal(err)
			}
			var said []string
			r, err := events.Open("f", replay.Types, func(err error) { said = append(said, "warning: "+err.Error()) })
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			n := -1
			for ; err == nil; n++ {
				var line events.Line
				if line, err = r.Next(); err == nil && line.Fault != nil {
					said = append(said, line.Locate(line.Fault).Error())
				}
			}
			if !errors.Is(err, io.EOF) {
				said = append(said, err.Error())
			}
			if n != tt.events || !slices.Equal(said, tt.said) {
				t.Errorf("got %d events and %q, want %d and %q", n, said, tt.events, tt.said)
			}
		})
	}
}
