package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const (
	// stopGrace is how long a stop waits for what may be stuck on a pipe.
	stopGrace = 500 * time.Millisecond

	stopsItselfKey = "stops itself"
)

// stopsItself lets a command take its time after a signal, and have SIGHUP for itself.
func stopsItself(cmd *cobra.Command) { cmd.Annotations = map[string]string{stopsItselfKey: "true"} }

// stopAtSignal returns a context that the first signal cancels. If the command
// that args name does not then return, the process ends without it.
func stopAtSignal(root *cobra.Command, args []string) context.Context {
	if cmd, _, err := root.Find(args); err == nil && cmd.Annotations[stopsItselfKey] != "" {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		context.AfterFunc(ctx, stop) // so that a second signal kills
		return ctx
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, _ := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() {
		time.Sleep(stopGrace)
		exit(ctx, context.Cause(ctx), 1)
	})
	return ctx
}

// secondSignal returns a channel that is closed at the second signal to stop, which would
// otherwise kill. The third does.
func secondSignal() <-chan struct{} {
	signals, second := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		<-signals
		signal.Stop(signals)
		close(second)
	}()
	return second
}

// exit reports err and ends the process. After a signal, it does not wait long for
// a standard error that nobody reads.
func exit(ctx context.Context, err error, status int) {
	context.AfterFunc(ctx, func() {
		time.Sleep(stopGrace)
		os.Exit(status)
	})
	fmt.Fprintln(os.Stderr, "otelllm:", err)
	os.Exit(status)
}
