package replay

import (
	"context"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func startTelemetry(t *testing.T, options ...setup.Option) *setup.Telemetry {
	tel, err := setup.New(t.Context(), options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tel.Shutdown(context.Background()) })
	return tel
}

func TestRequestsThatNeverEndAreLetGo(t *testing.T) {
	p := NewSession(startTelemetry(t)).Open(&events.Engine{Model: "m", Role: events.Scheduler}, nil)
	// One a minute, so that some sixty are within the idle limit at a time.
	for i := range 3 * minPurgeAt {
		id := strconv.Itoa(i)
		arrive := &events.Arrive{Header: events.Header{Type: "arrive", T: events.Seconds(60 * i)}, Sequence: events.Sequence{ID: id, Parent: "p" + id, N: 2}}
		if p.play(kindOf(arrive), arrive); p.fault != nil {
			t.Fatal(p.fault)
		}
	}
	if len(p.open) > minPurgeAt || len(p.parents) > minPurgeAt {
		t.Errorf("%d requests and %d parents are still held", len(p.open), len(p.parents))
	}
}

func TestStreamErrors(t *testing.T) {
	const engine = `{"type":"engine","model":"m"}` + "\n"
	var tooMany strings.Builder
	for i := range MaxStreams + 1 {
		tooMany.WriteString(`{"type":"engine","model":"m","stream_id":` + strconv.Itoa(i) + "}\n")
	}
	tests := []struct{ name, text, want string }{
		{"never opened", engine + `{"type":"tick","t":1,"stream_id":7}`, "f:2: stream 7 is not open"},
		{"closed", engine + `{"type":"close","t":1}` + "\n" + `{"type":"tick","t":1}`, "f:3: stream 0 is not open"},
		{"ids belong to a stream", engine + `{"type":"arrive","t":1,"id":"a"}` + "\n" + engine + `{"type":"abort","t":1,"id":"a"}`, `f:4: request "a" has not arrived`},
		{"too many", tooMany.String(), "f:1025: more than 1024 streams"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.WriteFile("f", []byte(tt.text), 0o600); err != nil {
				t.Fatal(err)
			}
			_, err := File(t.Context(), startTelemetry(t), "f", func(error) {})
			if err == nil || !strings.HasPrefix(err.Error(), tt.want) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
		})
	}
}

func TestANeighbourWithARotatedFilesNameIsLeftOut(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"f": engineAt5000 + "\n" + aRuns, "f-2026-01-01T00-00-00.000-size": "notes"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	warnings := 0
	if got, err := File(t.Context(), startTelemetry(t), "f", func(error) { warnings++ }); err != nil || got.Steps != 1 || warnings != 1 {
		t.Errorf("got %+v, %d warnings and %v", got, warnings, err)
	}
}

func TestAFullEngineLetsGoOfRequestsThatIdleOutLater(t *testing.T) {
	open, purgeAt, idle := make(map[int32]bool, maxOpenRequests), 0, false
	for id := range int32(maxOpenRequests) {
		open[id] = true
	}
	purge := func(bool) {
		if idle {
			delete(open, 0)
		}
	}
	for refused := 0; isFull(open, &purgeAt, purge); refused++ {
		idle = true
		if refused > refusalsPerPurge {
			t.Fatal("it stays full")
		}
	}
	if !idle {
		t.Error("it was never full")
	}
}
