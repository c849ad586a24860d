package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
)

// The SDK and the exporters read most variables themselves: headers, TLS,
// compression, timeouts, limits and the resource. These are the ones that they
// leave to the program, or keep to themselves.

func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// warn tells OpenTelemetry's error handler, which logs unless the program has set another.
func warn(format string, args ...any) { otel.Handle(fmt.Errorf("otelllm: "+format, args...)) }

// choiceFromEnv returns one of the choices, or "".
func choiceFromEnv(name string, choices ...string) string {
	choice := strings.ToLower(env(name))
	if choice != "" && !slices.Contains(choices, choice) {
		warn("ignoring %s=%q: want %s", name, env(name), strings.Join(choices, " or "))
		return ""
	}
	return choice
}

// numberFromEnv returns a positive number, or 0.
func numberFromEnv(name string) int {
	n, err := strconv.ParseInt(env(name), 10, 32)
	if env(name) != "" && (err != nil || n <= 0) {
		warn("ignoring %s=%q: want a positive number", name, env(name))
		return 0
	}
	return int(n)
}

func millisecondsFromEnv(name string) time.Duration {
	return time.Duration(numberFromEnv(name)) * time.Millisecond
}

// samplerFromEnv leaves it to the SDK, which reads the variable too, to log an unknown name.
func samplerFromEnv() sampler {
	name := strings.ToLower(env("OTEL_TRACES_SAMPLER"))
	s := sampler{requests: 1, ignoreCaller: name == "always_on" || name == "always_off" || name == "traceidratio"}
	switch strings.TrimPrefix(name, "parentbased_") {
	case "always_off":
		s.requests = 0
	case "traceidratio":
		arg := cmp.Or(env("OTEL_TRACES_SAMPLER_ARG"), "1")
		if ratio, err := strconv.ParseFloat(arg, 64); err == nil && isRatio(ratio) {
			s.requests = ratio
		} else {
			warn("ignoring OTEL_TRACES_SAMPLER_ARG=%q: want a number from 0 to 1", arg)
		}
	}
	return s
}

// batching is what the variables of the SDK's batch processor mean for a queue.
type batching struct {
	maxSpans, batchSpans int
	// patience is how long a shutdown waits for a destination that takes nothing.
	delay, exportTimeout, patience time.Duration
}

func batchingFromEnv() batching {
	waiting := cmp.Or(numberFromEnv("OTEL_BSP_MAX_QUEUE_SIZE"), math.MaxInt32/2)
	batch := min(waiting, cmp.Or(numberFromEnv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 512))
	return batching{
		maxSpans: waiting + batch, batchSpans: batch,
		delay:         cmp.Or(millisecondsFromEnv("OTEL_BSP_SCHEDULE_DELAY"), time.Second),
		exportTimeout: cmp.Or(millisecondsFromEnv("OTEL_BSP_EXPORT_TIMEOUT"), 30*time.Second),
		patience:      5 * time.Second,
	}
}

// An otlpTarget is where one signal goes. The endpoint is empty if nowhere.
type otlpTarget struct {
	endpoint, protocol string
	// bare is set for a host and port with no scheme. The exporters take that for no
	// endpoint at all, and would dial localhost.
	bare bool
	// hint is for the error of an export, if the protocol is only our guess.
	hint string
}

const protocolGRPC, protocolProtobuf, protocolJSON = "grpc", "http/protobuf", "http/json"

// targetFromEnv reads the variables of a signal, TRACES or METRICS. The common endpoint is
// not enough to send metrics: a trace backend such as Jaeger would refuse every push.
func targetFromEnv(signal string) (t otlpTarget) {
	own := env("OTEL_EXPORTER_OTLP_" + signal + "_ENDPOINT")
	t.endpoint = cmp.Or(own, env("OTEL_EXPORTER_OTLP_ENDPOINT"))
	if !asksForOTLP("OTEL_"+signal+"_EXPORTER", signal == "TRACES" || own != "") || t.endpoint == "" {
		return otlpTarget{}
	}
	for _, name := range []string{"OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_" + signal + "_PROTOCOL"} {
		t.protocol = cmp.Or(choiceFromEnv(name, protocolGRPC, protocolProtobuf, protocolJSON), t.protocol)
	}
	t.bare = !strings.Contains(t.endpoint, "://")
	// The guess goes by the port and the paths that OTLP gives to HTTP.
	switch u, err := url.Parse(t.endpoint); {
	case t.protocol != "":
	case err == nil && (u.Scheme == "http" || u.Scheme == "https") && (u.Port() == "4318" || strings.Trim(u.Path, "/") != ""):
		t.protocol, t.hint = protocolProtobuf, "; if the endpoint is for gRPC and not HTTP, set OTEL_EXPORTER_OTLP_PROTOCOL=grpc"
	default:
		t.protocol, t.hint = protocolGRPC, "; if the endpoint is for HTTP and not gRPC, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
	}
	if t.bare && t.protocol != protocolGRPC {
		warn("ignoring the endpoint %q: for OTLP over HTTP it must start with http:// or https://", t.endpoint)
		return otlpTarget{}
	}
	return t
}

// asksForOTLP reads a list of exporters. One that is not known sends nothing: it
// may be a misspelt "none" as well as a misspelt "otlp".
func asksForOTLP(name string, byDefault bool) bool {
	exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(env(name)), ",", " "))
	for _, exporter := range exporters {
		// The handler for Prometheus is always there.
		if exporter != "otlp" && exporter != "none" && (exporter != "prometheus" || name != "OTEL_METRICS_EXPORTER") {
			warn("%s=%q: nothing is sent to %q: want otlp or none", name, env(name), exporter)
		}
	}
	return slices.Contains(exporters, "otlp") || len(exporters) == 0 && byDefault
}

func newResource(ctx context.Context, serviceName string) *resource.Resource {
	res, err := resource.New(ctx,
		resource.WithAttributes(
			attribute.String("service.name", cmp.Or(serviceName, filepath.Base(os.Args[0]))),
			// A Collector tells replicas apart by this.
			attribute.String("service.instance.id", strings.ToLower(rand.Text())),
		),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(),
	)
	if err != nil {
		otel.Handle(err) // the resource still has all that could be read
	}
	return res
}
