package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/export"
)

func newExportCommand() *cobra.Command {
	var format, output string
	var source sourceFlags
	cmd := &cobra.Command{
		Use:   "export TRACES... --format FORMAT",
		Short: "Write requests or steps as CSV, or a Perfetto timeline",
		Long: `Export writes a trace file in a form for other tools:

  requests-csv   a row for each sequence
  steps-csv      a row for each scheduler step
  operators-csv  a row for each operator of each profiled step
  perfetto       a timeline for ui.perfetto.dev

It exits with 4 if nothing was under way in the range.

` + aboutTraces,
		Example: "  otelllm export traces.jsonl --format requests-csv -o requests.csv",
		Args:    needTraces,
		RunE: func(cmd *cobra.Command, paths []string) error {
			c, ok := map[string]conversion{
				"requests-csv":  {write: export.RequestsCSV},
				"steps-csv":     {write: export.StepsCSV, wholeSteps: true},
				"operators-csv": {write: export.OperatorsCSV, wholeSteps: true},
				"perfetto":      {write: export.Perfetto, wholeSteps: true},
			}[format]
			if !ok {
				return errors.New("--format must be requests-csv, steps-csv, operators-csv or perfetto")
			}
			c.source, c.output = source, output
			return c.run(cmd, paths)
		},
	}
	cmd.Flags().StringVar(&format, "format", "", "the `format`: requests-csv, steps-csv, operators-csv or perfetto")
	cmd.Flags().StringVarP(&output, "output", "o", "-", "write to this `file`, or - for standard output")
	source.register(cmd)
	return cmd
}
