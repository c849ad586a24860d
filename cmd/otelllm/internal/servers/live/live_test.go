package live_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// Only a broken standard stream kills a Go program, so the test runs itself as
// a child that has one.
func TestServingOutlivesTheReaderOfItsOutput(t *testing.T) {
	if os.Getenv("LIVE_TEST_CHILD") != "" {
		config := live.Config{MetricsAddr: "127.0.0.1:0", Log: live.NewLog(io.Discard)}
		err := live.Run(t.Context(), config, func(context.Context, *setup.Telemetry) error {
			_, err := os.Stderr.WriteString("a line of the log\n")
			return err
		})
		if !errors.Is(err, syscall.EPIPE) {
			t.Errorf("got %v, want a broken pipe", err)
		}
		return
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	r.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	child.Env, child.Stderr = append(os.Environ(), "LIVE_TEST_CHILD=1"), w
	if out, err := child.Output(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
