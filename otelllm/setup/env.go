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

func ignored(name, want string) {
	otel.Handle(fmt.Errorf("otelllm: ignoring %s=%q: want %s", name, env(name), want))
}

func configFromEnv() config {
	const name = "OTEL_SDK_DISABLED"
	c := config{sampling: samplingFromEnv()}
	switch strings.ToLower(env(name)) {
	case "true":
		c.disabled = true
	case "", "false":
	default:
		ignored(name, "true or false")
	}
	return c
}

func samplingFromEnv() sampling {
	name := strings.ToLower(cmp.Or(env("OTEL_TRACES_SAMPLER"), "parentbased_always_on"))
	kind, parentBased := strings.CutPrefix(name, "parentbased_")
	s := sampling{requests: 1, ignoreCaller: !parentBased}
	switch arg := env("OTEL_TRACES_SAMPLER_ARG"); kind {
	case "always_on":
	case "always_off":
		s.requests = 0
	case "traceidratio":
		if ratio, err := strconv.ParseFloat(cmp.Or(arg, "1"), 64); err == nil && isRatio(ratio) {
			s.requests = ratio
		} else {
			ignored("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1")
		}
	default:
		// The SDK reads the variable too, and logs this.
		s.ignoreCaller = false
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
	waiting := numberFromEnv("OTEL_BSP_MAX_QUEUE_SIZE", math.MaxInt32/2)
	batch := min(waiting, numberFromEnv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512))
	return batching{
		maxSpans: waiting + batch, batchSpans: batch,
		delay:         millisecondsFromEnv("OTEL_BSP_SCHEDULE_DELAY", time.Second),
		exportTimeout: millisecondsFromEnv("OTEL_BSP_EXPORT_TIMEOUT", 30*time.Second),
		patience:      5 * time.Second,
	}
}

func numberFromEnv(name string, otherwise int) int {
	n, err := strconv.ParseInt(env(name), 10, 32)
	if err == nil && n > 0 {
		return int(n)
	}
	if env(name) != "" {
		ignored(name, "a positive number")
	}
	return otherwise
}

func millisecondsFromEnv(name string, otherwise time.Duration) time.Duration {
	return time.Duration(numberFromEnv(name, int(otherwise.Milliseconds()))) * time.Millisecond
}

// An otlpTarget is where one signal goes. The endpoint is empty if nowhere.
type otlpTarget struct {
	endpoint, protocol string
	// hint is for the error of an export, if the protocol is only our guess.
	hint string
}

const protocolGRPC = "grpc"

// targetFromEnv reads the variables of a signal, TRACES or METRICS. Unless it is
// on by default, the common endpoint is not enough to send it: a trace backend
// such as Jaeger would refuse every push of metrics.
func targetFromEnv(signal string, onByDefault bool) otlpTarget {
	own := env("OTEL_EXPORTER_OTLP_" + signal + "_ENDPOINT")
	on := onByDefault || own != ""
	if name := "OTEL_" + signal + "_EXPORTER"; env(name) != "" {
		on = asksForOTLP(name)
	}
	if !on {
		return otlpTarget{}
	}
	target := otlpTarget{endpoint: cmp.Or(own, env("OTEL_EXPORTER_OTLP_ENDPOINT"))}
	for _, name := range []string{"OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_" + signal + "_PROTOCOL"} {
		switch protocol := strings.ToLower(env(name)); protocol {
		case "":
		case protocolGRPC, "http/protobuf", "http/json":
			target.protocol = protocol
		default:
			ignored(name, "grpc, http/protobuf or http/json")
		}
	}
	if target.protocol == "" {
		target.guessProtocol()
	}
	if target.endpoint != "" && target.bare() && target.protocol != protocolGRPC {
		otel.Handle(fmt.Errorf("otelllm: ignoring the endpoint %q: for OTLP over HTTP it must start with http:// or https://", target.endpoint))
		return otlpTarget{}
	}
	return target
}

// guessProtocol goes by the port and the paths that OTLP gives to HTTP.
func (t *otlpTarget) guessProtocol() {
	t.protocol, t.hint = protocolGRPC, "; if the endpoint is for HTTP and not gRPC, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
	u, err := url.Parse(t.endpoint)
	if err == nil && (u.Scheme == "http" || u.Scheme == "https") && (u.Port() == "4318" || strings.Trim(u.Path, "/") != "") {
		t.protocol, t.hint = "http/protobuf", "; if the endpoint is for gRPC and not HTTP, set OTEL_EXPORTER_OTLP_PROTOCOL=grpc"
	}
}

// asksForOTLP reads a list of exporters. One that is not known sends nothing: it
// may be a misspelt "none" as well as a misspelt "otlp".
func asksForOTLP(name string) (asks bool) {
	for exporter := range strings.SplitSeq(strings.ToLower(env(name)), ",") {
		switch exporter = strings.TrimSpace(exporter); {
		case exporter == "otlp":
			asks = true
		case exporter == "", exporter == "none":
		case exporter == "prometheus" && name == "OTEL_METRICS_EXPORTER": // The handler is always there.
		default:
			otel.Handle(fmt.Errorf("otelllm: %s=%q: nothing is sent to %q: want otlp or none", name, env(name), exporter))
		}
	}
	return asks
}

// bare reports whether the endpoint is a host and port with no scheme. The
// exporters take that for no endpoint at all, and would dial localhost.
func (t otlpTarget) bare() bool { return !strings.Contains(t.endpoint, "://") }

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
		// The resource still has all that could be read.
		otel.Handle(err)
	}
	return res
}
