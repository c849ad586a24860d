package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/top"
)

func newTopCommand() *cobra.Command {
	var once, asJSON bool
	cmd := &cobra.Command{
		Use:   "top [URL]",
		Short: "Show what an engine is doing now, and why its requests wait",
		Long: `Top shows a running engine's throughput, batch and KV cache, the present causes of
delay, its tenants, and its open requests, oldest first. Enter explains one.

URL is the --metrics-addr of otelllm proxy, ingest or run, or the address of a Go
engine's recorder. The default is $OTELLLM_URL, or http://` + defaultMetricsAddr + `.`,
		Example: "  otelllm top\n  otelllm top http://127.0.0.1:9464 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			running, err := process.At(cmp.Or(append(args, os.Getenv("OTELLLM_URL"), defaultMetricsAddr)...))
			if err != nil {
				return err
			}
			board, err := top.Read(cmd.Context(), running, nil)
			switch out := cmd.OutOrStdout(); {
			case err != nil:
				return err
			case asJSON:
				for _, alarm := range board.Alarms() {
					cmd.PrintErrln("warning:", alarm)
				}
				return board.WriteJSON(out)
			case once || !human.IsTerminal(out):
				return board.Write(out)
			default:
				return top.Watch(cmd.Context(), running, board, out)
			}
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "print once and exit, which is the default without a terminal")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print once, a line of JSON for each open request")
	return cmd
}
