package e2e

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// lastFlush covers what the command does after its drain.
const lastFlush = 25 * time.Second

// flagOf returns a flag's value in a command line of otelllm's, or else its default.
// It fails the test if the command does not take the line.
func flagOf(t *testing.T, args []string, name string) string {
	t.Helper()
	help := harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), nil, append(slices.Clone(args), "--help")...))
	if given := regexp.MustCompile(`--` + name + `[= ](\S+)`).FindStringSubmatch(strings.Join(args, " ")); given != nil {
		return given[1]
	}
	if usual := regexp.MustCompile(`--` + name + ` .*\(default "?([^")]+)`).FindStringSubmatch(help); usual != nil {
		return usual[1]
	}
	return ""
}

func timeToStop(t *testing.T, args []string) time.Duration {
	t.Helper()
	drain, err := time.ParseDuration(flagOf(t, args, "drain-timeout"))
	if err != nil && args[0] == "proxy" {
		t.Fatal(err)
	}
	return drain + lastFlush
}

func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

func onLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func TestSystemdUnits(t *testing.T) {
	for _, name := range []string{"otelllm-proxy.service", "otelllm-ingest.service"} {
		t.Run(name, func(t *testing.T) {
			unit := readFleetFile(t, "systemd/"+name)
			setting := func(key string) string {
				return regexp.MustCompile(`(?m)^` + key + `=(.*)`).FindStringSubmatch(unit)[1]
			}
			args := strings.Fields(setting("ExecStart"))
			installed := harness.WriteFile(t, name, strings.Replace(unit, args[0], harness.Build(t, "cmd/otelllm"), 1))
			// A misspelt key is only a warning to systemd.
			out, err := harness.Command(harness.Tool(t, "systemd-analyze"), nil, "verify", installed).CombinedOutput()
			if err != nil || strings.Contains(string(out), name) {
				t.Errorf("systemd-analyze verify: %v\n%s", err, out)
			}
			if allowed, _ := time.ParseDuration(setting("TimeoutStopSec")); allowed < timeToStop(t, args[1:]) {
				t.Errorf("TimeoutStopSec is %v, but a stop may take %v", allowed, timeToStop(t, args[1:]))
			}
			if dir := flagOf(t, args[1:], "history"); dir != "/var/lib/"+setting("StateDirectory") {
				t.Errorf("the history goes to %s, which is not the unit's to write", dir)
			}
		})
	}
}

func TestKubernetesSidecar(t *testing.T) {
	var deployment appsv1.Deployment
	var service corev1.Service
	for i, document := range strings.Split(readFleetFile(t, "kubernetes/sidecar.yaml"), "\n---\n") {
		if err := yaml.UnmarshalStrict([]byte(document), []any{&deployment, &service}[i]); err != nil {
			t.Fatal(err)
		}
	}
	pod := deployment.Spec.Template
	engine, proxy := pod.Spec.InitContainers[0], pod.Spec.Containers[0]
	flag := func(name string) string { return flagOf(t, proxy.Args, name) }
	number := func(port intstr.IntOrString) string {
		for _, named := range proxy.Ports {
			if named.Name == port.StrVal {
				return strconv.Itoa(int(named.ContainerPort))
			}
		}
		return port.String()
	}
	listen, metrics := flag("listen"), flag("metrics-addr")
	for what, pair := range map[string][2]string{
		"the Service":           {number(service.Spec.Ports[0].TargetPort), listen},
		"the engine's probe":    {engine.ReadinessProbe.HTTPGet.Port.String(), listen},
		"the readiness probe":   {number(proxy.ReadinessProbe.HTTPGet.Port), metrics},
		"the liveness probe":    {number(proxy.LivenessProbe.TCPSocket.Port), metrics},
		"the scrape annotation": {pod.Annotations["prometheus.io/port"], metrics},
	} {
		if pair[0] != portOf(pair[1]) || onLoopback(pair[1]) {
			t.Errorf("%s uses port %s, and cannot reach %s", what, pair[0], pair[1])
		}
	}
	if port := engine.Args[slices.Index(engine.Args, "--port")+1]; port != portOf(flag("upstream")) {
		t.Errorf("the engine is at port %s, and --upstream is %s", port, flag("upstream"))
	}
	if labels := fmt.Sprint(pod.Labels); labels != fmt.Sprint(service.Spec.Selector) || labels != fmt.Sprint(deployment.Spec.Selector.MatchLabels) {
		t.Errorf("a selector misses the pod's labels, %s", labels)
	}
	grace := time.Duration(*pod.Spec.TerminationGracePeriodSeconds-proxy.Lifecycle.PreStop.Sleep.Seconds) * time.Second
	if need := timeToStop(t, proxy.Args); grace < need {
		t.Errorf("the proxy has %v to stop, but may take %v", grace, need)
	}
	total, err := humanize.ParseBytes(flag("history-size"))
	if err != nil || int64(total) > pod.Spec.Volumes[0].EmptyDir.SizeLimit.Value() || flag("history") != proxy.VolumeMounts[0].MountPath {
		t.Errorf("%s of history at %s do not fit the volume (%v)", flag("history-size"), flag("history"), err)
	}
}

var envReference = regexp.MustCompile(`\$\{env:(\w+):-([^}]*)\}`)

// configWith reads a YAML file as the Collector would, with these variables set.
func configWith(t *testing.T, name string, env map[string]string) gjson.Result {
	t.Helper()
	text := envReference.ReplaceAllStringFunc(readFleetFile(t, name), func(reference string) string {
		match := envReference.FindStringSubmatch(reference)
		if value, set := env[match[1]]; set {
			return value
		}
		return match[2]
	})
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(asJSON)
}

