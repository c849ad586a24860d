package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/progress"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/export"
)

func newExportCommand() *cobra.Command {
	var format, output string
	var source sourceFlags
	cmd := &cobra.Command{
		Use:   "export [TRACES...] --format FORMAT",
		Short: "Write requests or steps as CSV or Parquet, or a Perfetto timeline",
		Long: `Export writes a source in a form for other tools:

  requests-csv   a row for each sequence
  steps-csv      a row for each scheduler step
  operators-csv  a row for each operator of each profiled step
  parquet        a history, in the new folder that -o names
  perfetto       a timeline for ui.perfetto.dev

It exits with 4 if nothing was under way in the range.

` + aboutTraces,
		Example: "  otelllm export traces.jsonl --format requests-csv -o requests.csv",
		RunE: func(cmd *cobra.Command, paths []string) error {
			c, ok := map[string]conversion{
				"requests-csv":  {write: export.RequestsCSV},
				"steps-csv":     {write: export.StepsCSV, wholeSteps: true},
				"operators-csv": {write: export.OperatorsCSV, wholeSteps: true},
				"perfetto":      {write: export.Perfetto, wholeSteps: true},
			}[format]
			if format == "parquet" {
				return exportParquet(cmd, &source, paths, output)
			}
			if !ok {
				return errors.New("--format must be requests-csv, steps-csv, operators-csv, parquet or perfetto")
			}
			c.source, c.output = source, output
			return c.run(cmd, paths)
		},
	}
	cmd.Flags().StringVar(&format, "format", "", "the `format`: requests-csv, steps-csv, operators-csv, parquet or perfetto")
	cmd.Flags().StringVarP(&output, "output", "o", "-", "write to this `file`, or - for standard output")
	source.register(cmd)
	return cmd
}

func exportParquet(cmd *cobra.Command, flags *sourceFlags, paths []string, dir string) error {
	if dir == "-" {
		return errors.New("--format parquet writes a folder; name it with -o")
	}
	source, err := flags.open(paths)
	if err != nil {
		return err
	}
	observer, done := progress.Observe(cmd.ErrOrStderr())
	defer done()
	return export.Parquet(cmd.Context(), dir, source, flags.filter, observer)
}
