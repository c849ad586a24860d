package main

import (
	"cmp"
	"errors"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
)

func newExplainCommand() *cobra.Command {
	var query explain.Query
	var source sourceFlags
	groupings := english.WordSeries(explain.Groupings(), "or")
	cmd := &cobra.Command{
		Use:   "explain [TRACES...]",
		Short: "Say what is wrong with a service, or why one request was slow",
		Long: `Explain says on one screen what is wrong with an engine or a fleet: since when, at
what cost, and what to do. With --request it explains one request, in plain
sentences, with its causes and a waterfall.

` + aboutTraces,
		Example: "  otelllm explain traces.jsonl\n  otelllm explain traces.jsonl --request r41\n  otelllm explain traces.jsonl --request slowest\n" +
			"  otelllm explain http://localhost:16686/trace/4bf92f3577b34da6\n  otelllm explain --tempo http://localhost:3200 --request r41",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if query.By != "" && !slices.Contains(explain.Groupings(), query.By) {
				return errors.New("--by must be " + groupings)
			}
			if !query.Summary && query.By == "" && query.Session == "" {
				query.Trace = source.trace(paths)
			}
			source.filter.Request = cmp.Or(query.Request, query.Trace)
			source.filter.Session = query.Session
			source.maySample, source.noAnatomy = !query.WantsRequests(), !query.Details
			return source.convert(cmd, paths, "-", query.Answer)
		},
	}
	cmd.Flags().StringVar(&query.Request, "request", "", "explain the request with this `id`, of any kind, or the \"slowest\"")
	cmd.Flags().StringVar(&query.Session, "session", "", "show the turns of the session, or the caller's trace, with this `id`")
	cmd.Flags().BoolVar(&query.JSON, "json", false, "print a line of JSON for each sequence")
	cmd.Flags().BoolVar(&query.Summary, "summary", false, "sum up each run, even at a trace's address; with --json, as a line of figures")
	cmd.Flags().BoolVar(&query.Details, "details", false, "print each engine's tables, or a request's time budget")
	cmd.Flags().StringVar(&query.By, "by", "", "give the figures of each `group`: "+groupings)
	cmd.MarkFlagsMutuallyExclusive("summary", "request", "session")
	cmd.MarkFlagsMutuallyExclusive("by", "request", "session")
	cmd.MarkFlagsMutuallyExclusive("by", "details")
	source.register(cmd)
	return cmd
}
