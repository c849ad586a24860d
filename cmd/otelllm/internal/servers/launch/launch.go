// Package launch is the work of otelllm run: it runs a command beside an ingest of
// its own, and ends with it.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/ingest"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/live"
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
	Live      live.Config
	// Ingest gets a private socket, unless it names one.
	Ingest ingest.Config
}

// Run runs the command, and returns its exit status once it has ended and its
// telemetry is flushed. After an error the command has not been run.
func Run(ctx context.Context, c Config) (status int, err error) {
	if c.Ingest.Socket == "" {
		dir, err := privateDir()
		if err != nil {
			return 1, err
		}
		defer os.RemoveAll(dir)
		c.Ingest.Socket = filepath.Join(dir, "s")
	}
	// The command may change its directory.
	socket, err := filepath.Abs(c.Ingest.Socket)
	if err != nil {
		return 1, err
	}
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(append(os.Environ(), c.Env...), "OTELLLM_SOCKET="+socket)
	c.Live.Listening = func(addr net.Addr) { cmd.Env = append(cmd.Env, "OTELLLM_URL="+localURL(addr)) }

	// Signals are the command's to act on, so only its end stops ingest.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	relay := newRelay()
	defer relay.close()
	status = 1
	c.Ingest.Ready = func() error {
		if err := relay.start(cmd); err != nil {
			if status = statusCannotRun; errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
				status = statusNotFound
			}
			return err
		}
		go func() {
			_ = cmd.Wait() // the state tells how it ended
			stop()
		}()
		return nil
	}
	err = live.Run(ctx, c.Live, func(ctx context.Context, tel *setup.Telemetry) error {
		return ingest.Run(ctx, tel, c.Ingest)
	})
	if cmd.Process == nil {
		return status, err
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "otelllm: telemetry has stopped, and the command goes on:", err)
	}
	<-ctx.Done()
	if s, ok := fatalSignal(cmd.ProcessState); ok {
		return statusSignalled + int(s), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// localURL returns the address at which this machine reaches a listener.
func localURL(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		addr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}
	}
	return "http://" + addr.String()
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
