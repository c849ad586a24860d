package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/servers/launch"
	"github.com/otelllm/otelllm-go/internal/text/credential"
)

func newRunCommand() *cobra.Command {
	var flags ingestFlags
	var plugins pluginFlags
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
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return errors.New("give a command to run, as in: otelllm run -- vllm serve MODEL")
			}
			c := launch.Config{Args: args}
			if c.Env, err = plugins.environment(); err != nil {
				return err
			}
			if c.Live, c.Ingest, err = flags.configs(cmd); err != nil {
				return err
			}
			if credential.InHeader(plugins.tenantHeader) {
				c.Live.Log.Info("the tenant's header may hold a credential, so its hash is recorded", "header", plugins.tenantHeader)
			}
			if status, err := launch.Run(cmd.Context(), c); status != 0 {
				return exitStatus{status, err}
			}
			return nil
		},
	}
	// What follows the command's name is the command's, with or without "--".
	cmd.Flags().SetInterspersed(false)
	flags.register(cmd, "a private one", 2*time.Second)
	cmd.Flags().StringVar(&plugins.tenantHeader, "tenant-header", "", "`name` of the request header that gives the tenant; a credential is recorded as its hash")
	cmd.Flags().UintVar(&plugins.profileEvery, "profile-every", 0, "run one step in `N` under torch.profiler, for its time by operator; 0 profiles none")
	return cmd
}

// pluginFlags are passed to the plugins in the command's environment.
type pluginFlags struct {
	tenantHeader string
	profileEvery uint
}

func (f *pluginFlags) environment() (env []string, err error) {
	switch name := f.tenantHeader; {
	case name == "":
	case !httpguts.ValidHeaderFieldName(name):
		return nil, errors.New("--tenant-header takes only a header's name, such as X-Tenant")
	default:
		env = append(env, "OTELLLM_TENANT_HEADER="+name)
	}
	if f.profileEvery > 0 {
		env = append(env, "OTELLLM_PROFILE_EVERY="+strconv.FormatUint(uint64(f.profileEvery), 10))
	}
	return env, nil
}
