package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/report"
)

func newReportCommand() *cobra.Command {
	source, output, write := sourceFlags{maySample: true}, "", report.Write
	cmd := &cobra.Command{
		Use:   "report [TRACES...]",
		Short: "Write a web page with charts and a timeline of requests and steps",
		Long: `Report writes one HTML page that opens offline, with the findings of explain. A
fleet is one page. Other files are compared with the first, as by compare.

` + aboutTraces,
		Example: "  otelllm report before.jsonl after.jsonl -o report.html",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if trace := source.trace(paths); trace != "" {
				source.filter.Request, write = trace, report.WriteTrace
			}
			err := source.convert(cmd, paths, output, write)
			if err == nil && output != "-" {
				fmt.Fprintln(cmd.ErrOrStderr(), "wrote", output)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "report.html", "write the page to this `file`, or - for standard output")
	source.register(cmd)
	return cmd
}
