package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/report"
)

func newReportCommand() *cobra.Command {
	page := conversion{write: report.Write, source: sourceFlags{maySample: true}}
	cmd := &cobra.Command{
		Use:   "report [TRACES...]",
		Short: "Write a web page with charts and a timeline of requests and steps",
		Long: `Report writes one HTML page that opens offline, with the findings of explain. A
fleet is one page. Other files are compared with the first, as by compare.

` + aboutTraces,
		Example: "  otelllm report before.jsonl after.jsonl -o report.html",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if trace := page.source.store.trace(paths); trace != "" {
				page.source.filter.Request, page.write = trace, report.WriteTrace
			}
			err := page.run(cmd, paths)
			if err == nil && page.output != "-" {
				fmt.Fprintln(cmd.ErrOrStderr(), "wrote", page.output)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&page.output, "output", "o", "report.html", "write the page to this `file`, or - for standard output")
	page.source.register(cmd)
	return cmd
}
