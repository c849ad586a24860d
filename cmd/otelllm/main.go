// Command otelllm traces LLM inference servers, and explains their traces.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func main() {
	root := newRootCommand()
	ctx := stopAtSignal(root, os.Args[1:])
	err := root.ExecuteContext(ctx)
	switch status, ok := errors.AsType[exitStatus](err); {
	case ok && status.cause == nil:
		os.Exit(status.code)
	case ok:
		exit(ctx, status.cause, status.code)
	case err != nil:
		exit(ctx, err, 1)
	}
}

// An exitStatus is the error of a command that chooses its status. Its cause, if
// not nil, is printed.
type exitStatus struct {
	code  int
	cause error
}

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d: %v", s.code, s.cause) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "otelllm",
		Short:         "Trace LLM inference servers, and find out why a request was slow",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		newProxyCommand(),
		newReplayCommand(),
		newIngestCommand(), newRunCommand(), newTopCommand(),
		newWhatifCommand(), newAdviseCommand(),
		newMetricsCommand(), newExplainCommand(), newReportCommand(), newExportCommand(), newCompareCommand(),
	)
	return root
}
