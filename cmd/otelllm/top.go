package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/stored"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/top"
	"github.com/otelllm/otelllm-go/otelllm/history"
)

func newTopCommand() *cobra.Command {
	var once, asJSON bool
	cmd := &cobra.Command{
		Use:   "top [URL | FOLDER]",
		Short: "Show what an engine is doing now, and why its requests wait",
		Long: `Top shows a running engine's throughput, batch and KV cache, the present causes of
delay, its tenants, and its open requests, oldest first. Enter explains one.

URL is the --metrics-addr of otelllm proxy, ingest or run, or the address of a Go
engine's recorder. FOLDER is a history, whose running processes are shown. The default
is $OTELLLM_URL, or this machine's history if an engine is running in it, or else
http://` + defaultMetricsAddr + `.`,
		Example: "  otelllm top\n  otelllm top http://127.0.0.1:9464 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			board, err := firstBoard(cmd.Context(), cmp.Or(append(args, os.Getenv("OTELLLM_URL"))...))
			switch out := cmd.OutOrStdout(); {
			case err != nil:
				return err
			case asJSON:
				for _, alarm := range board.Alarms {
					cmd.PrintErrln("warning:", alarm)
				}
				return board.WriteJSON(out)
			case once || !human.IsTerminal(out):
				return board.Write(out)
			default:
				return board.Watch(cmd.Context(), out)
			}
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "print once and exit, which is the default without a terminal")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print once, a line of JSON for each open request")
	return cmd
}

// firstBoard reads the source that is named or, if none is, the default one.
func firstBoard(ctx context.Context, source string) (*top.Board, error) {
	if source == "" {
		dir, _ := history.DefaultDir() // Without one, there is only the address.
		if stored.IsHistory(dir) {
			if board, err := firstBoard(ctx, dir); err == nil && len(board.Engines) > 0 {
				return board, nil
			}
		}
		source = defaultMetricsAddr
	}
	if stored.IsHistory(source) {
		return top.Read(ctx, &top.Board{Source: stored.Histories{source}, Name: human.Text(source)})
	}
	running, err := process.At(source)
	if err != nil {
		return nil, err
	}
	return top.Read(ctx, &top.Board{Source: running, Name: running.String()})
}
