package harness

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	stopGrace    = 15 * time.Second
	logTailBytes = 8 << 10
)

// FreeAddr returns a loopback address, host:port, that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// Command is [exec.Command] with env added to the environment. The developer's
// own OTEL_* variables are left out, lest a test export to their backend,
// and their history is left alone.
func Command(program string, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL_") })
	cmd.Env = slices.Concat(inherited, []string{"XDG_STATE_HOME=" + Path("out", "state")}, env)
	return cmd
}

// Run runs cmd to its end and returns its standard output. It fails the test
// unless cmd succeeds.
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(stdout)
}

// A Process is a server that a test started.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	err     error // set before exited is closed
}

// Start starts cmd and stops it when the test ends. Unless readyURL is empty, it
// waits until a GET of that URL succeeds.
func Start(t testing.TB, cmd *exec.Cmd, readyURL string) *Process {
	t.Helper()
	name := filepath.Base(cmd.Path)
	p := &Process{cmd: cmd, logPath: filepath.Join(t.TempDir(), name+".log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	// In a group of its own, so that its workers can be killed with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.Stop() // many servers report SIGTERM as a failure
		if t.Failed() {
			text := p.Log()
			t.Logf("end of the log of %s:\n%s", name, text[max(0, len(text)-logTailBytes):])
		}
	})
	if readyURL != "" {
		Eventually(t, name+" is ready", func() error {
			select {
			case <-p.exited:
				t.Fatalf("%s exited before it was ready: %v", name, p.err)
			default:
			}
			_, err := Get(readyURL)
			return err
		})
	}
	return p
}

// Stop sends SIGTERM, kills the process if it lingers, and returns how it exited.
// It may be called more than once.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has exited
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		<-p.exited
	}
	return p.err
}

// Log returns what the process has written so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
