package launch

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
)

var relayed = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// A relay passes this process's signals on to the command.
//
// The command shares our process group, so that it keeps the terminal and job
// control. A signal to the group, such as Ctrl-C, therefore reaches it already, and
// many servers take a second one as an order to skip their drain. Go does not say
// where a signal came from, so the relay keeps a bystander in the group, and passes
// on only the signals that the bystander has survived.
type relay struct {
	signals chan os.Signal
	// nohup is true if this process was started with SIGHUP ignored.
	nohup bool
	// signalled is true once the command has been told to stop.
	signalled atomic.Bool
}

func newRelay() *relay {
	r := &relay{signals: make(chan os.Signal, 16), nohup: signal.Ignored(syscall.SIGHUP)}
	signal.Notify(r.signals, relayed...)
	return r
}

// start starts the command, and relays signals to it until close.
func (r *relay) start(cmd *exec.Cmd) error {
	// A command inherits the signals that are ignored, and not those that are handled.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if r.nohup {
		signal.Ignore(syscall.SIGHUP)
	}
	b := newBystander()
	if err := cmd.Start(); err != nil {
		b.dismiss()
		return err
	}
	go func() {
		defer func() { b.dismiss() }()
		for s := range r.signals {
			if s == os.Interrupt || s == syscall.SIGTERM {
				r.signalled.Store(true)
			}
			var endedBy os.Signal
			if b != nil && !b.survived() {
				endedBy, b = b.dismiss(), newBystander()
			}
			if s != endedBy {
				_ = cmd.Process.Signal(s) // it may have ended
			}
		}
	}()
	return nil
}

func (r *relay) close() {
	signal.Stop(r.signals)
	close(r.signals)
}

// A bystander is a process that any signal ends, and that echoes until then.
type bystander struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out io.Reader
}

// newBystander returns nil on a system that has no cat, where every signal is passed on.
func newBystander() *bystander {
	cmd := exec.Command("cat")
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if inErr != nil || outErr != nil || cmd.Start() != nil {
		return nil
	}
	return &bystander{cmd, in, out}
}

// survived needs no delay: a process acts on a pending signal before it reads again.
func (b *bystander) survived() bool {
	echo := []byte{'\n'}
	_, _ = b.in.Write(echo) // if this fails, so does the read
	_, err := io.ReadFull(b.out, echo)
	return err == nil
}

// dismiss waits for the bystander's end, and returns the signal that caused it.
func (b *bystander) dismiss() os.Signal {
	if b == nil {
		return nil
	}
	b.in.Close()
	_ = b.cmd.Wait() // the state tells how it ended
	return fatalSignal(b.cmd)
}

// fatalSignal is -1 for a command that exited by itself.
func fatalSignal(cmd *exec.Cmd) syscall.Signal {
	return cmd.ProcessState.Sys().(syscall.WaitStatus).Signal()
}
