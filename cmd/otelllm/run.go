package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/launch"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run vLLM, SGLang or another engine with its telemetry on",
		Long: `Run starts ingest on a private socket, and runs COMMAND with OTELLLM_SOCKET set,
which turns on the plugins of the Python package. It passes signals on to COMMAND.
When that ends, it flushes the telemetry and exits with COMMAND's status. A port
or a file that it cannot have costs a warning, and COMMAND runs all the same.

Spans go to OTEL_EXPORTER_OTLP_ENDPOINT, if it is set, and to --traces-out.`,
		Example: `  otelllm run --traces-out traces.jsonl -- vllm serve MODEL
  otelllm run -- python -m sglang.launch_server --model-path MODEL`,
	}
	// What follows the command's name is the command's, with or without "--".
	cmd.Flags().SetInterspersed(false)
	var c launch.Config
	finish := ingestFlags(cmd, &c.Config, "a private one", 2*time.Second)
	tenantHeader := cmd.Flags().String("tenant-header", "", "`name` of the request header that gives the tenant; a credential is recorded as its hash")
	profileEvery := cmd.Flags().Uint("profile-every", 0, "run one step in `N` under torch.profiler, for its time by operator; 0 profiles none")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("give a command to run, as in: otelllm run -- vllm serve MODEL")
		}
		if err := cmp.Or(checkHeaderName(cmd, "tenant-header", "X-Tenant"), finish()); err != nil {
			return err
		}
		c.Args = args
		// The plugins get their flags in the command's environment.
		if *tenantHeader != "" {
			c.Env = append(c.Env, "OTELLLM_TENANT_HEADER="+*tenantHeader)
			c.Log.Info("tenants are from a header, and one that may be a credential is recorded as its hash", "header", *tenantHeader)
		}
		if *profileEvery > 0 {
			c.Env = append(c.Env, fmt.Sprint("OTELLLM_PROFILE_EVERY=", *profileEvery))
		}
		if status, err := launch.Run(cmd.Context(), c); status != 0 {
			return exitStatus{status, err}
		}
		return nil
	}
	return cmd
}
