// Package launch is the work of otelllm run: it runs a command beside an ingest of
// its own, and ends with it.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/ingest"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// A shell's statuses for a command that cannot be run, that is not found, and that
// a signal has ended, whose number is added.
const (
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignalled = 128
)

// Config says what to run.
type Config struct {
	// Args is the command with its arguments, and Env what its environment gains.
	Args, Env []string
	// Ingest gets a private socket, unless it names one.
	ingest.Config
}

// Run runs the command, and returns its exit status once it has ended and its
// telemetry is flushed. Whatever fails in the telemetry, the command runs.
func Run(ctx context.Context, c Config) (status int, err error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// Signals are the command's to act on, so only its end stops ingest.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	relay := newRelay()
	defer relay.close()
	start := sync.OnceValue(func() error {
		if err := relay.start(cmd); err != nil {
			return err
		}
		go func() {
			_ = cmd.Wait() // the state tells how it ended
			stop()
		}()
		return nil
	})

	last := &lastWords{byRun: map[string]*lastMoments{}}
	c.Options = append(c.Options, setup.WithSinks(last))
	failure := c.observe(ctx, func(env []string) error {
		cmd.Env = env
		return start()
	})
	switch err := start(); {
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return statusNotFound, err
	case err != nil:
		return statusCannotRun, err
	case failure != nil:
		fmt.Fprintln(os.Stderr, "otelllm: warning: the command goes on without telemetry:", failure)
	}
	<-ctx.Done()
	last.write(os.Stderr, !cmd.ProcessState.Success() && !relay.signalled.Load())
	if s := fatalSignal(cmd); s > 0 {
		return statusSignalled + int(s), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// observe runs ingest until ctx is done, and calls start with the command's environment.
func (c Config) observe(ctx context.Context, start func(env []string) error) error {
	if c.Socket == "" {
		dir, err := privateDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		c.Socket = filepath.Join(dir, "s")
	}
	// The command may change its directory.
	socket, err := filepath.Abs(c.Socket)
	if err != nil {
		return err
	}
	// That variable was meant for us. It would also start vLLM's own tracer, and each
	// request would have two spans.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=") })
	env = append(append(env, c.Env...), "OTELLLM_SOCKET="+socket)
	c.Listening = func(url string) { env = append(env, "OTELLLM_URL="+url) }
	c.Optional, c.Ready = true, func() error { return start(env) }
	return ingest.Run(ctx, c.Config)
}

// privateDir makes a directory whose name leaves room for a socket's.
func privateDir() (string, error) {
	const longestParent = 80
	parent := os.TempDir()
	if len(parent) > longestParent {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "otelllm-")
	if err != nil {
		return "", fmt.Errorf("give --socket: %w", err)
	}
	return dir, nil
}
