// Command otelllm traces LLM inference servers, and explains their traces.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func main() {
	root := newRootCommand()
	ctx := stopAtSignal(root, os.Args[1:])
	if err := root.ExecuteContext(ctx); err != nil {
		exit(ctx, err, 1)
	}
}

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
		newIngestCommand(),
		newWhatifCommand(), newAdviseCommand(),
		newMetricsCommand(), newExplainCommand(), newReportCommand(), newExportCommand(),
	)
	return root
}