// A machine is the host after some commands have been typed.
type machine struct {
	*testing.T
	// listening gives, for each port, who listens and at which address.
	listening map[string][2]string
	// calls has whom programs on the host expect at which address.
	calls [][2]string
	// scraped are the jobs that must be up.
	scraped []string
}

func (m *machine) listen(who, addr string) {
	if other, taken := m.listening[portOf(addr)]; taken && other[0] != who {
		m.Errorf("%s and %s both take port %s", other[0], who, portOf(addr))
	}
	m.listening[portOf(addr)] = [2]string{who, addr}
}

// run takes a command of a set-up in which the engines' spans are for that receiver.
func (m *machine) run(command, receiver string) {
	env, args := map[string]string{}, strings.Fields(strings.TrimPrefix(command, "export "))
	for ; strings.Contains(args[0], "="); args = args[1:] {
		name, value, _ := strings.Cut(args[0], "=")
		env[name] = value
	}
	if endpoint := env["OTEL_EXPORTER_OTLP_ENDPOINT"]; endpoint != "" {
		m.calls = append(m.calls, [2]string{receiver, strings.TrimPrefix(endpoint, "http://")})
	}
	switch filepath.Base(args[0]) {
	case "docker":
		for name, service := range loadCompose(m.T).Services {
			for _, port := range service.Ports {
				m.listen(name, port.HostIP+":"+port.Published)
			}
		}
	case "otelllm":
		m.listen("otelllm", flagOf(m.T, args[1:], "listen"))
		m.listen("engines", flagOf(m.T, args[1:], "metrics-addr"))
		m.scraped = append(m.scraped, "engines")
	case "otelcol":
		setting := func(path string) (value string) {
			for pair := range slices.Chunk(args[1:], 2) { // of two --config FILEs, the later wins
				if pair[0] == "--config" {
					value = cmp.Or(configWith(m.T, filepath.Base(pair[1]), env).Get(path).String(), value)
				}
			}
			return value
		}
		const health = "service.telemetry.metrics.readers.0.pull.exporter.prometheus."
		m.listen("the gateway", setting("receivers.otlp.protocols.grpc.endpoint"))
		m.listen("gateways", setting("exporters.prometheus.endpoint"))
		m.listen("collectors", setting(health+"host")+":"+setting(health+"port"))
		m.calls = append(m.calls, [2]string{"jaeger", setting("exporters.otlp_grpc.endpoint")})
		m.scraped = append(m.scraped, "gateways", "collectors")
	}
}

// Nothing is started: the commands are read from the page, and the addresses from the files.
func TestDocumentedSetUpsAgree(t *testing.T) {
	page, err := os.ReadFile(harness.Path("docs", "deployment.md"))
	if err != nil {
		t.Fatal(err)
	}
	receivers := map[string]string{"One engine": "collector", "A fleet": "the gateway"}
	for _, headings := range [][]string{{"One engine"}, {"A fleet"}, {"One engine", "A fleet"}} {
		t.Run(strings.Join(headings, " and "), func(t *testing.T) {
			m := machine{T: t, listening: map[string][2]string{}}
			for _, heading := range headings {
				block := regexp.MustCompile("(?s)## " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(page)[1]
				for command := range strings.Lines(strings.ReplaceAll(string(block), "\\\n", "")) {
					m.run(command, receivers[heading])
				}
				if !slices.ContainsFunc(m.calls, func(call [2]string) bool { return call[0] == receivers[heading] }) {
					t.Fatalf("no engine is told where to send its spans by\n%s", block)
				}
			}
			for _, call := range m.calls {
				if at := m.listening[portOf(call[1])]; at != call {
					t.Errorf("%s is expected at %s, where there is %q", call[0], call[1], at)
				}
			}
			for _, job := range m.scraped {
				target := configWith(t, "prometheus/prometheus.yaml", nil).Get(`scrape_configs.#(job_name=="` + job + `").static_configs.0.targets.0`).String()
				if at := m.listening[portOf(target)]; at[0] != job || onLoopback(at[1]) {
					t.Errorf("from its container, Prometheus cannot scrape %s at %s, where there is %q", job, target, at)
				}
			}
		})
	}
}

func TestComposedServicesFindEachOther(t *testing.T) {
	services := loadCompose(t).Services
	collector := services["collector"]
	stock := configWith(t, "stock.yaml", map[string]string{"OTLP_ADDR": *collector.Environment["OTLP_ADDR"]})
	if addr := stock.Get("receivers.otlp.protocols.grpc.endpoint").String(); onLoopback(addr) || portOf(addr) != fmt.Sprint(collector.Ports[0].Target) {
		t.Errorf("the Collector listens at %s, which its published port does not reach", addr)
	}
	jaeger := services["jaeger"].Ports[slices.IndexFunc(services["jaeger"].Ports, func(p types.ServicePortConfig) bool { return p.Published == "14317" })]
	for service, port := range map[string]string{
		"jaeger": fmt.Sprint(jaeger.Target),
		"tempo":  portOf(configWith(t, "tempo.yaml", nil).Get("distributor.receivers.otlp.protocols.grpc.endpoint").String()),
	} {
		if got := stock.Get("exporters.otlp_grpc/" + service + ".endpoint").String(); got != service+":"+port {
			t.Errorf("the Collector sends to %s, but %s is at port %s", got, service, port)
		}
	}
	if _, mapped := services["prometheus"].ExtraHosts["host.docker.internal"]; !mapped {
		t.Error("on Linux, Prometheus cannot resolve host.docker.internal")
	}
}
