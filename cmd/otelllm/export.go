package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/export"
)

func newExportCommand() *cobra.Command {
	const formats = "requests-csv, steps-csv, operators-csv, parquet or perfetto"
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
			source.wholeSteps = format != "requests-csv"
			write := map[string]func(io.Writer, []*analysis.Run) error{
				"requests-csv": export.RequestsCSV, "steps-csv": export.StepsCSV, "operators-csv": export.OperatorsCSV, "perfetto": export.Perfetto,
			}[format]
			switch {
			case write != nil:
				return source.convert(cmd, paths, output, write)
			case format != "parquet":
				return errors.New("--format must be " + formats)
			case output == "-":
				return errors.New("--format parquet writes a folder; name it with -o")
			default:
				return export.Parquet(output, source.records(cmd, paths))
			}
		},
	}
	cmd.Flags().StringVar(&format, "format", "", "the `format`: "+formats)
	cmd.Flags().StringVarP(&output, "output", "o", "-", "write to this `file`, or - for standard output")
	source.register(cmd)
	return cmd
}
